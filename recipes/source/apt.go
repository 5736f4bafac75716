package source

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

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

// An aptQuery names one reading of package lists.
type aptQuery struct {
	suite  string // a Debian release; empty for the machine's own repositories
	update bool
}

// getApt downloads the file whose digest is want, from the address PACKAGE or PACKAGE/SUITE.
// The lists of an earlier run usually know it; they are updated only if that fails.
func (s *Store) getApt(ctx context.Context, address string, want digest.Digest, file string, progress func(done, total int64)) (err error) {
	if !fsx.Exists(aptHelper) {
		return errors.New("this system has no apt")
	}
	name, suite, _ := strings.Cut(address, "/")
	progress(0, 0)
	for _, query := range []aptQuery{{suite, false}, {suite, true}} {
		var index aptIndex
		index, err = s.apt.DoContext(ctx, query, func() (aptIndex, error) { return s.readApt(ctx, query) })
		if err != nil {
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

// readApt reads the lists that a query names. Each suite has lists of its own, so that only those that are needed are fetched.
func (s *Store) readApt(ctx context.Context, query aptQuery) (aptIndex, error) {
	folder := "lists"
	if query.suite != "" {
		folder += "-" + query.suite
	}
	lists, err := filepath.Abs(filepath.Join(s.Dir, "apt", folder))
	if err != nil || !query.update && !fsx.Exists(lists) {
		return aptIndex{}, err
	}
	choices, err := s.aptSources(ctx, query.suite)
	if err != nil {
		return aptIndex{}, err
	}
	unlock, err := s.lock(ctx, lists)
	if err != nil {
		return aptIndex{}, err
	}
	defer unlock()
	var warning error
	for _, sources := range choices {
		index, err := readLists(ctx, lists, sources, query.update)
		if err != nil || len(index.packages) > 0 {
			return index, err
		}
		warning = cmp.Or(warning, index.warning)
	}
	if query.suite != "" && warning != nil {
		return aptIndex{}, fmt.Errorf("the suite %s cannot be read from this machine's mirror: %w", query.suite, warning)
	}
	return aptIndex{warning: warning}, nil
}

// readLists runs apt on private state, so it needs no root and changes no file of the system.
func readLists(ctx context.Context, lists string, sources sourceLists, update bool) (aptIndex, error) {
	index := aptIndex{packages: map[string][]aptFile{}}
	// Source lists may hold passwords, so their copies stay out of the cache, which people pass around.
	config, err := os.MkdirTemp("", "rockbuild-apt-")
	if err != nil {
		return index, err
	}
	defer func() { _ = os.RemoveAll(config) }()
	if err := errors.Join(os.MkdirAll(lists+"/partial", 0o777), writeAptConfig(config, sources)); err != nil {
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
