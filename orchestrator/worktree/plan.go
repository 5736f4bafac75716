package worktree

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/internal/tree"
)

// A Goal is what the build tool is about to be asked for.
type Goal struct {
	// Targets are empty for all that the node installs.
	Targets []string
	// Environment identifies the build tool's, and all else that commands take in unseen.
	Environment digest.Digest
	// Lines asks Ninja for the command lines that the goal needs.
	Lines func() ([]string, error)
	// RuleOutputs are files that make has a rule for. A copy that came with the source must not pass for up to date.
	RuleOutputs []string
	// KeepExtras leaves a finished tree as its tests left it, unless the source, a dependency or a person has changed anything since.
	KeepExtras bool
}

// Plan takes from a configured tree all that a clean build of the goal would not have, and
// returns the pass for which the build tool must run. That is nil if the tree is built.
func (t *Tree) Plan(goal Goal) (*Pass, error) {
	if t.isPlanned = true; t.spec.Blind {
		if t.Phase == Built && len(goal.Targets) == 0 {
			return nil, nil
		}
		t.configure.Inherited = t.configure.Inherited || len(goal.Targets) > 0 // an install rule may pick up what they leave
		t.outdate(goal.RuleOutputs, nil)
		return &Pass{tree: t, goal: goal}, nil
	}
	t.Suspect = t.Suspect || t.Environment != goal.Environment
	if goal.KeepExtras && t.Phase == Built && t.isCurrent() && t.AfterTests == t.identify(t.files.manifest()) {
		return nil, t.journal.rewrite(t.history)
	}
	isNew := func(target string) bool { return !slices.Contains(t.Targets, target) }
	hasTargets := t.Phase == PartlyBuilt && len(goal.Targets) > 0 && !slices.ContainsFunc(goal.Targets, isNew) && !t.hasDue()
	if t.Reconfigured || !hasTargets && (len(goal.Targets) > 0 || len(t.Targets) > 0) {
		t.keepListed(goal)
	}
	want := t.wanted()
	if t.Suspect {
		t.reset()
		want = t.base
	}
	isBuilt := !t.hasDue() && (t.Phase == Built && len(goal.Targets) == 0 || t.Phase == PartlyBuilt && hasTargets)
	if t.Environment, t.Reconfigured = goal.Environment, false; !isBuilt {
		t.Phase, t.Targets = Configured, goal.Targets
	}
	if err := t.become(want); err != nil || isBuilt {
		return nil, err
	}
	pass := newPass(t, goal)
	t.outdate(goal.RuleOutputs, pass.kept)
	return pass, nil
}

// outdate makes those of some files that came with the source older than all others, unless a command has made them since.
func (t *Tree) outdate(files []string, made map[string]*Command) {
	beforeSources := tree.Epoch.Add(-time.Second)
	for _, file := range files {
		name, _ := t.Root.Name(file)
		if entry, _ := t.given.Find(name); entry.Kind.HasContent() && made[file] == nil {
			_ = os.Chtimes(file, beforeSources, beforeSources)
		}
	}
}

// Has reports whether the last build succeeded and nothing that it read has changed, and gives its targets.
func (t *Tree) Has() (targets []string, _ bool) {
	return t.Targets, t.Phase >= PartlyBuilt && t.isCurrent()
}

func (t *Tree) identify(files tree.Manifest) digest.Digest {
	return digest.OfStrings(t.Key.String(), files.Digest().String())
}

func (t *Tree) isCurrent() bool { return !t.Suspect && !t.hasDue() }

func (t *Tree) hasDue() bool {
	return slices.ContainsFunc(t.commands, func(c *Command) bool { return c.Status == Due })
}

// keepListed gives up the commands that the build tool no longer has, or that only other targets need.
func (t *Tree) keepListed(goal Goal) {
	if t.Suspect || !slices.ContainsFunc(t.commands, func(c *Command) bool { return c.Status != Spare }) {
		return
	}
	if t.reliesOnTool() { // its facts show any change that configure has made
		t.Suspect = !slices.Equal(t.Targets, goal.Targets) || !t.spec.UsesMake
		return
	}
	lines, err := goal.Lines()
	listed := map[digest.Digest]bool{}
	for _, line := range lines {
		listed[digest.OfStrings(line)] = true
	}
	var gone tree.Manifest
	for _, c := range t.commands {
		if !listed[c.Line] && c.Status == Live && (t.Reconfigured || len(goal.Targets) == 0) {
			c.Status, gone = Spare, append(gone, c.Outputs...)
		}
	}
	gone.Sort()
	t.condemn(upheavalOf(t.Root, gone, nil).touches)
	for _, c := range t.commands {
		if !listed[c.Line] && c.Status == Due {
			c.Status = Spare
		}
	}
	t.Suspect, t.Phase = err != nil, Configured
}

// layered returns the files that configure, the Live commands and the build tools leave.
func (t *Tree) layered() layering {
	want := layeringOf(t.base)
	_, _, live := t.Commands()
	for _, c := range append(live, t.tool) {
		want.apply(c.Outputs)
	}
	return want
}

// wanted is layered, once the commands whose outputs cannot be had any more are due.
func (t *Tree) wanted() tree.Manifest {
	for {
		want, lost := t.layered(), map[string]bool{}
		for name, entry := range want {
			if given, _ := t.given.Find(name); entry.Kind.HasContent() && t.files[name] != entry && given != entry && !t.shelf.isIntact(entry) {
				lost[t.Root.Path(name)] = true
			}
		}
		if len(lost) == 0 || t.Suspect {
			return want.manifest()
		}
		isLost := func(output tree.Entry) bool { return lost[t.Root.Path(output.Path)] }
		tools := len(t.tool.Outputs)
		t.tool.Outputs = slices.DeleteFunc(t.tool.Outputs, isLost)
		recovers := len(t.tool.Outputs) < tools && !t.reliesOnTool()
		for _, c := range t.commands {
			if c.Status == Live && slices.ContainsFunc(c.Outputs, isLost) {
				c.Status, recovers = Due, true
				for _, output := range c.Outputs {
					lost[t.Root.Path(output.Path)] = output.Kind != tree.Dir
				}
			}
		}
		t.condemn(func(fact *facts.Fact) bool { return lost[fact.Path] && fact.State != facts.Absent })
		t.Suspect, t.Phase = !recovers || len(t.tool.Outputs) < tools && t.reliesOnTool(), Configured
	}
}

// reset gives up all but what configure made. The build tool then starts every command, and those that still hold are skipped.
func (t *Tree) reset() {
	for _, c := range t.commands {
		c.Status = Spare
	}
	t.removeSpecialFiles()
	t.commands = slices.DeleteFunc(t.commands, func(c *Command) bool { return c.Unrepeatable || c.Nested })
	t.tool, t.Phase, t.Suspect, t.Complete = &Command{}, Configured, false, false
}

// Unbuild has the next Plan run the build tool, even if nothing has changed.
func (t *Tree) Unbuild() {
	t.Phase = min(t.Phase, Configured)
	t.journal.addHeader(t.header)
}

// AroundTests calls run, and then moves what that has added to the tree to the folder aside, and puts back the
// source files that it has changed. With keepsBuilt, the build tree stays as run leaves it.
// Otherwise the next Plan finds what has changed there.
func (t *Tree) AroundTests(run func(), aside string, keepsBuilt bool, isRunners func(name string) bool) error {
	before, err := t.scan()
	if err != nil {
		return err
	}
	run()
	after, err := t.scan()
	if err != nil {
		return err
	}
	if keepsBuilt && t.isPlanned {
		t.AfterTests = t.identify(after)
		t.journal.addHeader(t.header)
	}
	var damaged, originals tree.Manifest
	for _, change := range tree.Diff(before, after) {
		name := change.Path()
		given, _ := t.given.Find(name)
		switch parent, _ := before.Find(path.Dir(name)); {
		case !strings.HasPrefix(name, "src/") && (keepsBuilt || isRunners(name)):
		case change.Old.Kind == 0 && parent.Kind == tree.Dir:
			err = errors.Join(err, os.MkdirAll(path.Dir(aside+"/"+name), 0o777), os.Rename(t.Root.Path(name), aside+"/"+name))
		case change.Old.Kind != 0 && change.Old == given:
			if originals = append(originals, given); change.New.Kind != 0 {
				damaged = append(damaged, change.New)
			}
		}
	}
	return errors.Join(err, tree.SyncAt(timeOf, string(t.Root), damaged, originals, t.spec.Origin))
}
