package recipes

import (
	"fmt"
	"slices"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/internal/secret"
)

// A Graph is what was asked for and all that it needs, fully resolved.
type Graph struct {
	Nodes []*Node  // each after its dependencies
	Roots []string // IDs of the nodes asked for; each gets a dist
	// Providers maps each find_package name that any recipe of the file
	// provides, in or out of this graph, to that recipe's name.
	Providers map[string]string
}

// A Node is one recipe with its release, options and targets decided. It is a
// serialisable value, and holds no condition that is left to evaluate.
type Node struct {
	// ID names the node's folder and logs. It is Name, unless a matrix holds
	// several variants of the recipe: then it is NAME@VARIANT.
	ID          string
	Name        string
	Version     string
	Description string
	Homepage    string
	License     string
	At          Position
	Options     map[string]bool

	Source Source
	// Prebuilt is an installed tree that stands in for building. Source is then empty.
	Prebuilt Prebuilt

	BuildDeps   []string // IDs, sorted; includes Toolchain.From
	RuntimeDeps []string // IDs, sorted
	Provides    []string // find_package names
	// SystemPackages are taken from the system, and AbsentPackages are never
	// found, even though some recipe provides them.
	SystemPackages []string
	AbsentPackages []string

	System     System
	Generator  Generator // empty unless System is CMake
	BuildType  string    // Release, Debug, RelWithDebInfo or MinSizeRel
	Toolchain  Toolchain
	GPUTargets []string // sorted, with features; empty for a node without device code
	// PartialGPUCode are globs of the installed files that need not have code for all of GPUTargets.
	PartialGPUCode []string

	Defines       map[string]string // rendered for System: -D for CMake and Meson, NAME=VALUE otherwise
	ConfigureArgs []string
	BuildTargets  []string // empty means the default target
	Install       Install
	Env           map[string]string
	PassEnv       []string // variables taken from the user's environment
	Tools         []string // further programs that the steps run, found on the user's PATH
	HostFiles     []string // absolute paths of host files that the steps may use, and that count even if they do not
	Unconfined    bool

	Resources  Resources
	Test       Test
	Components map[string][]string // artifact component -> globs that it claims before the default rules
}

// Deps lists the IDs of the direct dependencies of both kinds.
func (n *Node) Deps() []string { return append(slices.Clip(n.BuildDeps), n.RuntimeDeps...) }

// A Position is a place in a recipe file.
type Position struct {
	File string
	Line int
}

func (p Position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// A System is a build system.
type System string

// The build systems.
const (
	CMake     System = "cmake"
	Autotools System = "autotools"
	Meson     System = "meson"
	Make      System = "make"
)

// A Generator is a CMake generator.
type Generator string

// The CMake generators.
const (
	Ninja            Generator = "Ninja"
	NinjaMultiConfig Generator = "Ninja Multi-Config"
	UnixMakefiles    Generator = "Unix Makefiles"
)

// A Source says where a node's files come from. Exactly one of Path, URLs and Git is set.
type Source struct {
	Owner string // the recipe that declares it, which is the NAME of --source
	// Path is an absolute path to a folder or an archive.
	Path string
	// Overridden is set if Path comes from --source. A folder is then not
	// patched, and may be a monorepo's root or the project's own folder.
	Overridden bool
	URLs       []secret.Address
	SHA256     digest.Digest // of the archive at URLs; under --source, of the one that the recipe names
	Git        secret.Address
	Rev        string   // a full commit id
	Subdir     string   // the project's folder within the source; empty for its root
	Folders    []string // further folders that the project reads, relative to the source's root
	Patches    []Patch
	// LFSPointers are globs of the files that may be Git LFS pointers in place of their data.
	LFSPointers []string
}

// A Patch is applied with -p1. It carries its text, because the catalogue's patches are no files.
type Patch struct {
	Name string
	Text []byte
}

// Prebuilt selects files of an installed tree.
type Prebuilt struct {
	Path string   // absolute; empty for a node that is built
	Only []string // globs; empty takes everything
	// Overridden is set if Path comes from --prebuilt, and so may hold any version.
	Overridden bool
}

// Install controls the install step.
type Install struct {
	Targets []string // make targets in place of "install"
	Only    []string // globs of the paths to keep; empty keeps all
	Exclude []string // globs of the paths to drop
	// NoDestdir is for a project whose install rules ignore DESTDIR. It is
	// configured with a prefix inside the build directory.
	NoDestdir bool
}

// A Toolchain is a toolchain's definition; package toolchains finds what it names.
type Toolchain struct {
	Name      string
	Kind      string // "host", "hip" or "cuda"
	From      string // ID of the node whose stage holds the compilers; paths are then relative to it
	Root      string // the ROCm or CUDA installation; empty to search
	CC        string // a name on PATH or a path; empty for the kind's default
	CXX       string
	FC        string
	CMake     string
	FFlags    []string
	CFlags    []string
	CXXFlags  []string
	LDFlags   []string
	Sysroot   string
	Bits      int // 32, or 0 for the compiler's default
	Sanitizer []string
}

// Resources are hints for scheduling. They never change the output.
type Resources struct {
	CompileMemory int64         // bytes that one compile may need
	Timeout       time.Duration // for each step; 0 for none

	// What to ask of Slurm for the whole node; 0 for an estimate.
	CPUs   int
	Memory int64
	Time   time.Duration
}

// Test says how `rockbuild test` tests a node.
type Test struct {
	Command  []string // empty for the build system's own runner
	FromDist bool     // run in dist, not in the build tree
	NeedsGPU bool
	Timeout  time.Duration
}
