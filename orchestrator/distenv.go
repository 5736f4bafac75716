package orchestrator

import (
	"context"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/recipes"
	"rockbuild/stage"
)

const libraryPathVariable = "LD_LIBRARY_PATH"

// An Environment is variables by name.
type Environment map[string]string

// DistEnvironment does what Run does, and returns the variables for using the
// roots' dists. Each holds this process's own value too, after the dists' folders.
func DistEnvironment(ctx context.Context, graph *recipes.Graph, machine *Machine, options Options) (Environment, error) {
	r, env := newRun(graph, machine, options), Environment{}
	if err := r.locked(ctx, func() error { return r.execute(ctx) }); err != nil {
		return nil, err
	}
	for _, id := range slices.Backward(graph.Roots) {
		env.addDist(r.byID[id])
	}
	for name, dirs := range env {
		env[name] = joinPaths(dirs, os.Getenv(name))
	}
	if _, ok := env["MANPATH"]; ok {
		env["MANPATH"] += ":" // which stands for man's own folders
	}
	return env, nil
}

// addDist puts the folders of a task's dist first.
func (e Environment) addDist(t *task) {
	merged, _ := stage.Merge(t.distStages()) // a conflict has failed the node
	dist := t.dir.dist()
	layout := layoutOf(dist, merged.Files)
	folders := map[string][]string{
		"PATH": layout.program, "CMAKE_PREFIX_PATH": {dist}, "PKG_CONFIG_PATH": layout.pkgConfig,
		"CPATH": layout.include, "LIBRARY_PATH": layout.library,
	}
	if len(layout.shared) > 0 {
		folders[libraryPathVariable] = layout.library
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

// joinPaths joins search paths. It drops repeats, and empty entries, which would mean the working directory.
func joinPaths(lists ...string) string {
	var dirs []string
	for dir := range strings.SplitSeq(strings.Join(lists, ":"), ":") {
		if dir != "" && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, ":")
}

// List returns the variables as NAME=VALUE, sorted.
func (e Environment) List() (list []string) {
	for _, name := range slices.Sorted(maps.Keys(e)) {
		list = append(list, name+"="+e[name])
	}
	return list
}

// LookPath finds a program as a shell in the folder dir would.
func (e Environment) LookPath(name, dir string) (string, error) {
	dirs := filepath.SplitList(e["PATH"])
	if filepath.IsAbs(name) {
		dirs = []string{"/"}
	} else if strings.Contains(name, "/") {
		dirs = []string{dir}
	}
	for _, dir := range dirs {
		if program, err := exec.LookPath(dir + "/" + name); err == nil && filepath.IsAbs(dir) {
			return filepath.Clean(program), nil
		}
	}
	return "", exec.ErrNotFound
}
