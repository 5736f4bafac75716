package source

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
)

// aptHelper reads apt's compressed lists, and downloads with apt's transports, proxies and credentials.
const aptHelper = "/usr/lib/apt/apt-helper"

// An aptIndex lists the upstream archives of each source package, in every version.
type aptIndex struct {
	packages map[string][]aptFile
	warning  error // why some repository could not be updated
}

type aptFile struct {
	sum  digest.Digest
	url  string
	size int64
}

// getApt downloads the file of a source package whose digest is want. The lists
// of an earlier run usually know it; they are updated only if that fails.
func (s *Store) getApt(ctx context.Context, name string, want digest.Digest, file string, progress func(done, total int64)) (err error) {
	if !fsx.Exists(aptHelper) {
		return errors.New("this system has no apt")
	}
	progress(0, 0)
	for _, update := range []bool{false, true} {
		var index aptIndex
		if index, err = s.apt.DoContext(ctx, update, func() (aptIndex, error) { return s.readApt(ctx, update) }); err != nil {
			continue
		}
		err = index.whyMissing(name)
		for _, found := range index.packages[name] {
			if found.sum != want {
				continue
			}
			progress(0, found.size)
			err = s.retry(ctx, func() error {
				_, err := run(ctx, os.Environ(), nil, aptHelper, "-qq", "-o", "Acquire::Retries=0",
					"download-file", found.url, file, "SHA256:"+want.String())
				return transientIf(err, " 500 ", " 502 ", " 503 ", " 504 ", " 429 ", "Connection failed", "timed out", "Error reading from server", "Undetermined Error")
			})
			if err == nil {
				progress(found.size, found.size)
				return nil
			}
		}
	}
	return err
}

func (index aptIndex) whyMissing(name string) error {
	reason := "apt's repositories have no such source package"
	if files := index.packages[name]; len(files) > 0 {
		var names []string
		for _, file := range files {
			names = append(names, fmt.Sprintf("%s has %s", filepath.Base(file.url), file.sum))
		}
		slices.Sort(names)
		reason = "none of its archives has this sha256: " + strings.Join(slices.Compact(names), ", ")
	}
	if index.warning != nil {
		return fmt.Errorf("%s (apt-get update said: %w)", reason, index.warning)
	}
	return errors.New(reason)
}

// readApt runs apt on private state, so it needs no root and changes no file of the system.
func (s *Store) readApt(ctx context.Context, update bool) (aptIndex, error) {
	index := aptIndex{packages: map[string][]aptFile{}}
	lists, err := filepath.Abs(filepath.Join(s.Dir, "apt", "lists"))
	if err != nil || !update && !fsx.Exists(lists) {
		return index, err
	}
	unlock, err := s.lock(ctx, lists)
	if err != nil {
		return index, err
	}
	defer unlock()
	// Source lists may hold passwords, so their copies stay out of the cache, which people pass around.
	config, err := os.MkdirTemp("", "rockbuild-apt-")
	if err != nil {
		return index, err
	}
	defer func() { _ = os.RemoveAll(config) }()
	if err := errors.Join(os.MkdirAll(lists+"/partial", 0o777), writeAptConfig(ctx, config)); err != nil {
		return index, err
	}
	options := []string{"-c", config + "/apt.conf", "-o", "Dir::State::Lists=" + lists, "-o", "Dir::Etc::SourceParts=" + config + "/parts"}
	if update {
		// One repository that is unreachable or has no sources must not stop the others.
		_, index.warning = run(ctx, os.Environ(), nil, "apt-get", append(options, "-qq", "update")...)
	}
	targets, err := run(ctx, os.Environ(), nil, "apt-get", append(options, "indextargets", "--format", "$(REPO_URI) $(FILENAME)", "Created-By: Sources")...)
	for line := range strings.Lines(targets) {
		if repository, list, ok := strings.Cut(strings.TrimSpace(line), " "); ok && err == nil {
			err = index.addList(ctx, repository, list)
		}
	}
	return index, err
}

// aptConfig keeps apt away from the system's state, and from the hooks that would refresh it.
const aptConfig = `#clear APT::Update;
APT::Update::Error-Mode "any";
Dir::Etc::SourceList "/dev/null";
Dir::State::status "/dev/null";
Dir::Cache::pkgcache "";
Dir::Cache::srcpkgcache "";
Acquire::Retries "2";
Acquire::Retries::Delay "false";
Acquire::http::Timeout "15";
Acquire::https::Timeout "15";
`

// writeAptConfig writes aptConfig, and a deb-src copy of each of the system's source lists.
func writeAptConfig(ctx context.Context, dir string) error {
	said, err := run(ctx, os.Environ(), nil, "apt-config", "shell", "LIST", "Dir::Etc::SourceList/f", "PARTS", "Dir::Etc::SourceParts/d")
	if err != nil {
		return err
	}
	settings, err := shellquote.Split(said)
	if err != nil {
		return err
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
	for i, file := range files {
		if data, readErr := os.ReadFile(file); readErr == nil && types[filepath.Ext(file)] != nil {
			data = types[filepath.Ext(file)].ReplaceAll(data, []byte("${1}deb-src${2}"))
			err = errors.Join(err, fsx.WriteFile(fmt.Sprintf("%s/parts/%03d%s", dir, i, filepath.Ext(file)), data))
		}
	}
	return errors.Join(err, fsx.WriteFile(dir+"/apt.conf", []byte(aptConfig)))
}

func (index aptIndex) addList(ctx context.Context, repository, list string) error {
	cmd := command(ctx, os.Environ(), aptHelper, "cat-file", list)
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	err = index.parse(repository, out)
	_ = out.Close()
	if err = errors.Join(err, cmd.Wait()); err != nil {
		return fmt.Errorf("%s is damaged (%w). Delete it", list, err)
	}
	return nil
}

// parse reads a Sources list: a paragraph of fields for each version of each package.
func (index aptIndex) parse(repository string, list io.Reader) error {
	var name, folder string
	var files []aptFile
	inChecksums := false
	lines := bufio.NewScanner(io.MultiReader(list, strings.NewReader("\n\n")))
	lines.Buffer(make([]byte, 1<<20), 16<<20)
	for lines.Scan() {
		line := lines.Bytes()
		switch {
		case len(line) == 0:
			for _, file := range files {
				file.url = repository + filepath.Join(folder, file.url)
				index.packages[name] = append(index.packages[name], file)
			}
			folder, files = "", files[:0]
		case line[0] != ' ':
			field, value, _ := strings.Cut(string(line), ":")
			if inChecksums = field == "Checksums-Sha256"; field == "Package" {
				name = strings.TrimSpace(value)
			} else if field == "Directory" {
				folder = strings.TrimSpace(value)
			}
		case inChecksums:
			if row := strings.Fields(string(line)); len(row) == 3 && !strings.HasSuffix(row[2], ".dsc") && !strings.HasSuffix(row[2], ".asc") && !strings.Contains(row[2], ".debian.") {
				sum, _ := digest.Parse(row[0])
				size, _ := strconv.ParseInt(row[1], 10, 64)
				files = append(files, aptFile{sum, row[2], size})
			}
		}
	}
	return lines.Err()
}
