package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"rockbuild/internal/fsx"
)

const debianKeyring = "/usr/share/keyrings/debian-archive-keyring.gpg"

// sourceLists holds the text of apt's source list files, by file name.
type sourceLists map[string][]byte

// aptConfig keeps apt away from the system's state, and from the hooks that would refresh it.
const aptConfig = `#clear APT::Update;
APT::Update::Error-Mode "any";
Dir::Etc::SourceList "/dev/null";
Dir::State::status "/dev/null";
Dir::Cache::pkgcache "";
Dir::Cache::srcpkgcache "";
Acquire::Retries "1";
Acquire::Retries::Delay "false";
Acquire::http::Timeout "10";
Acquire::https::Timeout "10";
`

func writeAptConfig(dir string, sources sourceLists) error {
	err := errors.Join(fsx.WriteFile(dir+"/apt.conf", []byte(aptConfig)), os.Mkdir(dir+"/parts", 0o777))
	for name, text := range sources {
		err = errors.Join(err, fsx.WriteFile(dir+"/parts/"+name, text))
	}
	return err
}

// aptSources returns the source lists to try in turn for a suite, or the machine's own if suite is empty.
func (s *Store) aptSources(ctx context.Context, suite string) ([]sourceLists, error) {
	if suite == "" {
		own, err := machineSources(ctx)
		return []sourceLists{own}, err
	}
	keyring := cmp.Or(s.keyring, debianKeyring)
	if !fsx.Exists(keyring) {
		return nil, errors.New("this system does not have Debian's keyring")
	}
	mirrors, err := debianMirrors(ctx, suite)
	var choices []sourceLists
	for _, mirror := range mirrors {
		stanza := fmt.Appendf(nil, "Types: deb-src\nURIs: %s\nSuites: %s\nComponents: main\nSigned-By: %s\n", mirror, suite, keyring)
		choices = append(choices, sourceLists{"debian.sources": stanza})
	}
	return choices, err
}

// debianMirrors lists the repositories that the machine takes a Debian release from, the likeliest first.
// They are known by their suites, since a fresh container has no lists that would name their origin.
func debianMirrors(ctx context.Context, wanted string) (mirrors []string, _ error) {
	targets, err := run(ctx, os.Environ(), nil, "apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)", "Component: main")
	if err != nil {
		return nil, err
	}
	for _, suite := range []string{releaseName(), wanted, "sid", "unstable", "testing", "oldoldstable", "oldstable", "stable"} {
		for line := range strings.Lines(targets) {
			mirror, ok := strings.CutPrefix(strings.TrimSpace(line), suite+" ")
			if ok && !slices.Contains(mirrors, mirror) {
				mirrors = append(mirrors, mirror)
			}
		}
	}
	if len(mirrors) == 0 {
		return nil, errors.New("none of this machine's apt repositories is a mirror of Debian")
	}
	return mirrors, nil
}

// releaseName is the code name of the system's release, such as "bookworm".
func releaseName() string {
	data, _ := os.ReadFile("/etc/os-release")
	_, rest, _ := strings.Cut(string(data), "VERSION_CODENAME=")
	name, _, _ := strings.Cut(rest, "\n")
	return strings.Trim(name, `"`)
}

// machineSources returns a deb-src copy of each of the system's source lists.
func machineSources(ctx context.Context) (sourceLists, error) {
	said, err := run(ctx, os.Environ(), nil, "apt-config", "shell", "LIST", "Dir::Etc::SourceList/f", "PARTS", "Dir::Etc::SourceParts/d")
	if err != nil {
		return nil, err
	}
	settings, err := shellquote.Split(said)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, setting := range settings {
		if name, place, _ := strings.Cut(setting, "="); name == "LIST" {
			files = append(files, place)
		} else {
			parts, _ := os.ReadDir(place)
			for _, part := range parts {
				files = append(files, filepath.Join(place, part.Name()))
			}
		}
	}
	types := map[string]*regexp.Regexp{
		".list":    regexp.MustCompile(`(?m)^([ \t]*)deb([ \t])`),
		".sources": regexp.MustCompile(`(?mi)^(Types:[ \t]*)[^\r\n]*()`),
	}
	copies := sourceLists{}
	for i, file := range files {
		suffix := filepath.Ext(file)
		if data, err := os.ReadFile(file); err == nil && types[suffix] != nil {
			copies[fmt.Sprintf("%03d%s", i, suffix)] = types[suffix].ReplaceAll(data, []byte("${1}deb-src${2}"))
		}
	}
	return copies, nil
}
