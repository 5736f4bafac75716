package observe

import (
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"rockbuild/internal/facts"
	"rockbuild/internal/tree"
)

// A stop is a thread at the start of a system call. The call's result is never
// seen, which halves the stops: the tracer looks at the path itself.
type stop struct {
	*files
	thread  tracee
	process *process
	info    callInfo
}

func (t *Trace) enterCall(id tracee, p *process) {
	s := stop{files: t.files, thread: id, process: p}
	if !s.check(id.callInfo(&s.info)) {
		return
	}
	c := callTables()[s.info.arch][uint32(s.info.number)]
	if c.op == opExec && p.tool != nil && s.info.arch == nativeArch && t.begin(id, p, s.argument(c.path+1), s.argument(c.path+2)) {
		return
	}
	if c.op == opNewRoot {
		s.lostSight("a process changed its root folder")
		return
	}
	if p.isChore && t.files.ChoresReadIdly && (c.op == opStat || c.op == opProbe || c.op == opList || c.op == opOpen && s.argument(c.path+1)&writingFlags == 0) {
		return
	}
	follow := !c.noFollow && (c.flags == 0 || s.argument(c.flags)&unix.AT_SYMLINK_NOFOLLOW == 0)
	if c.op == opOpen {
		follow = s.argument(c.path+1)&(unix.O_NOFOLLOW|unix.O_EXCL) == 0
	}
	if c.op == opChdir {
		defer func() { p.moving = id }()
	}
	asked, named := s.name(c.dir, c.path)
	use := use{asked, follow, c.op, 0}
	if c.op == opOpen {
		use.flags = s.argument(c.path + 1)
	}
	if p.linksMoved != s.linksMoved {
		p.linksMoved, p.settled = s.linksMoved, nil
	}
	isOwnDescriptor := !follow && strings.HasPrefix(asked.name, "/proc/self/fd/") && strings.Count(asked.name, "/") == 4
	if named && (p.settled[use] || c.op == opProbe && isOwnDescriptor) {
		return
	}
	found, ok := file{}, false
	if named {
		found, ok = s.resolve(p, asked.start, asked.name, follow)
	}
	if !ok && c.op == opLink { // of a file that had no name
		s.writeSecond(c)
	} else if ok {
		s.record(c, found)
		s.noteSettled(use, found)
	}
}

// A pathName is a name as a process gave it, and the folder that it starts from.
type pathName struct{ start, name string }

// A use is all that decides what a call adds to the records.
type use struct {
	pathName
	follow bool
	op     operation
	flags  uint64
}

// noteSettled spares a look at the path when the process repeats a call that could tell nothing new. CMake does so many times over.
func (s *stop) noteSettled(u use, found file) {
	onlyReads := u.op == opStat || u.op == opProbe || u.op == opList || u.op == opOpen && u.flags&writingFlags == 0 && found.Kind != 0
	isIdle := (u.op == opModify || u.op == opOpen) && s.Zone(found.Path) == Ignored
	if (onlyReads || isIdle) && !strings.HasPrefix(u.name, "/proc/") && !strings.HasPrefix(u.name, "/dev/") {
		if s.process.settled == nil {
			s.process.settled = map[use]bool{}
		}
		s.process.settled[u] = true
	}
}

const writingFlags = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC

// check reports whether a look into the process worked. One that is gone, or that gave a bad address, does nothing.
func (s *stop) check(err error) bool {
	if err != nil && !errors.Is(err, unix.ESRCH) && !errors.Is(err, unix.EFAULT) {
		s.lostSight("a process cannot be inspected: " + err.Error())
	}
	return err == nil
}

func (s *stop) argument(n int) uint64 { return s.info.args[n-1] }

// name reads the arguments dir and path. Without a path, the descriptor's own file is meant.
func (s *stop) name(dir, path int) (asked pathName, ok bool) {
	if path > 0 && s.argument(path) != 0 {
		var err error
		if asked.name, err = s.thread.readString(s.argument(path)); !s.check(err) {
			return asked, false
		}
	}
	switch {
	case strings.HasPrefix(asked.name, "/"):
		asked.start = "/"
	case dir == 0 || int32(s.argument(dir)) == unix.AT_FDCWD:
		if asked.name != "" {
			asked.start = s.process.workingDir(s.thread)
		}
	case asked.name == facts.QuestionPath:
		s.answer(s.thread.descriptor(int(int32(s.argument(dir)))))
	default:
		asked.start = target(s.thread.descriptor(int(int32(s.argument(dir)))))
	}
	return asked, asked.start != ""
}

// second looks up the new name in a call to link or rename.
func (s *stop) second(c call) (file, bool) {
	asked, ok := s.name(c.dir2, c.path2)
	if !ok {
		return file{}, false
	}
	return s.resolve(s.process, asked.start, asked.name, false)
}

func (s *stop) record(c call, found file) {
	p := s.process
	switch c.op {
	case opOpen:
		s.open(found, s.argument(c.path+1))
	case opCreate:
		s.writeContent(p.recorders, found, overwrite)
	case opStat:
		switch {
		case p.traits.Schedules || p.traits.Launches:
			s.note(p.recorders, facts.Presence, found)
		case p.traits.MayIgnoreSizes:
			s.note(p.recorders, facts.Presence, found)
			if _, isWritten := s.writers[found.Path]; !isWritten && found.Kind.HasContent() {
				s.note(s.sizes, facts.Size, found)
			}
		case strings.HasSuffix(found.Path, ".py"): // its time decides whether Python takes the .pyc for it
			s.note(p.recorders, facts.Content, found)
		default:
			s.note(p.recorders, facts.Size, found)
		}
	case opProbe, opChdir:
		s.note(p.recorders, facts.Presence, found)
	case opList:
		if slices.Contains(p.traits.SeeksSDKsIn, found.Path) {
			s.note(p.recorders, facts.SDKNames, found)
		} else if !p.traits.ListsIdly {
			s.note(p.recorders, facts.Names, found)
		}
	case opExec:
		p.program = found.Path
		s.noteProgram(found)
	case opModify:
		s.writeContent(p.recorders, found, update)
	case opMakeDir:
		s.write(p.recorders, found, makeDir)
	case opMakeNode:
		s.write(p.recorders, found, makeNode)
	case opRemove:
		s.write(p.recorders, found, unlink)
	case opLink:
		s.note(p.recorders, facts.Content, found)
		if to := s.writeSecond(c); found.Kind.HasContent() {
			s.linked[found.Stamp.Inode] = append(s.linked[found.Stamp.Inode], found.Path, to.Path)
		}
	case opRename:
		if to, ok := s.second(c); ok {
			s.rename(p.recorders, found, to)
		}
	}
}

func (s *stop) writeSecond(c call) file {
	to, ok := s.second(c)
	if ok {
		s.write(s.process.recorders, to, makeNode)
	}
	return to
}

func (s *stop) open(found file, flags uint64) {
	recorders := s.process.recorders
	switch writes := flags&writingFlags != 0; {
	case flags&(unix.O_PATH|unix.O_DIRECTORY) != 0, writes && flags&unix.O_CREAT == 0 && found.Kind == 0:
		s.note(recorders, facts.Presence, found)
	case writes && flags&unix.O_EXCL != 0:
		s.write(recorders, found, makeNode)
	case writes && flags&unix.O_TRUNC != 0:
		s.writeContent(recorders, found, overwrite)
	case writes && flags&unix.O_RDWR != 0:
		s.note(recorders, facts.Content, found)
		fallthrough
	case writes:
		s.writeContent(recorders, found, update)
	case s.process.traits.Links && found.Kind.HasContent() && tree.IsSharedLibrary(found.Path) && s.Disk.IsBuilt(found.Path) &&
		!s.thread.isInLoader(s.info.instruction):
		s.note(recorders, facts.Interface, found)
	default:
		s.note(recorders, facts.Content, found)
	}
}

// noteProgram also notes the interpreters of a program, which the kernel opens with no call of the process's.
func (s *stop) noteProgram(program file) {
	const mostInterpreters = 6
	for range mostInterpreters {
		s.note(s.process.recorders, facts.Content, program)
		interpreter := s.interpreterOf(program)
		if interpreter == "" {
			return
		}
		program, _ = s.resolve(s.process, s.process.workingDir(s.thread), interpreter, true)
	}
}

// answer serves a launcher's question. See facts.QuestionPath.
func (s *stop) answer(path string) {
	channel, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer channel.Close()
	question, err := io.ReadAll(channel)
	if err != nil || len(question) == 0 {
		return
	}
	answer := []byte{facts.No}
	switch subject := string(question[1:]); question[0] {
	case facts.AskSeen:
		pid, _ := strconv.Atoi(subject)
		if child := s.process.children[pid]; child != nil && s.unseen == "" && !child.Unrepeatable {
			answer = append([]byte{facts.Yes}, s.listOf(child)...)
		}
	case facts.AskAdopt:
		if s.adopt(s.process.recorders, facts.List(subject)) {
			answer[0] = facts.Yes
		}
	}
	if _, err := channel.WriteAt(answer, 0); err != nil {
		answer = nil
	}
	_ = channel.Truncate(int64(len(answer)))
}
