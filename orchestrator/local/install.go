package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/record"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/observe"
	"rockbuild/recipes"
	"rockbuild/stage"
	"rockbuild/stage/cache"
	"rockbuild/stage/gpucode"
)

// An installation is what an install step gave, and what that rests on.
type installation struct {
	// setup covers the step's commands, and all that rockbuild does to their files.
	setup, output digest.Digest
	leaks         []string
	facts         facts.List
}

const installationFormat record.Format = "rockbuild installation 1"

func (i *installation) fields(c *record.Codec) {
	c.Fixed(i.setup[:])
	c.Fixed(i.output[:])
	record.List(c, &i.leaks, record.Text)
	record.Text(c, &i.facts)
}

// install gives a built tree its result. It runs the install step, unless the stage is from one that would read the same now.
func install(ctx context.Context, b *builder) (outcome action.Outcome, err error) {
	if err := checkForeignFiles(b); err != nil {
		return outcome, err
	}
	commands, path := b.System.Install(b.project), b.Dir.State("installation")
	setup := b.identify(commands, b.Family().String())
	var last installation
	data, _ := os.ReadFile(path)
	payload, _ := installationFormat.Open(data)
	if record.Decode(payload, last.fields) && last.setup == setup && b.tree.Unobserved == "" &&
		b.StageHolds(&cache.Result{Output: last.output}) && len(last.facts.Changes(b.runner.Disk)) == 0 {
		return outcomeOf(b, last)
	}
	fresh := b.Dir.Install() + stage.Prefix
	seen, err := runInstall(ctx, b, commands, fresh)
	if err != nil {
		return outcome, err
	}
	files, leaks, err := finishInstall(b, fresh)
	if err != nil {
		return outcome, err
	}
	var list facts.Builder
	for _, fact := range seen.Facts {
		list.Add(*fact, "")
	}
	done := installation{setup, files.Digest(), leaks, list.List()}
	if b.tree.Unobserved == "" && !seen.Unrepeatable {
		_ = fsx.WriteFile(path, installationFormat.Seal(record.Encode(done.fields))) // without it, the step runs again
	}
	outcome, err = outcomeOf(b, done)
	outcome.Fresh, outcome.Files = fresh, files
	return outcome, err
}

// runInstall installs into the empty folder fresh.
func runInstall(ctx context.Context, b *builder, commands buildsys.Step, fresh string) (report *observe.Report, _ error) {
	err := b.runStep(ctx, event.Install, func(s *step) (err error) {
		for {
			if err := errors.Join(fsx.RemoveAll(b.Dir.Install()), os.MkdirAll(fresh, 0o777)); err != nil {
				return err
			}
			report, err = s.run(commands, observation(b))
			installed, _ := os.ReadDir(fresh)
			if commands.WithoutDestdir == nil || s.ctx.Err() != nil || len(report.Refused) == 0 && (err == nil || len(installed) > 0) {
				break
			}
			s.note("that has not worked with DESTDIR, so it is given the folder as its prefix")
			commands = *commands.WithoutDestdir
		}
		if len(report.Refused) > 0 && s.ctx.Err() == nil {
			return refusedInstall(s, report.Refused[0])
		} else if err == nil && commands.Finish != nil {
			_, err = commands.Finish()
		}
		return err
	})
	return report, err
}

// finishInstall makes a stage of the folder that a project has just installed into.
func finishInstall(b *builder, fresh string) (files tree.Manifest, leaks []string, err error) {
	if stray := strayInstall(b.Dir.Install()); stray != "" {
		return nil, nil, fmt.Errorf("%s installs %s, which is outside its prefix. Give that destination a relative path, by a define or a patch", b.Node.Name, stray)
	}
	installed := &stage.Install{
		Dir: fresh, Prefix: b.project.Prefix, BuildDir: string(b.runner.Dir), Folders: []string{b.Node.ID}, Stages: b.project.Stages(),
		RuntimeLibraries: action.RuntimeLibraries(b.Action), Only: b.Node.Install.Only, Exclude: b.Node.Install.Exclude,
	}
	for _, dep := range b.visible {
		installed.Folders = append(installed.Folders, dep.Node.ID)
	}
	if files, leaks, err = installed.Finish(); err != nil {
		return nil, nil, err
	}
	return files, leaks, checkGPUCode(b.Node, fresh, files)
}

// checkGPUCode fails if the files in dir have device code, but not for all of the node's targets.
func checkGPUCode(node *recipes.Node, dir string, files tree.Manifest) error {
	if len(node.GPUTargets) == 0 {
		return nil
	}
	var names, faults []string
	for _, entry := range files {
		if entry.Kind.HasContent() && !tree.Matches(node.PartialGPUCode, entry.Path) {
			names = append(names, entry.Path)
		}
	}
	gaps, err := gpucode.FindGaps(dir, names, node.GPUTargets)
	if len(gaps) == 0 {
		return err
	}
	for _, gap := range gaps[:min(len(gaps), 5)] {
		faults = append(faults, gap.String())
	}
	return &event.Failure{Message: strings.Join(faults, "; "), Hint: fmt.Sprintf(
		`The project chooses its own GPU targets. Give it these in the recipe (%s), as in defines.NAME = { each_gpu_target = "{}" }. `+
			"If a file is meant for only some GPUs, list it in gpu.partial.", node.At)}
}

// strayInstall returns a file that was installed into destdir, but not below the prefix. Failing that, it returns such a folder.
func strayInstall(destdir string) (stray string) {
	_ = filepath.WalkDir(destdir, func(file string, entry fs.DirEntry, _ error) error {
		switch path := file[len(destdir):]; {
		case path == "" || path != stage.Prefix && fsx.Within(stage.Prefix, path):
		case path == stage.Prefix:
			return fs.SkipDir
		case entry.IsDir():
			stray = path
		default:
			stray = path
			return fs.SkipAll
		}
		return nil
	})
	return stray
}
