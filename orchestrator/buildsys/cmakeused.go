package buildsys

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/kballard/go-shellquote"

	"rockbuild/toolchains"
)

// A searchLog takes CMake's find-debug messages out of the configure log, and keeps the paths that they name.
type searchLog struct {
	paths     []string
	found     []string // those of them that ended a search
	inMessage bool
	inPaths   bool
	inFound   bool
	blanks    int
}

func (s *searchLog) filter(line []byte) ([]byte, bool) {
	switch {
	case bytes.HasPrefix(line, []byte("CMake Debug Log")):
		s.inMessage, s.inPaths, s.blanks = true, false, 0
	case !s.inMessage:
		return line, true
	case len(line) == 0:
		s.blanks++
	case s.blanks > 1 || line[0] != ' ' && !bytes.HasPrefix(line, []byte("Call Stack")):
		s.inMessage = false
		return line, true
	case bytes.HasPrefix(line, []byte("    ")):
		if s.blanks = 0; s.inPaths && line[4] == '/' {
			if s.add(string(line[4:])); s.inFound {
				s.found = append(s.found, s.paths[len(s.paths)-1])
			}
		}
	default:
		s.blanks = 0
		s.inFound = bytes.Contains(line, []byte("was found at"))
		s.inPaths = s.inFound || bytes.Contains(line, []byte("considered the following locations"))
	}
	return nil, false
}

// add takes a path, or find_library's pattern for one: DIR/(lib)NAME(\.so|\.a).
func (s *searchLog) add(location string) {
	stem, suffixes, isLibrary := strings.Cut(strings.Replace(location, "/(lib)", "/lib", 1), `(\.`)
	if !isLibrary {
		s.paths = append(s.paths, filepath.Clean(location))
		return
	}
	for suffix := range strings.SplitSeq(strings.TrimSuffix(suffixes, ")"), `|\.`) {
		s.paths = append(s.paths, filepath.Clean(stem+"."+suffix))
	}
}

// cmakeFindings says what a configure step used of the host.
func cmakeFindings(p *Project, settings *toolchains.CMakeSettings) (findings Findings, _ error) {
	asked, err := os.ReadFile(settings.SystemLog)
	if err != nil {
		return findings, fmt.Errorf("%s: %s sets CMAKE_TOOLCHAIN_FILE or CMAKE_PROJECT_TOP_LEVEL_INCLUDES, and so hides its build from rockbuild. Remove that with a patch",
			p.Node.At, p.Node.Name)
	}
	findings.SystemPackages = slices.Compact(slices.Sorted(strings.FieldsSeq(string(asked))))
	for _, name := range findings.SystemPackages {
		findings.Sought = append(findings.Sought, packageLocations(name)...)
	}
	for _, value := range p.Node.Defines { // a define may name a file for the project to read
		if filepath.IsAbs(value) {
			findings.Sought = append(findings.Sought, filepath.Clean(value))
		}
	}
	detections, _ := os.ReadFile(settings.DetectionLog)
	for dir := range strings.Lines(string(detections)) {
		used, err := readDetection(p, strings.TrimSuffix(dir, "\n"))
		if err != nil {
			return findings, err
		}
		findings.Read, findings.Sought = append(findings.Read, used.Read...), append(findings.Sought, used.Sought...)
	}
	err = readCMakeTree(p, p.Build, &findings)
	return findings, err
}

// readCMakeTree adds what a configured tree says about the host.
func readCMakeTree(p *Project, build string, findings *Findings) error {
	cache, err := os.ReadFile(build + "/CMakeCache.txt")
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(cache)) {
		if _, value, _ := strings.Cut(strings.TrimSpace(line), ":FILEPATH="); filepath.IsAbs(value) {
			findings.Sought = append(findings.Sought, filepath.Clean(value))
		}
	}
	if buildTool(p.Node) == "make" {
		return readMakefiles(build, findings)
	}
	return readNinjaFiles(build, findings)
}

// packageLocations gives patterns for the places where installing a package would put its CMake files.
func packageLocations(name string) (patterns []string) {
	var anyCase strings.Builder
	for _, r := range name {
		fmt.Fprintf(&anyCase, `[\%c\%c]`, unicode.ToLower(r), unicode.ToUpper(r))
	}
	folder := anyCase.String() + "*"
	for _, prefix := range []string{"/usr", "/usr/local"} {
		libraries, _ := filepath.Glob(prefix + "/lib/*-linux-gnu")
		for _, dir := range append(libraries, prefix+"/lib", prefix+"/share") {
			patterns = append(patterns, dir+"/cmake/"+folder, dir+"/"+folder+"/cmake", dir+"/"+folder+"/*onfig.cmake")
		}
	}
	return patterns
}

// readNinjaFiles finds the files that configure read, and what the custom commands use.
func readNinjaFiles(build string, findings *Findings) error {
	tree := os.DirFS(build)
	multiConfig, _ := fs.Glob(tree, "CMakeFiles/*.ninja")
	for _, name := range append(multiConfig, "build.ninja") {
		data, err := fs.ReadFile(tree, name)
		if err != nil {
			return err
		}
		for line := range strings.Lines(string(data)) {
			setting, value, _ := strings.Cut(line, " = ")
			switch {
			case setting == "  COMMAND" || setting == "  POST_BUILD" || setting == "  PRE_LINK":
				findings.addCommand(strings.ReplaceAll(value, "$$", "$"))
			case strings.Contains(line, ": RERUN_CMAKE ") || strings.Contains(line, ": CUSTOM_COMMAND "):
				for _, word := range ninjaWords(line) {
					if word[0] == '/' {
						findings.Sought = append(findings.Sought, filepath.Clean(word))
					}
				}
			}
		}
	}
	return nil
}

// readMakefiles is readNinjaFiles for the Makefile generator.
func readMakefiles(build string, findings *Findings) error {
	return filepath.WalkDir(build, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() != "build.make" && entry.Name() != "Makefile.cmake" {
			return err
		}
		data, err := os.ReadFile(path)
		for line := range strings.Lines(string(data)) {
			if quoted, ok := strings.CutPrefix(line, `  "/`); ok {
				findings.Sought = append(findings.Sought, filepath.Clean("/"+strings.TrimRight(quoted, "\"\n")))
			} else if command, ok := strings.CutPrefix(line, "\t"); ok && !strings.ContainsAny(command[:1], "@$") {
				findings.addCommand(command)
			}
		}
		return err
	})
}

// addCommand notes the programs of a shell command, and the files that it names by absolute path.
func (f *Findings) addCommand(command string) {
	if strings.Contains(command, "No\\ interactive") || strings.Contains(command, "/ccmake ") || strings.Contains(command, "/cmake-gui ") {
		return // the edit_cache target, which no build runs
	}
	words, _ := shellquote.Split(command)
	for i, word := range words {
		if filepath.IsAbs(word) {
			f.Sought = append(f.Sought, filepath.Clean(word))
		} else if (i == 0 || slices.Contains([]string{"&&", "||", "|", ";"}, words[i-1])) && !strings.ContainsAny(word, "/=:") && word != "cd" {
			f.Programs = append(f.Programs, word)
		}
	}
}
