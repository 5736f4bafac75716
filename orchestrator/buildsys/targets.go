package buildsys

import (
	"context"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/recipes"
)

// All is the target that stands for a node's whole build.
const All = "all"

// A Target is something that a configured tree's build tool can be asked for.
type Target struct {
	Name string
	File string // absolute; empty for a custom target
	ID   string // Meson's
	// Optional is set if All leaves it out.
	Optional bool
	// ListsTests is set for a program whose tests may be known only once it is built, as with gtest_discover_tests.
	ListsTests bool
	// Needs are the targets that the project has made it depend on, links aside.
	Needs []string
}

// Targets lists those of a configured tree. It gives none if the build system cannot say.
func Targets(p *Project) (targets []Target) {
	if p.Node.System == recipes.Meson {
		return mesonTargets(p)
	}
	// toolchains/cmake/init.cmake writes this.
	list, _ := os.ReadFile(p.Build + "/CMakeFiles/targets-" + p.Node.BuildType + ".txt")
	for line := range strings.Lines(string(list)) {
		if fields := strings.Split(line, "\t"); len(fields) == 4 {
			targets = append(targets, Target{
				Name: fields[0], File: fields[1], Optional: fields[2] == "optional", ListsTests: fields[2] == "lists-tests",
				Needs: strings.Fields(strings.ReplaceAll(fields[3], ";", " ")),
			})
		}
	}
	return targets
}

func mesonTargets(p *Project) (targets []Target) {
	list, _ := fsx.ReadJSON[[]struct {
		ID             string
		Filename       []string
		BuildByDefault bool `json:"build_by_default"`
	}](p.Build + "/meson-info/intro-targets.json")
	for _, target := range list {
		for _, file := range target.Filename {
			targets = append(targets, Target{Name: strings.TrimPrefix(file, p.Build+"/"), File: file, ID: target.ID, Optional: !target.BuildByDefault})
		}
	}
	return targets
}

// CommandLines asks Ninja for all the commands that some targets need, or the default ones.
func CommandLines(ctx context.Context, p *Project, targets []string) ([]string, error) {
	query := exec.CommandContext(ctx, p.Tools["ninja"].Path, append([]string{"-t", "commands"}, targets...)...)
	query.Dir, query.Env = p.Build, []string{}
	output, err := query.Output()
	return strings.Split(string(output), "\n"), err
}

// RuleOutputs lists the outputs of the custom commands in a tree of CMake's Makefiles, from CMake's own record.
func RuleOutputs(p *Project) (files []string) {
	if !UsesMake(p.Node) {
		return nil
	}
	record, _ := os.ReadFile(p.Build + "/CMakeFiles/CMakeRuleHashes.txt") // absent if there are none
	for line := range strings.Lines(string(record)) {
		if hash, file, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); hash == "#" {
			continue
		} else if filepath.IsAbs(file) {
			files = append(files, file)
		} else {
			files = append(files, filepath.Join(p.Build, file))
		}
	}
	return files
}

// ShowsScannedModules reports whether a file from configure means that CMake's Makefiles order compiles by what they find in the sources.
func ShowsScannedModules(generated tree.Entry) bool {
	return path.Base(generated.Path) == "CMakeFortranCompiler.cmake"
}
