package buildsys

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// OnlyLinks reports whether a built Ninja tree of CMake's has no way to run, copy
// or read a dependency's library, other than to hand it to the linker.
func OnlyLinks(p *Project) bool {
	plain := !ranCustom(p.Build, true)
	err := filepath.WalkDir(p.Build, func(path string, entry fs.DirEntry, err error) error {
		var isPlain func(line string) bool
		switch {
		case err != nil:
			return err
		case !plain:
			return fs.SkipAll
		case strings.HasSuffix(path, ".ninja"):
			isPlain = isPlainBuildLine
		case entry.Name() == "cmake_install.cmake":
			isPlain = func(line string) bool { return isPlainInstallLine(p, line) }
		default:
			return nil
		}
		text, err := os.ReadFile(path)
		for line := range strings.Lines(string(text)) {
			plain = plain && isPlain(strings.TrimSpace(line))
		}
		return err
	})
	return plain && err == nil
}

func isPlainBuildLine(line string) bool {
	if strings.HasPrefix(line, "POST_BUILD = ") || strings.HasPrefix(line, "PRE_LINK = ") {
		return strings.HasSuffix(line, " = :")
	}
	return !strings.Contains(line, ": RERUN_CMAKE ") || !strings.Contains(line, ".so")
}

// isPlainInstallLine allows only the commands that CMake itself writes for files and targets.
func isPlainInstallLine(p *Project, line string) bool {
	command, arguments, isCommand := strings.Cut(line, "(")
	switch command = strings.ToLower(strings.TrimSpace(command)); {
	case slices.ContainsFunc(p.Deps, func(dep Dependency) bool { return strings.Contains(line, dep.Stage) }):
		return false
	case !isCommand || strings.HasPrefix(line, "#") || strings.HasPrefix(line, "NOT ") || strings.HasPrefix(line, `"`):
		return true
	case command == "execute_process":
		return strings.Contains(arguments, `strip" "`)
	case command == "include":
		return strings.HasSuffix(arguments, `cmake_install.cmake")`) || strings.Contains(arguments, "install-cxx-module-bmi")
	case command == "file":
		return !strings.Contains(arguments, "RUNTIME_DEPENDENCIES")
	}
	return slices.Contains([]string{"if", "elseif", "else", "endif", "foreach", "endforeach", "set", "unset", "string", "list", "message"}, command)
}

var inspection = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)\bfile\s*\(\s*(MD5|SHA\w+|SIZE|READ_ELF)\s|\bfile\s*\([^)]*\sHEX\b|` +
		`\bCOMMAND\s+"?(\$\{CMAKE_)?(nm|readelf|objdump|ldd|strings|md5sum|sha\d+sum)\b`)
})

// InspectsBinaries reports whether a CMake file has a command that looks inside a
// binary file. Which one is known only to CMake, so it could be any dependency's library.
func InspectsBinaries(script string) bool {
	text, _ := os.ReadFile(script)
	return inspection().Match(text)
}
