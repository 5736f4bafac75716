package local

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/machine"
	"rockbuild/orchestrator/proc"
	"rockbuild/recipes"
	"rockbuild/stage"
	"rockbuild/stage/cache"
	"rockbuild/toolchains/launcher/cmdline"
)

// findBuiltToolchain identifies the compilers of an action whose toolchain a dependency has built.
func findBuiltToolchain(a *action.Action, m *machine.Machine) (err error) {
	i := slices.IndexFunc(a.Deps, func(dep *action.Action) bool { return dep.Node.ID == a.Node.Toolchain.From })
	if i < 0 {
		return nil
	}
	from, spec := a.Deps[i], machine.SpecOf(a.Node.Toolchain)
	spec.Stage, spec.LibraryPath = from.Dir.Stage(), action.LibraryPath(append([]*action.Action{from}, from.Visible()...), nil)
	if a.Toolchain, err = m.Finder.Find(spec); err != nil {
		return fmt.Errorf("toolchain %s, from the stage of %s: %w", a.Node.Toolchain.Name, from.Node.Name, err)
	}
	return nil
}

// checkTools looks at an action's tools afresh: its key may be hours old, and an
// upgrade since would put the new compiler's output under the old one's name.
func checkTools(a *action.Action, m *machine.Machine) (replaced bool, _ error) {
	now := m.Afresh()
	const changed = "%s was changed during the run. Run again"
	var missing error
	for name, tool := range a.Tools {
		if found, err := now.Tool(a.Node.Toolchain, name); err != nil {
			missing = err
		} else if found.Digest != tool.Digest {
			return true, fmt.Errorf(changed, tool.Path)
		}
	}
	if a.Node.Toolchain.From != "" {
		return false, missing
	}
	found, err := now.Toolchain(a.Node.Toolchain)
	if err == nil && found.Digest() != a.Toolchain.Digest() {
		return true, fmt.Errorf(changed, "the compiler of toolchain "+a.Node.Toolchain.Name)
	}
	return false, cmp.Or(err, missing)
}

func newProject(b *builder) *buildsys.Project {
	p := &buildsys.Project{
		Node: b.Node, Toolchain: b.Toolchain, Tools: b.Tools, Deps: action.Dependencies(b.Action, b.visible), Providers: b.runner.Providers,
		Jobs: b.runner.Limits.Jobs, Dir: string(b.Dir), Source: filepath.Join(b.Dir.Source(), b.source.Subdir), Build: b.Dir.Build(),
		Prefix: stage.Prefix, Destdir: b.Dir.Install(), Launcher: b.Dir.State("bin/" + cmdline.ProgramName),
		Origin: b.source.Origin, Files: b.source.Files, Subdir: b.source.Subdir,
	}
	if b.Node.Install.NoDestdir {
		p.Prefix, p.Destdir = b.Dir.Install()+stage.Prefix, ""
	}
	if b.caches.dir != "" {
		p.Detections = b.runner.detections
	}
	return p
}

const remoteStorageVariable = "CCACHE_REMOTE_STORAGE"

// compileCaches are those that steps may use. Each field is empty for none.
type compileCaches struct {
	dir    string
	ccache string // the program, for its remote storage
	// remote is what that storage needs of the confinement.
	remote proc.Confinement
}

func openCompileCaches(r *Runner) (caches compileCaches) {
	// CMake writes into the compile cache too, and takes a full one for a fault of the project's.
	if dir := r.cachePath(cache.Compiles); fsx.Writable(dir) && hasRoom(dir, 32<<20) {
		caches.dir = dir
	}
	if storage := os.Getenv(remoteStorageVariable); storage != "" && caches.dir != "" && fsx.Writable(r.cachePath(cache.Ccache)) {
		caches.ccache, _ = r.Machine.Finder.LookPath("ccache")
		caches.remote.Writable = []string{r.cachePath(cache.Ccache)}
		allowRemoteStorage(&caches.remote, storage)
	}
	return caches
}

// allowRemoteStorage opens the way to the servers and folders of ccache's remote_storage setting.
func allowRemoteStorage(c *proc.Confinement, setting string) {
	for storage := range strings.FieldsSeq(setting) {
		address, _, _ := strings.Cut(storage, "|")
		parsed, err := url.Parse(address)
		if err != nil {
			continue
		}
		if port, err := strconv.ParseUint(parsed.Port(), 10, 16); err == nil {
			c.Ports = append(c.Ports, uint16(port))
		} else if port, ok := map[string]uint16{"http": 80, "https": 443, "redis": 6379}[parsed.Scheme]; ok {
			c.Ports = append(c.Ports, port)
		} else if parsed.Scheme == "file" {
			c.Writable = append(c.Writable, parsed.Path)
		}
	}
}

// confinementOf returns what a step may touch, or nil if that is not limited.
func confinementOf(b *builder, step event.Step) *proc.Confinement {
	if step == event.Test || b.Node.Unconfined || !proc.Enforced().Writes {
		return nil
	}
	c := &proc.Confinement{
		Writable: append([]string{string(b.Dir), b.caches.dir}, b.caches.remote.Writable...), Ports: slices.Clone(b.caches.remote.Ports),
	}
	if port, err := strconv.ParseUint(os.Getenv("SCCACHE_SERVER_PORT"), 10, 16); err == nil {
		c.Ports = append(c.Ports, uint16(port))
	}
	// The Perl hipcc unpacks static libraries in /tmp, whatever TMPDIR says.
	if cxx := b.Toolchain.Cxx; cxx.Family == cmdline.HIPCC && fsx.Exists(cxx.Path+".pl") {
		c.Writable = append(c.Writable, "/tmp")
	}
	return c
}

// installLauncher makes the folder that starts the steps' PATH.
func installLauncher(b *builder, mirror mirror) error {
	config := cmdline.Config{
		Node: b.Node.Name, ID: b.Node.ID, BuildDir: string(b.runner.Dir), Aliases: map[string]string{},
		Compilers: b.Toolchain.LauncherCompilers(), Toolchain: b.Toolchain.Digest(), Journal: b.Dir.State("journal"),
		CacheDir: b.caches.dir, Ccache: b.caches.ccache, Mirror: mirror.dir, Mirrored: mirror.mirrored,
		Unsplit: b.runner.Unsplit, DropRPaths: b.Node.System != recipes.CMake, CompileMemory: b.Node.Resources.CompileMemory,
	}
	for name, id := range b.Variants() {
		config.Aliases[id] = name
	}
	bin := filepath.Dir(b.project.Launcher)
	if err := fsx.EmptyDir(bin); err != nil {
		return err
	}
	return errors.Join(os.Symlink(b.runner.Binary, b.project.Launcher), fsx.WriteJSON(bin+"/"+cmdline.ConfigName, config))
}

// portable returns the function that replaces the build directory in a text, and the folders of matrix variants by their recipes' names.
func portable(b *builder) func([]byte) []byte {
	variants := b.Variants()
	return func(text []byte) []byte {
		text = bytes.ReplaceAll(text, []byte(b.runner.Dir), []byte{1})
		for name, id := range variants {
			text = bytes.ReplaceAll(text, []byte("\x01/"+id+"/"), []byte("\x01/"+name+"/"))
		}
		return text
	}
}
