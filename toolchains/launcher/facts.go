package launcher

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// facts is what a result depends on besides the command line. Its paths are absolute, clean and sorted.
type facts struct {
	reads  []string
	absent []string // where a search found nothing, shortened to the first missing component
	// passed lists files that exist where a search may have looked, yet were not read.
	passed []string
	// asked is set if the result depends on whether a file exists that the compiler does not list.
	asked bool
	// embeds is set if the assembler reads files of its own, whose names may be computed.
	embeds  bool
	partial bool // more may have been read
}

// A survey gathers facts, by repeating the searches of the preprocessor and the linker.
type survey struct {
	*fileView
	facts
	read, missed, skipped map[string]bool
}

func (in *invocation) factsOf(result *outcome) *facts {
	if result.facts == nil {
		search := result.search
		if len(search.system) == 0 {
			search = in.searchPath()
		}
		result.facts = in.survey(result, search)
	}
	return result.facts
}

func (in *invocation) survey(result *outcome, search searchPath) *facts {
	s := survey{fileView: newFileView(in.cwd), read: map[string]bool{}, missed: map[string]bool{}, skipped: map[string]bool{}}
	texts := slices.Clone(result.headers)
	for _, source := range in.sources {
		texts = append(texts, source.path)
	}
	texts = s.addReads(texts)
	s.addReads(in.inputs)
	if len(in.sources) > 0 {
		s.headers(in, texts, search, missingHeaders(result))
	}
	linked := s.addReads(result.linked)
	if in.mode == linking {
		s.linkInputs(in, linked)
	}
	if in.mode == linking && result.code != 0 { // the list also has what the linker tried in vain
		for _, path := range result.linked {
			s.look(s.cwd, path)
		}
	}
	s.partial = in.mode == foreign || !in.rejected(result) && (in.mode == linking && len(result.linked) == 0 ||
		in.mode != listing && in.preprocesses() && len(result.headers) == 0 && in.stdin == nil)
	maps.DeleteFunc(s.skipped, func(path string, _ bool) bool { return s.read[path] })
	s.reads, s.absent, s.passed = slices.Sorted(maps.Keys(s.read)), slices.Sorted(maps.Keys(s.missed)), slices.Sorted(maps.Keys(s.skipped))
	return &s.facts
}

// rejected reports whether the command failed for its options, before it read anything.
func (in *invocation) rejected(result *outcome) bool {
	return result.code != 0 && len(result.headers) == 0 && result.says(
		"unrecognized command-line option", "unrecognized command line option", "unrecognized option", "bad value",
		"unknown argument", "unknown warning option", "unsupported option", "invalid value", "invalid target ID",
		"cannot find ROCm device library", "argument unused during compilation")
}

// addReads notes those of paths that are files, and returns their absolute names. The others were temporary.
func (s *survey) addReads(paths []string) (files []string) {
	for _, path := range paths {
		if path = s.absolute(path); s.kind(path) == plainFile && !hasPrefix(path, "/dev/null", "/dev/std", "/dev/fd/", "/proc/") {
			s.read[path] = true
			files = append(files, path)
		}
	}
	return unique(files)
}

// look notes what a search finds as name in dir, and returns it if it is a file.
func (s *survey) look(dir, name string) string {
	path := name
	if !filepath.IsAbs(name) {
		path = dir + "/" + name
	}
	path = s.absolute(path)
	if gap := s.firstMissing(path); gap != "" {
		s.missed[gap] = true
	} else if s.kind(path) == plainFile {
		s.skipped[path] = true
		return path
	}
	return ""
}

// find searches dirs for any of names, and notes the first that exists as read.
func (s *survey) find(dirs []string, names ...string) {
	for _, dir := range dirs {
		for _, name := range names {
			if path := s.look(dir, name); path != "" {
				s.read[path] = true
				return
			}
		}
	}
}

func (s *survey) absolutes(lists ...[]string) (dirs []string) {
	for _, dir := range slices.Concat(lists...) {
		dirs = append(dirs, s.absolute(dir))
	}
	return unique(dirs)
}

func pathList(variables ...string) (dirs []string) {
	for _, variable := range variables {
		dirs = append(dirs, filepath.SplitList(os.Getenv(variable))...)
	}
	return dirs
}

// linkInputs notes where the linker looked before it found each of linked, and for each -l.
func (s *survey) linkInputs(in *invocation, linked []string) {
	dirs := s.absolutes(in.libraryDirs, pathList("LIBRARY_PATH"), in.LibraryDirs)
	for _, library := range unique(in.libraries) {
		if name, exact := strings.CutPrefix(library, ":"); exact {
			s.find(dirs, name)
		} else {
			s.find(dirs, "lib"+library+".so", "lib"+library+".a")
		}
	}
	runtimeDirs := slices.DeleteFunc(slices.Concat(in.runtimeDirs, pathList("LD_LIBRARY_PATH")), func(dir string) bool { return strings.HasPrefix(dir, "$") })
	runtimeDirs = s.absolutes(runtimeDirs, dirs)
	named := map[string]bool{}
	for _, path := range s.absolutes(in.inputs) {
		named[path] = true
	}
	for _, path := range linked {
		name := filepath.Base(path)
		names, searched := []string{name}, dirs
		switch suffix := filepath.Ext(name); {
		case named[path]:
			continue
		case suffix == ".so" || suffix == ".a":
			names = []string{withSuffix(name, ".so"), withSuffix(name, ".a")}
		case strings.Contains(name, ".so."): // needed by another library
			searched = runtimeDirs
		}
	search:
		for _, dir := range searched {
			for _, candidate := range names {
				if s.look(dir, candidate) != "" && candidate == name {
					break search
				}
			}
		}
	}
}
