// Package observe follows a tree of processes with ptrace, and says what each of
// its commands read and wrote. A seccomp filter stops only the calls that take a
// path. This needs no privilege, and sees static programs too.
package observe

import (
	"rockbuild/internal/facts"
	"rockbuild/internal/tree"
)

// Accesses are what one command did, with all the processes that it started.
type Accesses struct {
	// Facts are what it found. What it wrote itself is not among them.
	Facts []*facts.Fact
	// Outputs are what it left in the Owned zone, by absolute path and sorted. Kind 0 means removed.
	Outputs []tree.Entry
	// Elsewhere lists the Foreign paths that it has changed.
	Elsewhere []string
	// Program is the first that it ran, shells aside.
	Program string
	// HeaderDirs are the folders that its compilers were told to search, and Compiles is set if it ran one.
	HeaderDirs []string
	Compiles   bool
	// Unrepeatable is set if its facts and outputs are not the whole story. Killed is set, with it, if SIGKILL ended one of its processes.
	Unrepeatable, Killed bool
	// LeftRunning is set if one of its processes outlived it.
	LeftRunning bool
	// Nested is set if it ran a build tool, whose commands are reported on their own.
	Nested bool
}

// A Zone says how accesses to a path count.
type Zone int

// The zones.
const (
	Foreign   Zone = iota // read as facts
	Owned                 // read as facts, and written as outputs
	Ignored               // neither
	Forbidden             // a write is reported
)

// Traits say how a program's accesses count.
type Traits struct {
	// Schedules marks a build tool. Each child is a command, and its own stat calls are only book-keeping.
	Schedules bool
	// Captures marks a build tool that may use a child's output, as make's $(shell) does. Such a child is no command.
	Captures bool
	// IsChore, unless nil, picks the children that only keep the build tool's books. They are no commands either.
	IsChore func(args []string) bool
	// ListsIdly marks a program whose outputs do not depend on the folders that it lists.
	ListsIdly bool
	// SeeksSDKsIn are folders that it lists only to find an installation of ROCm, CUDA or GCC.
	SeeksSDKsIn []string
	// MayIgnoreSizes marks a program that can tell afterwards whether it used what stat gave. That goes to Report.Sizes.
	MayIgnoreSizes bool
	// Launches marks a program that takes its own slots, and may ask what its children touched.
	Launches bool
	// DefersSlot marks a shell that is about to start such a program.
	DefersSlot bool
	// Links marks a program that uses only the interface of the shared libraries that it opens.
	Links bool
	// Delegates marks a program that has a server do its work, unseen.
	Delegates bool
	// Native is set if its output depends on the processor.
	Native bool
	// Name is the program's for people; empty for a shell.
	Name       string
	Compiles   bool
	HeaderDirs []string
}

// Options say what a Trace makes of what it sees. Its functions are called on one thread, while the process waits.
type Options struct {
	Disk  *facts.Disk
	Table facts.Table
	Zone  func(path string) Zone
	// TraitsOf is given the real path of a program, and its arguments.
	TraitsOf func(program string, args []string) Traits
	// ChoresReadIdly is set if what chores read has no say in which commands run, or in what order.
	ChoresReadIdly bool
	// BeforeWrite is told of each Owned path that is about to change. With unlinks, only the name does.
	BeforeWrite func(path string, unlinks bool)
	// Begin is asked about each command that a build tool starts. One that it skips ends at once, with success.
	// If Begin is nil, the whole tree is one command.
	Begin func(Start) (_ Command, skip bool)
}

// A Start is a command that is about to run.
type Start struct {
	Dir       string
	Args, Env []string
	// ToolSince is what the build tools have done since the last Start. Its outputs have the kind Unfinished.
	ToolSince *Accesses
}

// Unfinished is the kind of an output that may still be written to.
const Unfinished tree.Kind = '?'

// A Command is told how a command that runs gets on.
type Command interface {
	// TakeSlot asks for the right to use a processor, and calls granted, on any thread, once it has it.
	TakeSlot(granted func()) (release func(peakMemory int64))
	// Ended is called before the build tool learns of the end.
	Ended(_ *Accesses, succeeded bool)
	// Acknowledged follows once make has started whatever comes next in the command's rule.
	Acknowledged()
}

// A Report is what a whole Trace saw.
type Report struct {
	// Accesses are those that belong to no command: of the build tools, or of everything if there is no Begin.
	Accesses
	// Sizes are the further facts of programs that MayIgnoreSizes.
	Sizes []*facts.Fact
	// Refused lists the Forbidden paths that something tried to create, files before folders.
	Refused []string
	// Unseen says why some of the work could not be observed, if so.
	Unseen string
}
