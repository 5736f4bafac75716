package local

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/action"
	"rockbuild/stage"
)

// DistEnvironment returns the variables for using the dists of some actions. Each holds this process's own value too, after the dists' folders.
// debuggers is a further folder of programs.
func DistEnvironment(roots []*action.Action, debuggers string) Environment {
	env := Environment{"PATH": debuggers}
	for _, root := range slices.Backward(roots) {
		env.addDist(root)
	}
	for name, dirs := range env {
		env[name] = joinPaths(dirs, os.Getenv(name))
	}
	if _, ok := env["MANPATH"]; ok {
		env["MANPATH"] += ":" // which stands for man's own folders
	}
	return env
}

// addDist puts the folders of an action's dist first.
func (e Environment) addDist(a *action.Action) {
	merged, _ := stage.Merge(a.DistStages()) // a conflict has failed the node
	dist := a.Dir.Dist()
	found := action.LayoutOf(dist, merged.Files)
	folders := map[string][]string{
		"PATH": found.Program, "CMAKE_PREFIX_PATH": {dist}, "PKG_CONFIG_PATH": found.PkgConfig,
		"CPATH": found.Include, "LIBRARY_PATH": found.Library,
	}
	if len(found.Shared) > 0 {
		folders[libraryPathVariable] = found.Library
	}
	for _, entry := range merged.Files {
		if name := filepath.Base(entry.Path); entry.Kind == tree.Dir && (name == "site-packages" || name == "dist-packages") {
			folders["PYTHONPATH"] = append(folders["PYTHONPATH"], dist+"/"+entry.Path)
		}
	}
	if fsx.Exists(dist + "/share/man") {
		folders["MANPATH"] = []string{dist + "/share/man"}
	}
	for name, dirs := range folders {
		if len(dirs) > 0 {
			e[name] = joinPaths(strings.Join(dirs, ":"), e[name])
		}
	}
}
