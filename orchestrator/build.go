package orchestrator

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"rockbuild/internal/aside"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/proc"
	"rockbuild/recipes/source"
	"rockbuild/stage"
	"rockbuild/stage/cache"
	"rockbuild/stage/gpucode"
	"rockbuild/toolchains/launcher"
)

// A builder runs the steps of one task.
type builder struct {
	run     *run
	task    *task
	visible []*task
	source  source.Tree
	project *buildsys.Project
	tree    *workTree
	// Paths of optional helpers; empty for one that is not used.
	ccache, pkgConfig string
}

// build runs the steps that a task still needs. It moves start to when it got its turn.
func (r *run) build(ctx context.Context, t *task, start *time.Time) error {
	if r.cluster != nil {
		return r.buildAsJob(ctx, t)
	}
	if err := r.building.enter(ctx, t.priority); err != nil {
		return err
	}
	defer r.building.leave()
	*start = time.Now()
	release, err := r.occupy(t)
	if err != nil {
		return err
	}
	defer release()
	b, err := r.newBuilder(ctx, t)
	if err != nil {
		return err
	}
	r.emit(Event{Kind: NodeStarted, Node: t.node.ID, Reasons: t.reasons})
	targets := r.options.Targets[t.node.ID]
	if b.tree.Installed { // long ago perhaps, and somebody may have run `ninja clean` since
		b.tree.Built, b.tree.Installed = false, false
	}
	resumed := b.tree.Built
	if err := b.compile(ctx, targets); err != nil {
		return err
	}
	if len(targets) > 0 {
		if t.result == nil {
			t.state = Partial
		}
		return nil
	}
	if err = b.install(ctx); err != nil && resumed && ctx.Err() == nil && loadTree(t.dir) != nil {
		b.tree.Built = false // what it lacks may be something that the build step can make again
		_ = b.tree.save()
	}
	return err
}

// newBuilder lays out a task's folder, with a source copy and a build tree that are safe to go on with.
func (r *run) newBuilder(ctx context.Context, t *task) (_ *builder, err error) {
	b := &builder{run: r, task: t, visible: t.visible()}
	killed := proc.KillSurvivors(t.dir.state("session"))
	if b.source, err = r.openSource(ctx, t); err != nil {
		return nil, err
	}
	if from := r.byID[t.node.Toolchain.From]; from != nil {
		spec := specOf(t.node.Toolchain)
		spec.Stage, spec.LibraryPath = from.dir.stage(), libraryPath(append([]*task{from}, from.visible()...), nil)
		if t.toolchain, err = r.machine.Finder.Find(spec); err != nil {
			return nil, fmt.Errorf("toolchain %s, from the stage of %s: %w", t.node.Toolchain.Name, from.node.Name, err)
		}
	}
	b.project = &buildsys.Project{
		Node: t.node, Toolchain: t.toolchain, Tools: t.tools, Deps: t.dependencies(b.visible), Providers: r.graph.Providers,
		Jobs: r.options.Limits.Jobs, Dir: string(t.dir), Source: filepath.Join(t.dir.source(), b.source.Subdir), Build: t.dir.build(),
		Prefix: stage.Prefix, Destdir: t.dir.install(), Launcher: t.dir.state("bin/" + launcher.ProgramName), Origin: b.source.Origin,
		Hold: r.machine.Cache.Hold,
	}
	if t.node.Install.NoDestdir {
		b.project.Prefix, b.project.Destdir = t.dir.install()+stage.Prefix, ""
	}
	b.pkgConfig, _ = r.machine.Finder.LookPath("pkg-config")
	// CMake writes into the compile cache too, and takes a full one for a fault of the project's.
	if compiles := r.machine.Cache.Path(cache.Compiles); !r.options.NoCache && fsx.Writable(compiles) && hasRoom(compiles, 32<<20) {
		b.project.CacheDir = compiles
		if ccache, err := r.machine.Finder.LookPath("ccache"); err == nil && fsx.Writable(r.machine.Cache.Path(cache.Ccache)) {
			b.ccache = ccache
		}
	}
	if _, err := b.checkTools(); err != nil {
		return nil, err
	}
	_ = os.Remove(t.dir.state(sourceMark)) // after a kill while the source is copied, the idle mark stands in
	if err := b.openTree(killed); err != nil {
		return nil, err
	}
	return b, errors.Join(aside.SetMark(t.dir.state(sourceMark)), b.installLauncher())
}

// claimLogs marks the folder of the logs. The user may keep files there too, but none that a step would overwrite.
func (d BuildDir) claimLogs() error {
	mark := d.Logs() + "/" + fsx.OwnerMark
	if fsx.Exists(mark) {
		return nil
	}
	for _, step := range Steps() {
		// Another node may have begun meanwhile, so the mark counts once more.
		if theirs, _ := fs.Glob(os.DirFS(d.Logs()), filepath.Base(d.Log("*", step))); len(theirs) > 0 && !fsx.Exists(mark) {
			return fmt.Errorf("%s/%s is named like a log, but rockbuild did not create it. Move it, or choose another build directory with -B", d.Logs(), theirs[0])
		}
	}
	return os.MkdirAll(mark, 0o777)
}

// openSource returns the very source that a task's key was made from.
func (r *run) openSource(ctx context.Context, t *task) (source.Tree, error) {
	opened, err := r.sources.Open(ctx, t.node.Source)
	for name, value := range opened.Inputs {
		if t.inputs[name] != value { // another node that shares this source has seen an edit
			return opened, tree.ErrChanged
		}
	}
	return opened, err
}

// userPaths names the user's own files where text names the private copy.
func (b *builder) userPaths(text []byte) []byte {
	private := []byte(b.task.dir.source())
	if b.source.Origin == "" || !bytes.Contains(text, private) {
		return text
	}
	return bytes.ReplaceAll(text, private, []byte(b.source.Origin))
}

// compile runs configure and build, as far as they are not done.
func (b *builder) compile(ctx context.Context, targets []string) error {
	if !b.tree.Configured {
		if err := b.configure(ctx); err != nil {
			return err
		}
	}
	if len(targets) > 0 {
		b.tree.Built, b.tree.Extra = false, true
		b.tree.Relink = b.tree.Relink || !b.canReconfigure() // the next best way to be rid of what these targets leave
		return b.runStep(ctx, Build, b.task.system.Build(b.project, targets), nil)
	}
	if b.tree.Built {
		return nil
	}
	if err := b.tree.removeLinksIfAsked(); err != nil {
		return err
	}
	return b.runStep(ctx, Build, b.task.system.Build(b.project, b.task.node.BuildTargets), func() error {
		b.tree.Built = true
		return nil
	})
}

// configure always starts from an empty folder, so nothing that an earlier one cached or generated can linger.
func (b *builder) configure(ctx context.Context) error {
	if err := errors.Join(fsx.EmptyDir(b.project.Build), b.watchSourceReads()); err != nil {
		return err
	}
	step, err := b.task.system.Configure(b.project)
	if err != nil {
		return err
	}
	return b.runStep(ctx, Configure, step, b.adoptConfigured)
}

// install installs into an empty folder, and makes that the stage.
func (b *builder) install(ctx context.Context) error {
	t, r := b.task, b.run
	fresh := t.dir.install() + stage.Prefix
	if err := errors.Join(fsx.RemoveAll(t.dir.install()), os.MkdirAll(fresh, 0o777)); err != nil {
		return err
	}
	if err := b.runStep(ctx, Install, t.system.Install(b.project), nil); err != nil {
		return err
	}
	if stray := strayInstall(t.dir.install()); stray != "" {
		return fmt.Errorf("%s installs %s, which is outside its prefix. Give that destination a relative path, by a define or a patch", t.node.Name, stray)
	}
	installed := &stage.Install{
		Dir: fresh, Prefix: b.project.Prefix, BuildDir: string(r.dir), Folders: []string{t.node.ID}, Stages: b.project.Stages(),
		RuntimeLibraries: t.runtimeLibraries(), Only: t.node.Install.Only, Exclude: t.node.Install.Exclude,
	}
	for _, dep := range b.visible {
		installed.Folders = append(installed.Folders, dep.node.ID)
	}
	files, leaks, err := installed.Finish()
	if err != nil {
		return err
	}
	if err := t.checkGPUCode(fresh, files); err != nil {
		return err
	}
	result := &cache.Result{
		Inputs: t.inputs, Output: files.Digest(), Host: string(b.tree.Host),
		SystemPackages: b.tree.SystemPackages, Leaks: leaks, Interfaces: b.linkedAgainst(), Duration: b.tree.Cost.Duration,
	}
	if len(leaks) > 0 || b.tree.Incremental || b.tree.Opaque {
		result.Scope = r.scope(len(leaks) > 0)
	}
	if !b.tree.Incremental {
		r.history().set(t.node, b.tree.Cost)
	}
	if !r.options.NoCache {
		if err := r.machine.Cache.Store(result, fresh, files); err != nil {
			r.warn(t, "the result is not cached: %v", err)
		}
		r.stored.Add(files.Size() + int64(len(result.Host)))
	}
	t.setResult(result)
	t.state, b.tree.Installed = Built, true
	if t.files == nil && t.last != nil && len(files) > 0 {
		// The stage was deleted. Installed files keep old mtimes, and dependents' objects may be from a later stage.
		t.files = tree.Manifest{}
	}
	if err := r.replaceStage(t, fresh, files); err != nil {
		return err
	}
	return errors.Join(b.tree.save(), fsx.RemoveAll(t.dir.install()))
}

// checkGPUCode fails if the files in dir have device code, but not for all of the node's targets.
func (t *task) checkGPUCode(dir string, files tree.Manifest) error {
	if len(t.node.GPUTargets) == 0 {
		return nil
	}
	var names, faults []string
	for _, entry := range files {
		if entry.Kind.HasContent() && !tree.Matches(t.node.PartialGPUCode, entry.Path) {
			names = append(names, entry.Path)
		}
	}
	gaps, err := gpucode.FindGaps(dir, names, t.node.GPUTargets)
	if len(gaps) == 0 {
		return err
	}
	for _, gap := range gaps[:min(len(gaps), 5)] {
		faults = append(faults, gap.String())
	}
	return &Failure{Message: strings.Join(faults, "; "), Hint: fmt.Sprintf(
		`The project chooses its own GPU targets. Give it these in the recipe (%s), as in defines.NAME = { each_gpu_target = "{}" }. `+
			"If a file is meant for only some GPUs, list it in gpu.partial.", t.node.At)}
}

// strayInstall returns a path that was installed into destdir, but not below the prefix.
func strayInstall(destdir string) string {
	for prefix := stage.Prefix; prefix != "/"; prefix = filepath.Dir(prefix) {
		entries, _ := os.ReadDir(destdir + filepath.Dir(prefix))
		for _, entry := range entries {
			if path := filepath.Join(filepath.Dir(prefix), entry.Name()); path != prefix {
				return path
			}
		}
	}
	return ""
}
