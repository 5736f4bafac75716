package local

import (
	"context"
	"errors"
	"os"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/worktree"
	"rockbuild/recipes/source"
)

// A builder runs the steps of one action.
type builder struct {
	action.Order
	runner  *Runner
	visible []*action.Action
	start   time.Time
	warn    func(string)
	// announce says, once, that the node runs steps.
	announce func()
	// spoilt is set if the tree may hold files that only observation could tell from good ones.
	spoilt bool

	// From open.
	observes  bool
	source    source.Tree
	given     tree.Manifest
	project   *buildsys.Project
	configure buildsys.Step
	env       Environment
	caches    compileCaches
	declared  facts.List // the recipe's host_files
	tree      *worktree.Tree
	progress  Progress
}

func (b *builder) close() {
	if b.tree != nil {
		b.tree.Close()
	}
}

// open lays out the node's folder, with a source copy and a build tree that are safe to go on with.
func (b *builder) open(ctx context.Context) (err error) {
	r := b.runner
	if b.source, err = b.OpenSource(ctx, r.Sources); err != nil {
		return err
	}
	if err := findBuiltToolchain(b.Action, r.Machine); err != nil {
		return err
	}
	if _, err := checkTools(b.Action, r.Machine); err != nil {
		return err
	}
	if b.observes = r.canObserve(); b.observes && !r.NoCache {
		b.caches = openCompileCaches(r)
	}
	b.project = newProject(b)
	mirror := mirrorOf(b.Action, b.visible, toolLibraries(b.Action, r.Dir))
	b.env = environmentOf(b, mirror.libraryPath)
	if err := errors.Join(mirror.write(), installLauncher(b, mirror)); err != nil {
		return err
	}
	if b.configure, err = b.System.Configure(b.project); err != nil {
		return err
	}
	if b.progress, _ = fsx.ReadJSON[Progress](b.Dir.State(progressName)); b.progress.Key != digest.Digest(b.Inputs.Key()) {
		b.progress = Progress{Key: digest.Digest(b.Inputs.Key())}
	}
	return b.openTree()
}

func (b *builder) openTree() error {
	r := b.runner
	var inSource func(tree.Entry) tree.Entry
	b.given, inSource = action.Mount(b.Node, b.source.Files, b.source.Subdir)
	b.declared = declaredHostFiles(b.Node.HostFiles, r.Disk)
	spec := worktree.Spec{
		Root: worktree.Root(b.Dir), StateDir: b.Dir.State(""), Key: digest.OfStrings(b.Inputs.Key().String(), string(b.declared)),
		Given: b.given, Origin: func(entry tree.Entry) string { return b.source.Path(inSource(entry)) },
		Setup: b.identify(b.configure, b.source.Origin), UsesMake: buildsys.UsesMake(b.Node), Disk: r.Disk,
		Portable: portable(b), Attempt: r.Attempt, Blind: !b.observes, Spoilt: b.spoilt,
	}
	if r.TrustUnobserved {
		spec.Attempt = func() string { return "trusted" }
	}
	return b.Dir.WriteSource(b.source.Files, func() (err error) {
		b.tree, err = worktree.Open(spec)
		return err
	})
}

// identify covers all that a step's commands take in and no observer sees.
func (b *builder) identify(step buildsys.Step, more ...string) digest.Digest {
	for _, command := range step.Commands {
		more = append(more, identifyCommand(b.salt(), command.Dir, command.Args, b.variables(event.Build, step.Env).reveal()).String())
	}
	return digest.OfStrings(append(more, b.salt())...)
}

// salt covers what the launcher is told.
func (b *builder) salt() string { return action.StepsVersion() + b.Toolchain.Digest().String() }

func (b *builder) variables(step event.Step, own []string) stepEnvironment {
	return stepEnvironmentOf(b.env, b.Node, step, own, b.caches.ccache != "")
}

// build runs the steps as far as they are needed.
func (b *builder) build(ctx context.Context) (action.Outcome, error) {
	if err := b.runConfigure(ctx); err != nil {
		return action.Outcome{}, err
	}
	if !b.IsWhole() {
		return buildPart(ctx, b)
	}
	if result := standingResult(b); result != nil {
		return action.Outcome{Result: result}, os.RemoveAll(b.Dir.State(progressName))
	}
	ran, err := b.runBuild(ctx, nil, false)
	if err != nil {
		return action.Outcome{}, err
	}
	outcome, err := install(ctx, b)
	if err != nil && !ran && !b.observes && ctx.Err() == nil {
		b.tree.Unbuild() // what it lacks may be something that the build step can make again
	}
	return outcome, err
}
