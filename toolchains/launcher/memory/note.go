package memory

import (
	"os"

	"rockbuild/internal/facts"
	"rockbuild/internal/record"
)

// With noteVariable set, the launcher only runs its command, and then writes a note of what that relied on.
// The value is the note's path, or "-" for a last line of standard error that starts with noteMark.
const (
	NoteVariable               = "ROCKBUILD_NOTE"
	NoteMark                   = "\x1erockbuild note "
	NoteFormat   record.Format = "rockbuild note 1"
)

// ReadNote returns the facts about the host that a command run under ROCKBUILD_NOTE relied on.
func ReadNote(path string) (facts.List, bool) {
	data, _ := os.ReadFile(path)
	return OpenNote(data)
}

// OpenNote reads a note.
func OpenNote(data []byte) (facts.List, bool) {
	payload, ok := NoteFormat.Open(data)
	return facts.List(payload), ok
}
