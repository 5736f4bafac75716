package observe

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"rockbuild/internal/facts"
	"rockbuild/internal/tree"
)

// A Trace observes processes, one tree after the other. All its methods but Interrupt must be called on one locked thread.
type Trace struct {
	files   *files
	root    *recorder
	threads map[tracee]*process
	// early holds new threads that have stopped before their parent has announced them.
	early       map[tracee]bool
	interrupted atomic.Bool
	// strays counts the processes that have outlived their commands. Others may talk to them, through a pipe or a socket.
	strays int
	// factsTold and writesTold count those of root that a Start has held.
	factsTold, writesTold int
}

// A process is what the threads of one program share.
type process struct {
	pid    int
	traits Traits
	cwd    string // empty if it must be looked up
	// moving is a thread whose chdir may not have taken effect yet.
	moving tracee
	// program is the real path in its last attempt to exec.
	program string
	// settled are the calls that it may repeat unrecorded, until files.linksMoved is no longer linksMoved.
	settled    map[use]bool
	linksMoved int
	// recorders get its accesses: that of its command, and those of the launchers' children that it is part of.
	recorders []*recorder
	command   *command // nil outside any
	// given are the files that its command was started with.
	given openFiles
	// tool is the build tool that forked it, until its first exec.
	tool *process
	// startsCommands is set for a build tool that nothing is redirected to or from. Its commands would use such a file unseen.
	// unacknowledged are those that have ended.
	startsCommands bool
	unacknowledged []*command
	// isChore is set if it only keeps a build tool's books.
	isChore bool
	// sharesOut is set while it does without its command's slot.
	sharesOut bool
	children  map[int]*recorder // of a launcher, by process ID
}

// A command is a process that a build tool started, with all below it.
type command struct {
	Command
	*recorder
	pid     int
	tool    *process
	alive   int // processes
	sharing int // processes that take slots of their own, or start commands that do
	release func(peakMemory int64)
	ended   bool
}

// New prepares a trace.
func New(options Options) *Trace {
	return &Trace{files: newFiles(options), root: newRecorder(), threads: map[tracee]*process{}, early: map[tracee]bool{}}
}

// Attach takes hold of a child of this thread that has yet to install Filter. If this thread dies, so does the child's tree.
func Attach(pid int) error {
	const options = unix.PTRACE_O_EXITKILL | unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_TRACEEXEC |
		unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE
	if errno := tracee(pid).request(unix.PTRACE_SEIZE, options); errno != 0 {
		return fmt.Errorf("ptrace: %w", errno)
	}
	return nil
}

// Interrupt says that processes are about to be terminated. No command that ends from now on has succeeded.
func (t *Trace) Interrupt() { t.interrupted.Store(true) }

// Follow serves an attached process until it ends. Then it kills whatever that has left running.
func (t *Trace) Follow(pid int) (status unix.WaitStatus, usage unix.Rusage) {
	t.threads[tracee(pid)] = &process{pid: pid, recorders: []*recorder{t.root}}
	for finished := false; ; {
		var s unix.WaitStatus
		var u unix.Rusage
		// These flags leave out the children that os/exec is waiting for.
		id, err := unix.Wait4(-1, &s, unix.WCLONE|unix.WNOTHREAD, &u)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return status, usage
		case !s.Stopped():
			if t.ended(tracee(id), s, u.Maxrss<<10); id == pid {
				status, usage, finished = s, u, true
				t.killAll()
			}
		case finished:
			_ = unix.Kill(id, unix.SIGKILL)
		default:
			t.stopped(tracee(id), s)
		}
	}
}

// Report returns what belongs to no command, once the last Follow has returned.
func (t *Trace) Report() *Report {
	f := t.files
	return &Report{Accesses: *f.finish(t.root), Sizes: f.settledFacts(f.sizes[0]), Refused: slices.Concat(f.refused, f.refusedDirs), Unseen: f.unseen}
}

func (t *Trace) killAll() {
	for id := range t.threads {
		_ = unix.Kill(int(id), unix.SIGKILL)
	}
	for id := range t.early {
		_ = unix.Kill(int(id), unix.SIGKILL)
	}
}

func (t *Trace) stopped(id tracee, status unix.WaitStatus) {
	p := t.threads[id]
	if p == nil {
		t.early[id] = true
		return
	}
	if p.moving == id {
		p.cwd, p.moving = "", 0
	}
	switch event := int(status >> 16); event {
	case 0:
		id.resume(status.StopSignal())
		return
	case unix.PTRACE_EVENT_STOP:
		if status.StopSignal() != unix.SIGTRAP { // job control: it stays stopped until SIGCONT
			_ = id.request(unix.PTRACE_LISTEN, 0)
			return
		}
	case unix.PTRACE_EVENT_SECCOMP:
		t.enterCall(id, p)
	case unix.PTRACE_EVENT_EXEC:
		if former, err := unix.PtraceGetEventMsg(int(id)); err == nil && tracee(former) != id {
			delete(t.threads, tracee(former))
		}
		t.executed(id, p)
	default:
		if child, err := unix.PtraceGetEventMsg(int(id)); err == nil {
			t.forked(p, tracee(child), event == unix.PTRACE_EVENT_CLONE && unix.Tgkill(p.pid, int(child), 0) == nil)
		}
	}
	id.resume(0)
}

func (t *Trace) forked(parent *process, id tracee, isThread bool) {
	child := parent
	if !isThread {
		child = &process{pid: int(id), recorders: parent.recorders, command: parent.command, given: parent.given, isChore: parent.isChore}
		if parent.moving == 0 {
			child.cwd = parent.cwd
		}
		if parent.startsCommands && child.command != nil && child.command.ended {
			child.command = nil
		}
		if child.command != nil {
			child.command.alive++
			if child.command.ended {
				t.strays++
			}
		}
		if parent.startsCommands {
			child.tool = parent
		} else if parent.traits.Launches {
			parent.children[child.pid] = newRecorder()
			child.recorders = append(slices.Clip(child.recorders), parent.children[child.pid])
		}
	}
	if t.threads[id] = child; t.early[id] {
		delete(t.early, id)
		id.resume(0)
	}
}

// begin asks about the command that a build tool's child is about to exec, and reports whether it is skipped.
func (t *Trace) begin(id tracee, p *process, argv, envp uint64) (skipped bool) {
	tool := p.tool
	args, argsErr := id.readStrings(argv)
	env, envErr := id.readStrings(envp)
	if p.tool = nil; len(args) == 0 || argsErr != nil || envErr != nil || tool.traits.Captures && id.fileAt(standardOutput) != tool.given[standardOutput] {
		return false
	}
	start := Start{Dir: p.workingDir(id), Args: args, Env: env}
	if p.isChore = tool.traits.IsChore != nil && tool.traits.IsChore(args); p.isChore {
		return false
	}
	start.ToolSince = t.toolSince()
	handler, skipped := t.files.Begin(start)
	// make starts the next line of a rule as soon as it has reaped the one before.
	tool.acknowledge(func(c *command) bool { return unix.Kill(c.pid, 0) != nil })
	if p.command != nil {
		p.command.alive--
	}
	p.command, p.given = &command{Command: handler, recorder: newRecorder(), pid: p.pid, tool: tool, alive: 1}, id.openFiles()
	p.recorders, p.settled = []*recorder{p.command.recorder}, nil
	p.command.Unrepeatable = t.strays > 0
	if skipped && exitInstead(int(id)) != nil {
		_ = unix.Kill(p.pid, unix.SIGKILL) // its outputs are in place already, so it must not run
	}
	return skipped
}

func (t *Trace) toolSince() *Accesses {
	since := &Accesses{Facts: t.root.Facts[t.factsTold:]}
	for _, path := range t.root.writes[t.writesTold:] {
		if t.files.Zone(path) == Owned && t.files.writers[path] == t.root {
			since.Outputs = append(since.Outputs, tree.Entry{Path: path, Kind: Unfinished})
		}
	}
	t.factsTold, t.writesTold = len(t.root.Facts), len(t.root.writes)
	return since
}

func (p *process) acknowledge(isReaped func(*command) bool) {
	p.unacknowledged = slices.DeleteFunc(p.unacknowledged, func(c *command) bool {
		if !isReaped(c) {
			return false
		}
		c.Acknowledged()
		return true
	})
}

// executed notes the new program of a process, and makes it wait for its command's slot.
func (t *Trace) executed(id tracee, p *process) {
	if p.given == nil { // the first process
		p.given = id.openFiles()
	}
	p.traits, p.children, p.settled = t.files.TraitsOf(p.program, id.commandLine()), nil, nil
	p.startsCommands = p.traits.Schedules && t.files.Begin != nil && id.openFiles().areAmong(p.given)
	if p.traits.Launches {
		p.children = map[int]*recorder{}
	}
	if p.traits.Delegates {
		t.files.lostSight(p.traits.Name + " has a server do its work")
	}
	if p.traits.Native {
		t.files.add(p.recorders, facts.Fact{Aspect: facts.Processor, State: t.files.Disk.State(facts.Processor, "")})
	}
	p.recorders[0].ran(p.traits)
	if p.startsCommands {
		p.recorders[0].Nested, p.recorders = true, []*recorder{t.root}
	}
	c := p.command
	if c == nil || c.ended {
		return
	}
	switch p.shareOut(p.startsCommands || p.traits.Launches); {
	case c.sharing > 0:
		c.giveBack(0)
	case c.release == nil && !p.traits.DefersSlot:
		c.release = waitForSlot(c, p.pid)
	}
}

func (p *process) shareOut(shares bool) {
	if shares && !p.sharesOut {
		p.command.sharing++
	} else if !shares && p.sharesOut {
		p.command.sharing--
	}
	p.sharesOut = shares
}

func (c *command) giveBack(peakMemory int64) {
	if c.release != nil {
		c.release(peakMemory)
		c.release = nil
	}
}

// waitForSlot holds a process by job control. Left in its ptrace stop it could be
// resumed only by the tracing thread, which nothing but another process can wake.
func waitForSlot(c *command, pid int) (release func(int64)) {
	var mu sync.Mutex
	var granted, stopped bool
	proceed := func() {
		mu.Lock()
		defer mu.Unlock()
		if stopped && !granted {
			_ = unix.Kill(pid, unix.SIGCONT)
		}
		granted = true
	}
	giveUp := c.TakeSlot(proceed)
	mu.Lock()
	defer mu.Unlock()
	if stopped = !granted; stopped {
		_ = unix.Kill(pid, unix.SIGSTOP)
	}
	return func(peakMemory int64) {
		giveUp(peakMemory)
		proceed()
	}
}

func (t *Trace) ended(id tracee, status unix.WaitStatus, peakMemory int64) {
	p := t.threads[id]
	delete(t.threads, id)
	if delete(t.early, id); p == nil || p.pid != int(id) {
		return
	}
	if status.Exited() && !t.interrupted.Load() {
		p.acknowledge(func(*command) bool { return true })
	}
	if status.Signal() == unix.SIGKILL { // its parent may take what it left for complete
		for _, r := range p.recorders {
			r.Unrepeatable, r.Killed = true, true
		}
	}
	c := p.command
	if c == nil {
		return
	}
	if p.shareOut(false); c.ended {
		t.strays--
	}
	if c.alive--; c.pid != p.pid {
		return
	}
	c.giveBack(peakMemory)
	t.strays += c.alive
	c.ended, c.LeftRunning, c.Unrepeatable = true, c.alive > 0, c.Unrepeatable || t.strays > 0
	c.Ended(t.files.finish(c.recorder), status == 0 && !t.interrupted.Load())
	c.tool.unacknowledged = append(c.tool.unacknowledged, c)
	for _, other := range t.threads { // what it left running works for the step as a whole
		if other.command == c {
			other.recorders, other.settled = []*recorder{t.root}, nil
		}
	}
}

func (p *process) workingDir(id tracee) string {
	if p.cwd == "" || p.moving != 0 {
		p.cwd = target(id.proc("cwd"))
	}
	return p.cwd
}
