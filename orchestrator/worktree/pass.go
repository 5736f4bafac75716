package worktree

import (
	"errors"
	"os"
	"path"
	"slices"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/observe"
)

// A Pass is one run of the build tool.
//
// Where commands have kept their outputs, the build tool decides by times what to start, and may be wrong.
// So a pass checks that it ends as a build from an empty tree would. If it may not, the tree is
// suspect, and one more pass begins from what configure made. That costs only skipped commands.
type Pass struct {
	tree *Tree
	goal Goal
	// Reused counts the commands that were skipped.
	Reused int

	earlier map[digest.Digest][]*Command // that the build tool has not started yet
	retired map[digest.Digest][]*Command
	started map[*Command]bool
	next    int // Order
	failed  []*Command
	// outside is the World beyond the tree. If that changes during the pass, the result will not hold anyway.
	outside facts.World

	// kept has the command that left each file in the tree before this pass, by absolute path. It is empty after a reset.
	kept map[string]*Command
	// rewritten has what such a file was before, if another command had made it.
	rewritten map[string]tree.Entry
	// watched are the paths that those commands used, and toolRead those that the build tools read.
	watched, toolRead map[string]bool
	inPlace           bool
	reliesOnTool      bool
}

func newPass(t *Tree, goal Goal) *Pass {
	p := &Pass{
		tree: t, goal: goal, earlier: map[digest.Digest][]*Command{}, started: map[*Command]bool{}, reliesOnTool: t.reliesOnTool(),
		kept: map[string]*Command{}, rewritten: map[string]tree.Entry{},
		watched: map[string]bool{}, toolRead: map[string]bool{}, retired: map[digest.Digest][]*Command{},
	}
	for _, c := range t.retired {
		p.retired[c.ID] = append(p.retired[c.ID], c)
	}
	if p.outside = t.spec.Disk; len(t.Elsewhere()) == 0 {
		p.outside = &facts.Snapshot{Of: t.spec.Disk}
	}
	for _, c := range t.commands {
		if p.earlier[c.ID] = append(p.earlier[c.ID], c); c.Status != Spare {
			p.next, p.inPlace = max(p.next, c.Order+1), true
		}
	}
	_, _, live := t.Commands()
	seen := map[*facts.Fact]bool{}
	for _, c := range live {
		for _, output := range c.Outputs {
			if output.Kind != tree.Dir && output.Kind != 0 {
				file := t.Root.Path(output.Path)
				if earlier := p.kept[file]; earlier != nil {
					p.rewritten[file], _ = tree.Manifest(earlier.Outputs).Find(output.Path)
				}
				p.kept[file] = c
			}
		}
		for _, fact := range c.Facts {
			if !seen[fact] {
				seen[fact], p.watched[fact.Path] = true, true
			}
		}
	}
	for _, fact := range t.tool.Facts {
		p.toolRead[fact.Path] = p.toolRead[fact.Path] || fact.Aspect == facts.Content && p.reliesOnTool
	}
	return p
}

// A Running is a command that has been started.
type Running struct {
	pass     *Pass
	record   *Command
	previous *Command // the same command in the tree as it was; may be nil
	// before are its outputs when it last ran to its end.
	before tree.Manifest
}

// Begin is told of a command that the build tool starts, and reports whether that is to be skipped. Its outputs are then in place.
func (p *Pass) Begin(id digest.Digest, start observe.Start) (_ *Running, skip bool) {
	t := p.tree
	p.addToTool(t.recordOf(start.ToolSince))
	r := &Running{pass: p, record: &Command{ID: id, Line: digest.OfStrings(start.Args[len(start.Args)-1]), Order: p.next, Status: Due}}
	candidates := p.earlier[id]
	if i := slices.IndexFunc(candidates, func(c *Command) bool { return c.Status != Spare }); i >= 0 {
		r.previous, r.record.Order = candidates[i], candidates[i].Order
		for _, c := range candidates[:i+1] {
			if !c.Unrepeatable || c.Status == Live {
				r.before = c.Outputs
			}
		}
	} else {
		p.next++
	}
	// Until it has ended, a kill must leave it due.
	r.record.Unrepeatable, r.record.number, t.commands = true, len(t.commands), append(t.commands, r.record)
	t.journal.addCommand(commandEntry, r.record)
	if r.previous != nil {
		p.withdraw(r.previous)
	}
	for _, c := range slices.Backward(slices.Concat(p.retired[id], candidates)) {
		if p.canRepeat(c) && p.restore(c) == nil {
			p.earlier[id] = slices.DeleteFunc(candidates, func(other *Command) bool { return other == c })
			r.record.Inherited = c.Inherited
			r.finish(c.Accesses)
			c.Unrepeatable = true // the new record takes its place
			p.Reused++
			return r, true
		}
	}
	return r, false
}

// addToTool records what the build tools have done, before a command acts on it.
func (p *Pass) addToTool(more *Command) {
	if len(more.Facts)+len(more.Outputs) > 0 {
		p.tree.addToTool(more)
		p.tree.journal.addCommand(toolEntry, more)
	}
}

// withdraw takes away a command's outputs, so that it starts as it would in an empty tree.
func (p *Pass) withdraw(c *Command) {
	t := p.tree
	for _, output := range c.Outputs {
		file := t.Root.Path(output.Path)
		if _, inBase := t.base.Find(output.Path); output.Kind == tree.Dir || inBase || t.files[output.Path] != output || p.kept[file] != c {
			continue
		}
		// It may have changed an earlier command's file, as objcopy does with its input.
		switch earlier, isRewritten := p.rewritten[file]; {
		case isRewritten && earlier == output:
		case isRewritten && t.shelf.isIntact(earlier):
			if t.clear(output.Path); t.shelf.take(earlier) == nil {
				t.files[output.Path] = earlier
			}
		default:
			t.clear(output.Path)
		}
	}
	c.Status, p.started[c] = Spare, true
	t.journal.addStatus(c)
}

// clear removes a file from the tree, and shelves it if it is a finished one.
func (t *Tree) clear(name string) {
	if entry := t.files[name]; entry.Kind.HasContent() {
		t.shelf.put(entry)
	}
	delete(t.files, name)
	_ = os.Remove(t.Root.Path(name))
}

// canRepeat applies the rule for reuse to a command, in the tree as it is at this moment.
func (p *Pass) canRepeat(c *Command) bool {
	t := p.tree
	return !c.Unrepeatable && !c.Nested &&
		!slices.ContainsFunc(c.Facts, func(fact *facts.Fact) bool {
			if _, inTree := t.Root.Name(fact.Path); inTree {
				return !fact.HoldsIn(t.spec.Disk)
			}
			return !fact.HoldsIn(p.outside)
		}) &&
		!slices.ContainsFunc(c.Outputs, func(output tree.Entry) bool {
			return output.Kind.HasContent() && t.files[output.Path] != output && !t.shelf.isIntact(output)
		})
}

// restore has the effect that a command had.
func (p *Pass) restore(c *Command) (err error) {
	t, now := p.tree, time.Now()
	for _, output := range slices.Backward(c.Outputs) {
		if output.Kind != tree.Dir && (output.Kind == 0 || t.files[output.Path] != output) {
			t.clear(output.Path)
		}
	}
	for _, output := range c.Outputs {
		switch file := t.Root.Path(output.Path); {
		case output.Kind == tree.Dir:
			err = errors.Join(err, os.MkdirAll(file, 0o777))
		case output.Kind == tree.Symlink:
			err = errors.Join(err, fsx.Symlink(output.Target, file))
		case output.Kind.HasContent():
			if t.files[output.Path] == output {
				t.shelf.keep(output, false) // with its time, which may be configure's
			} else {
				err = errors.Join(err, t.shelf.take(output))
			}
			err = errors.Join(err, os.Chtimes(file, now, now))
		}
	}
	return err
}

// Ended records a command that has run. It does nothing for one that was skipped.
func (r *Running) Ended(seen *observe.Accesses, succeeded bool) {
	if r.pass.started[r.record] {
		return
	}
	accesses := r.pass.tree.recordOf(seen).Accesses
	accesses.Unrepeatable = accesses.Unrepeatable || !succeeded
	if !succeeded {
		r.pass.failed = append(r.pass.failed, r.record)
	}
	r.finish(accesses)
}

// finish leaves a command due where make may yet be cut short before the next line of its rule.
func (r *Running) finish(accesses observe.Accesses) {
	p, t, c := r.pass, r.pass.tree, r.record
	if c.Accesses, p.started[c] = accesses, true; !c.Unrepeatable && !t.spec.UsesMake && !p.reliesOnTool {
		c.Status = Live
	}
	p.reliesOnTool = p.reliesOnTool || c.Nested
	t.files.apply(c.Outputs)
	t.takeFromTool(c)
	if p.inPlace && !slices.Contains(p.failed, c) {
		p.checkAgainstKept(c, r.previous, r.before)
	}
	t.journal.addCommand(commandEntry, c)
}

// Acknowledged says that make has gone on from the command.
func (r *Running) Acknowledged() {
	if c := r.record; c.Status == Due && !slices.Contains(r.pass.failed, c) && !c.Killed {
		c.Status = Live
		r.pass.tree.journal.addStatus(c)
	}
}

// checkAgainstKept looks for the ways in which a command and the outputs that stayed in the tree could have misled each other.
func (p *Pass) checkAgainstKept(c, previous *Command, before tree.Manifest) {
	t := p.tree
	moved, isWatched := upheavalOf(t.Root, before, c.Outputs), false
	// Given the same Makefiles, a finished tree that asks for other files has been judged by what was left in it.
	suspect := p.sawLaterOutput(c, previous) || p.reliesOnTool && t.Complete && len(moved.folders) > 0
	for file := range moved.files {
		isWatched, suspect = isWatched || p.watched[file] || p.watched[path.Dir(file)], suspect || p.toolRead[file]
	}
	if suspect && !t.Suspect {
		t.Suspect = true
		t.journal.addHeader(t.header)
	}
	if isWatched {
		waiting := slices.DeleteFunc(slices.Clone(t.commands), func(other *Command) bool { return p.started[other] })
		for _, misled := range Invalidate(t.Root, waiting, moved.touches) {
			misled.Status = Due
			t.journal.addStatus(misled)
		}
	}
}

// sawLaterOutput reports whether a command found a file that a clean build would only have made after it.
func (p *Pass) sawLaterOutput(c, previous *Command) bool {
	isLater := func(writer *Command) bool { return writer != nil && !p.started[writer] && writer.Order > c.Order }
	return slices.ContainsFunc(c.Facts, func(fact *facts.Fact) bool {
		if _, inTree := p.tree.Root.Name(fact.Path); !inTree || fact.Aspect != facts.Names {
			writer := p.kept[fact.Path]
			return fact.State != facts.Absent && (isLater(writer) || writer != nil && writer == previous && !slices.Contains(previous.Facts, fact))
		}
		for file, writer := range p.kept {
			if path.Dir(file) == fact.Path && isLater(writer) {
				return true
			}
		}
		return false
	})
}

// Finish records how the build tool ended, and reports whether it must run once more before that can be believed.
func (p *Pass) Finish(tool *observe.Accesses, succeeded, interrupted bool) (again bool, _ error) {
	t := p.tree
	t.tool.Outputs = slices.DeleteFunc(t.tool.Outputs, func(output tree.Entry) bool { return output.Kind == observe.Unfinished })
	record := t.recordOf(tool)
	t.addToTool(record)
	t.files.apply(record.Outputs)
	switch {
	case succeeded:
		for c := range p.started {
			if c.Status == Due {
				c.Status = Live
			}
		}
		t.Suspect = p.inPlace && (t.Suspect || t.hasDue() || !p.endsAsLayered())
		again = t.Suspect
	case p.inPlace && !interrupted:
		again = t.Suspect || p.failedForWhatIsDue()
		t.Suspect = again
	}
	if succeeded && !again {
		if t.Complete, t.Phase = true, PartlyBuilt; len(p.goal.Targets) == 0 {
			t.Phase = Built
		}
		tidy(t)
	}
	return again, t.journal.rewrite(t.history)
}

// endsAsLayered reports whether, of several commands that write one file, the same was last as in a clean build.
func (p *Pass) endsAsLayered() bool {
	want := p.tree.layered()
	for c := range p.started {
		for _, output := range c.Outputs {
			if c.Status == Live && output.Kind != tree.Dir && want[output.Path] != p.tree.files[output.Path] {
				return false
			}
		}
	}
	return true
}

// failedForWhatIsDue reports whether a failure may come from an output that was taken away, and that the build tool did not know to make first.
func (p *Pass) failedForWhatIsDue() bool {
	missing := map[string]bool{}
	for _, c := range p.tree.commands {
		if c.Status == Due && !p.started[c] {
			for _, output := range c.Outputs {
				missing[p.tree.Root.Path(output.Path)] = true
			}
		}
	}
	return len(p.failed) == 0 && len(missing) > 0 || slices.ContainsFunc(p.failed, func(c *Command) bool {
		return slices.ContainsFunc(c.Facts, func(fact *facts.Fact) bool {
			_, hasTwoWriters := p.rewritten[fact.Path]
			return fact.State == facts.Absent && (missing[fact.Path] || hasTwoWriters)
		})
	})
}
