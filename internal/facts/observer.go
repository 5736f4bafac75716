package facts

import (
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// A process that is being observed can put a question to its observer. It writes
// the question to a file in memory, and calls faccessat with that file's descriptor and
// QuestionPath. The observer sees that call, and puts its answer in the place of the question.
const QuestionPath = "rockbuild:question"

// The first byte of a question or an answer.
const (
	AskSeen  = 's' // then a process ID
	AskAdopt = 'a' // then a List
	Yes      = 'y' // then a List, in answer to AskSeen
	No       = 'n'
)

// SeenOf returns what a child of this process, which has ended, and all below it relied on.
// It reports false if nobody has observed that in full.
func SeenOf(pid int) (List, bool) {
	answer, ok := ask(AskSeen, strconv.Itoa(pid))
	return List(answer), ok
}

// Adopt reports whether all facts of a list hold. If so, they count as this process's own from now on.
func Adopt(list List) bool {
	_, ok := ask(AskAdopt, string(list))
	return ok
}

func ask(question byte, subject string) (string, bool) {
	fd, err := unix.MemfdCreate("question", unix.MFD_CLOEXEC)
	if err != nil {
		return "", false
	}
	file := os.NewFile(uintptr(fd), "question")
	defer file.Close()
	if _, err := file.WriteAt(append([]byte{question}, subject...), 0); err != nil {
		return "", false
	}
	_ = unix.Faccessat(fd, QuestionPath, unix.F_OK, 0)
	answer, err := io.ReadAll(file)
	if err != nil || len(answer) == 0 || answer[0] != Yes {
		return "", false
	}
	return string(answer[1:]), true
}
