package buildsys

import (
	"bytes"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"

	"rockbuild/recipes"
)

type meson struct{}

func (meson) Tools(*recipes.Node) []string { return []string{"meson", "ninja"} }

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
		Env: append(p.fortranVariables("FC"),
			"CC="+compiler(p.Toolchain.C.Path, cFlags), "CXX="+compiler(p.Toolchain.Cxx.Path, cxxFlags), "LDFLAGS="+link,
			"NINJA="+p.Tools["ninja"].Path, "CMAKE_PREFIX_PATH="+strings.Join(prefixes, ":")),
		Finish: func() (Findings, error) { return Findings{}, rewriteCompileCommands(p) },
	}, errors.Join(p.refuseDefines("prefix", "wrap_mode", "backend"), p.installScripts(p.fortranScript(nil)))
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
