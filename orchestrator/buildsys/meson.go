package buildsys

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/recipes"
)

type meson struct{}

func (meson) Tools(*recipes.Node) []string { return []string{"meson", "ninja"} }

// SurvivesKill holds for Ninja, which trusts no output that is missing from its log.
func (meson) SurvivesKill(*recipes.Node) bool { return true }

func (meson) Configure(p *Project) (Step, error) {
	if !p.sourceHas("meson.build") {
		return Step{}, p.lacks("meson.build")
	}
	defines := map[string]string{
		"buildtype": map[string]string{"Release": "release", "Debug": "debug", "RelWithDebInfo": "debugoptimized", "MinSizeRel": "minsize"}[p.Node.BuildType],
		"b_ndebug":  strconv.FormatBool(p.Node.BuildType != "Debug"),
		"libdir":    "lib",
	}
	maps.Copy(defines, p.Node.Defines)
	// With the compiler, no c_args of the recipe or the project can displace the flags.
	cFlags, cxxFlags, linkFlags := p.Toolchain.Flags()
	compiler := func(path string, flags []string) string {
		return shellquote.Join(slices.Concat([]string{filepath.Base(p.Launcher), path}, flags, p.includeFlags())...)
	}
	// Meson writes a target's install_rpath over the dependencies' entries, which the launcher drops, or over Xs.
	padding := []string{"-Wl,-rpath," + strings.Repeat("X", 200)}
	link := strings.TrimSpace(shellquote.Join(slices.Concat(linkFlags, padding, p.libraryFlags())...) + " " + p.Node.Env["LDFLAGS"])
	for _, name := range []string{"c_link_args", "cpp_link_args"} {
		if own, displaces := defines[name]; displaces {
			defines[name] = link + " " + own
		}
	}
	prefixes := p.collect(func(dep Dependency) []string { return []string{dep.Stage} })
	args := []string{p.Tools["meson"].Path, "setup", "--prefix=" + p.Prefix, "--wrap-mode=nodownload"}
	return Step{
		Commands: []Command{{p.Build, slices.Concat(args, assignments("-D", defines), p.Node.ConfigureArgs, []string{p.Build, p.Source})}},
		Env: []string{
			"CC=" + compiler(p.Toolchain.C.Path, cFlags), "CXX=" + compiler(p.Toolchain.Cxx.Path, cxxFlags), "LDFLAGS=" + link,
			"NINJA=" + p.Tools["ninja"].Path, "CMAKE_PREFIX_PATH=" + strings.Join(prefixes, ":"),
		},
		Finish: func() (Findings, error) {
			findings, err := mesonFindings(p)
			return findings, errors.Join(err, rewriteCompileCommands(p))
		},
	}, p.refuseDefines("prefix", "wrap_mode", "backend")
}

func (meson) Build(p *Project, targets []string) Step {
	return Step{
		Commands: []Command{{p.Build, append([]string{p.Tools["ninja"].Path, "-j" + strconv.Itoa(p.Jobs), "--"}, targets...)}},
		// Only an absolute path in a diagnostic is turned into the user's own.
		Filter: func(line []byte) ([]byte, bool) {
			if rest, ok := bytes.CutPrefix(line, []byte("../src/")); ok {
				line = append([]byte(p.Dir+"/src/"), rest...)
			}
			return line, true
		},
	}
}

func (meson) Install(p *Project) Step {
	return Step{Commands: []Command{{p.Build, []string{p.Tools["meson"].Path, "install", "--no-rebuild"}}}, Env: []string{"DESTDIR=" + p.Destdir}}
}

// mesonFindings reads what a configured tree says about the host.
func mesonFindings(p *Project) (findings Findings, _ error) {
	findings.Programs = []string{"sh", "ar", "gcc-ar", "llvm-ar"}
	findings.addInterpreter(p.Tools["meson"].Path)
	// The program only imports the package that does the work.
	for _, pattern := range []string{"/lib/python3*/*-packages/mesonbuild/*.py", "/lib/python3*/*-packages/mesonbuild/*/*.py"} {
		modules, _ := filepath.Glob(filepath.Dir(filepath.Dir(p.Tools["meson"].Path)) + pattern)
		findings.Sought = append(findings.Sought, modules...)
	}
	for _, value := range p.Node.Defines {
		findings.addPaths(value)
	}
	log, logErr := os.ReadFile(p.Build + "/meson-logs/meson-log.txt")
	for line := range strings.Lines(string(log)) {
		if _, rest, ok := strings.Cut(line, "Program "); ok && strings.Contains(rest, " found: ") {
			names, result, _ := strings.Cut(rest, " found: ")
			findings.addCommand(strings.ReplaceAll(names, " ", " ; "))
			findings.addPaths(strings.ReplaceAll(result, "(", " "))
		} else if command, ok := strings.CutPrefix(line, "Running command: "); ok {
			findings.addCommand(command)
		} else if _, rest, ok := strings.Cut(line, "-time dependency "); ok && (!strings.Contains(rest, "found: NO") || strings.Contains(rest, "cmake")) {
			name, _, _ := strings.Cut(rest, " ") // pkg-config's questions are logged for every build system, but not CMake's
			findings.Sought = append(findings.Sought, packageLocations(name)...)
		}
	}
	ninja, ninjaErr := os.ReadFile(p.Build + "/build.ninja")
	for line := range strings.Lines(string(ninja)) {
		if command, ok := strings.CutPrefix(line, " COMMAND = "); ok {
			findings.addCommand(unescapeNinja(command))
		} else if strings.Contains(line, ": REGENERATE_BUILD ") || strings.Contains(line, ": CUSTOM_COMMAND") {
			for _, word := range ninjaWords(line) {
				if word[0] == '/' {
					findings.Sought = append(findings.Sought, filepath.Clean(word))
				} else if strings.HasPrefix(word, "../") { // Meson names even the host's files so
					findings.Sought = append(findings.Sought, filepath.Join(p.Build, word))
				}
			}
		}
	}
	for _, path := range findings.Sought {
		if fsx.Within(path, p.Source) {
			findings.addInterpreter(path)
		}
	}
	return findings, errors.Join(logErr, ninjaErr)
}

// KeepsObjects holds for Ninja, whose log has each object's command line and headers.
func (meson) KeepsObjects(*recipes.Node) bool { return true }

// Configuration changes when somebody runs meson configure in the tree.
func (meson) Configuration(build string) digest.Digest {
	sum, _ := digest.OfFile(build + "/meson-private/coredata.dat")
	return sum
}

// Generated changes when a new generated header could shadow another.
func (meson) Generated(build string) (digest.Digest, error) {
	var names []string
	err := filepath.WalkDir(build, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.HasPrefix(path, build+"/meson-") {
			return fs.SkipDir
		}
		names = append(names, path[len(build):])
		return err
	})
	return digest.OfStrings(names...), err
}

// MoveObjects takes the targets' objects and Ninja's logs, and nothing else.
func (meson) MoveObjects(from, to string) error {
	return filepath.WalkDir(from, func(old string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		switch name := old[len(from):]; {
		case name == "/.ninja_log" || name == "/.ninja_deps" || strings.Contains(name, ".p/") && isCompilerOutput(name):
			if err := os.MkdirAll(filepath.Dir(to+name), 0o777); err != nil {
				return err
			}
			return os.Rename(old, to+name)
		case fsx.Exists(to+name) && !strings.HasPrefix(name, "/meson-") && name != "/build.ninja":
			return keepTimeIfSame(old, to+name)
		}
		return nil
	})
}
