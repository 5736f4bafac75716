package worktree

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/record"
	"rockbuild/internal/tree"
)

// A Phase is how far the steps have come in a tree.
type Phase int

// The phases.
const (
	Copied Phase = iota
	Configured
	PartlyBuilt // it has its Targets
	Built
)

// A header is what a journal says of the tree as a whole.
type header struct {
	Root  Root // build trees hold absolute paths, so a moved one is useless
	Phase Phase
	// Key is that of the node's inputs, and Setup and Environment identify how configure and the build tool were run.
	Key, Setup, Environment digest.Digest
	Targets                 []string
	// Reconfigured is set until the build tool has said which commands the new tree has.
	Reconfigured bool
	// SawSourceSizes is set once a configure has depended on the size of a source file that it did not read.
	SawSourceSizes bool
	// AfterTests identifies the Key and the files with which tests last left the tree.
	AfterTests digest.Digest
	// Complete is set if the build tool has succeeded since the tree last held only what configure made.
	Complete bool
	// Suspect is set if the next build must begin with only that.
	Suspect bool
	// Unobserved is the attempt that a tree belongs to, if work in it was not observed.
	Unobserved     string
	SystemPackages []string
}

// A history is all that is known of a tree.
type history struct {
	header
	// given is what rockbuild put there, and base what configure made of that.
	given, base tree.Manifest
	// generated is what configure wrote, as it would be in any build directory.
	generated tree.Manifest
	// tool is the build tools themselves, over all their runs since the tree last held only base.
	configure, tool *Command
	commands        []*Command
	// retired are commands of earlier states, oldest first. Their outputs are on the shelf, in case the source goes back.
	retired []*Command
	table   facts.Table
}

const journalFormat record.Format = "rockbuild work tree 2"

// The kinds of entry in a journal. A later one replaces an earlier of the same number.
const (
	headerEntry byte = iota
	filesEntry
	commandEntry
	statusEntry
	toolEntry // adds to the tool's accesses
)

// The numbers of the two commands that no build tool starts, and of all retired ones.
const configureNumber, toolNumber, retiredNumber = -1, -2, -3

// A journal holds a history. It is written anew before each step, and grows as commands end, so that a kill loses little.
type journal struct {
	path    string
	file    io.Writer
	numbers map[*facts.Fact]int // of the facts that are in the file
	err     error               // the first; nothing is added after it
}

func (j *journal) add(kind byte, fields func(*record.Codec)) {
	if j.err == nil {
		_, j.err = j.file.Write(journalFormat.Seal(append([]byte{kind}, record.Encode(fields)...)))
	}
}

func (j *journal) addHeader(h header) {
	data, _ := json.Marshal(h)
	j.add(headerEntry, func(codec *record.Codec) { codec.Fixed(data) })
}

func (j *journal) addStatus(c *Command) { j.add(statusEntry, c.statusFields) }

func (j *journal) addCommand(kind byte, c *Command) {
	stored := storedCommand{Command: c, firstNew: len(j.numbers), facts: make([]int, len(c.Facts))}
	for i, fact := range c.Facts {
		number, known := j.numbers[fact]
		if !known {
			number, stored.newFacts = len(j.numbers), append(stored.newFacts, *fact)
			j.numbers[fact] = number
		}
		stored.facts[i] = number
	}
	j.add(kind, stored.fields)
}

// rewrite replaces the file by one that holds just h, and leaves it open for more.
func (j *journal) rewrite(h *history) error {
	j.close()
	j.numbers = map[*facts.Fact]int{}
	err := fsx.Write(j.path, func(w io.Writer) error {
		j.file, j.err = w, nil
		j.addHeader(h.header)
		given, base, generated := string(h.given.Encode()), string(h.base.Encode()), string(h.generated.Encode())
		j.add(filesEntry, func(codec *record.Codec) { textFields(codec, &given, &base, &generated) })
		h.configure.number, h.tool.number = configureNumber, toolNumber
		for i, c := range h.commands {
			c.number = i
		}
		for _, c := range h.retired {
			c.number = retiredNumber
		}
		for _, c := range slices.Concat([]*Command{h.configure, h.tool}, h.commands, h.retired) {
			j.addCommand(commandEntry, c)
		}
		return j.err
	})
	if j.err = err; err == nil {
		j.file, j.err = os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND, 0)
	}
	return j.err
}

func (j *journal) close() {
	if file, ok := j.file.(*os.File); ok {
		_ = file.Close()
	}
	j.file, j.err = nil, os.ErrClosed
}

func textFields(codec *record.Codec, texts ...*string) {
	for _, text := range texts {
		record.Text(codec, text)
	}
}

func (c *Command) statusFields(codec *record.Codec) {
	record.Number(codec, &c.number)
	record.Number(codec, &c.Order)
	record.Number(codec, &c.Status)
}

// A storedCommand names its facts by number. Each fact is spelt out by the first command that has it.
type storedCommand struct {
	*Command
	firstNew int
	newFacts []facts.Fact
	facts    []int
}

func (s *storedCommand) fields(codec *record.Codec) {
	s.statusFields(codec)
	codec.Fixed(s.ID[:])
	codec.Fixed(s.Line[:])
	codec.Flags(&s.Inherited, &s.Compiles, &s.Unrepeatable, &s.Nested, &s.LeftRunning)
	record.Text(codec, &s.Program)
	record.List(codec, &s.Elsewhere, record.Text)
	record.List(codec, &s.HeaderDirs, record.Text)
	record.List(codec, &s.Outputs, func(codec *record.Codec, e *tree.Entry) {
		textFields(codec, &e.Path, &e.Target)
		record.Number(codec, &e.Kind)
		record.Number(codec, &e.Size)
		codec.Fixed(e.Digest[:])
	})
	record.Number(codec, &s.firstNew)
	record.List(codec, &s.newFacts, func(codec *record.Codec, f *facts.Fact) {
		record.Number(codec, &f.Aspect)
		textFields(codec, &f.Path, &f.State)
	})
	record.List(codec, &s.facts, record.Number)
}

func newHistory(root Root) *history {
	return &history{header: header{Root: root}, configure: &Command{}, tool: &Command{}, table: facts.Table{}}
}

var errDamaged = errors.New("damaged")

// readHistory gives an empty history if the journal is missing, damaged or of another place.
func readHistory(root Root, path string) *history {
	data, _ := os.ReadFile(path)
	reader := journalReader{history: newHistory("")}
	for entry := range journalFormat.All(data) {
		if len(entry) == 0 || reader.take(entry[0], entry[1:]) != nil {
			return newHistory(root)
		}
	}
	if reader.Root != root || reader.given == nil {
		return newHistory(root)
	}
	return reader.history
}

type journalReader struct {
	*history
	facts []*facts.Fact
}

func (r *journalReader) take(kind byte, data []byte) error {
	switch kind {
	case headerEntry:
		r.header = header{}
		return json.Unmarshal(data, &r.header)
	case filesEntry:
		var given, base, generated string
		var givenErr, baseErr, generatedErr error
		record.Decode(data, func(codec *record.Codec) { textFields(codec, &given, &base, &generated) })
		r.given, givenErr = tree.Decode([]byte(given))
		r.base, baseErr = tree.Decode([]byte(base))
		r.generated, generatedErr = tree.Decode([]byte(generated))
		return errors.Join(givenErr, baseErr, generatedErr)
	case statusEntry:
		var c Command
		if !record.Decode(data, c.statusFields) || c.number < 0 || c.number >= len(r.commands) {
			return errDamaged
		}
		r.commands[c.number].Order, r.commands[c.number].Status = c.Order, c.Status
		if c.Status == Live {
			r.takeFromTool(r.commands[c.number])
		}
		return nil
	}
	c, err := r.decodeCommand(data)
	switch {
	case err != nil:
	case kind == toolEntry:
		r.addToTool(c)
	case c.number == configureNumber:
		r.configure = c
	case c.number == toolNumber:
		r.tool = c
	case c.number == retiredNumber:
		r.retired = append(r.retired, c)
	case c.number == len(r.commands):
		r.commands = append(r.commands, c)
	case c.number >= 0 && c.number < len(r.commands):
		r.commands[c.number] = c
		r.takeFromTool(c)
	default:
		err = errDamaged
	}
	return err
}

func (r *journalReader) decodeCommand(data []byte) (*Command, error) {
	stored := storedCommand{Command: &Command{}}
	if !record.Decode(data, stored.fields) || stored.firstNew != len(r.facts) {
		return nil, errDamaged
	}
	for _, fact := range stored.newFacts {
		r.facts = append(r.facts, r.table.Intern(fact))
	}
	stored.Facts = make([]*facts.Fact, len(stored.facts))
	for i, number := range stored.facts {
		if number < 0 || number >= len(r.facts) {
			return nil, errDamaged
		}
		stored.Facts[i] = r.facts[number]
	}
	return stored.Command, nil
}

// addToTool notes more of what the build tools have done. Later outputs replace earlier ones.
func (h *history) addToTool(more *Command) {
	h.tool.Facts = append(h.tool.Facts, more.Facts...)
	for _, output := range more.Outputs {
		if i, found := tree.Manifest(h.tool.Outputs).Index(output.Path); found {
			h.tool.Outputs[i] = output
		} else {
			h.tool.Outputs = slices.Insert(h.tool.Outputs, i, output)
		}
	}
}

// takeFromTool notes that a command has had the last word on its outputs.
func (h *history) takeFromTool(c *Command) {
	for _, output := range c.Outputs {
		if i, found := tree.Manifest(h.tool.Outputs).Index(output.Path); found {
			h.tool.Outputs = slices.Delete(h.tool.Outputs, i, i+1)
		}
	}
}
