package action

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/layout"
	"rockbuild/stage/cache"
)

// mostReasons keeps a node's record small when a whole source tree changes.
const mostReasons = 50

// Reasons say why a stage is not right as it is.
type Reasons struct {
	Texts []string
	// ReadBy says, by text, which command relied on what has changed.
	ReadBy map[string]string
}

// Because returns reasons that have no reader.
func Because(texts ...string) Reasons { return Reasons{Texts: texts} }

func (r *Reasons) add(text, reader string) {
	if len(r.Texts) > mostReasons || !slices.Contains(r.Texts, text) {
		r.Texts = append(r.Texts, text)
	}
	if _, known := r.ReadBy[text]; !known && reader != "" && len(r.ReadBy) < mostReasons {
		if r.ReadBy == nil {
			r.ReadBy = map[string]string{}
		}
		r.ReadBy[text] = reader
	}
}

// A Difference is an input that was added, removed or changed.
type Difference struct {
	cache.Input // as it is now, or else as it was
	Old         string
	Had, Has    bool
}

// Differences compares two sets of inputs.
func Differences(before, after cache.Inputs) (differences []Difference) {
	for len(before) > 0 || len(after) > 0 {
		d := Difference{
			Had: len(after) == 0 || len(before) > 0 && before[0].Label() <= after[0].Label(),
			Has: len(before) == 0 || len(after) > 0 && after[0].Label() <= before[0].Label(),
		}
		if d.Had {
			d.Input, d.Old, before = before[0], before[0].Value, before[1:]
		}
		if d.Has {
			d.Input, after = after[0], after[1:]
		}
		if d.Had != d.Has || d.Old != d.Value {
			differences = append(differences, d)
		}
	}
	return differences
}

func (d Difference) String() string {
	switch old, value := readable(d.Old), readable(d.Value); {
	case !d.Had && value != "":
		return fmt.Sprintf("%s added (%s)", d.Label(), value)
	case !d.Had:
		return d.Label() + " added"
	case !d.Has:
		return d.Label() + " removed"
	case old != value:
		return fmt.Sprintf("%s changed from %q to %q", d.Label(), old, value)
	}
	return d.Label() + " changed"
}

// readable drops the digest from the end of an input's value.
func readable(value string) string {
	cut := strings.LastIndexByte(value, ' ') + 1
	if _, err := digest.Parse(value[cut:]); err == nil {
		return strings.TrimSpace(value[:cut])
	}
	return value
}

// Explain says why the last result of an action does not serve as it is. inputs are the action's, as far as they are known.
func Explain(a *Action, last *cache.Result, inputs cache.Inputs, verdict Verdict) (r Reasons) {
	for _, d := range Differences(last.Inputs, inputs) {
		switch {
		case (d.Kind == Indirect || d.Kind == Edge) && d.Had != d.Has: // told once, as the dependency
		case d.Kind == Source && d.Had && d.Has:
			r.addSource(a, d.Old, verdict)
		case (d.Kind == Indirect || d.Kind == Dependency) && d.Had && d.Has && len(verdict.Stages) > 0:
			for _, change := range verdict.Stages {
				recipe, file, _ := strings.Cut(change.Path, "/")
				r.add(Dependency+" "+recipe+" changed", file+" was "+usedBy(change))
			}
		case d.Kind == Indirect:
			r.add("a dependency of "+d.Name+" changed", "")
		default:
			r.add(d.String(), "")
		}
	}
	for _, objection := range verdict.Objections {
		r.add(objection, "")
	}
	for _, change := range verdict.Host {
		r.add(DescribeHostChange(change), usedBy(change))
	}
	return r.shortened()
}

func (r Reasons) shortened() Reasons {
	if more := len(r.Texts) - mostReasons; more > 0 {
		r.Texts = append(r.Texts[:mostReasons], fmt.Sprintf("and %d more", more))
	}
	return r
}

// DescribeHostChange puts a change to the machine into words.
func DescribeHostChange(change facts.Change) string {
	switch change.Aspect {
	case facts.Processor:
		return "the processor changed"
	case facts.Names, facts.SDKNames:
		return "host folder " + change.Path + " " + change.Verb()
	}
	return "host file " + change.Path + " " + change.Verb()
}

func usedBy(change facts.Change) string {
	switch {
	case change.Aspect.IsListing():
		return "listed by " + change.Reader
	case change.Aspect == facts.Presence:
		return "looked for by " + change.Reader
	}
	return "read by " + change.Reader
}

// addSource names the files that differ from the source with the digest old: those that a step used, or else all.
func (r *Reasons) addSource(a *Action, old string, verdict Verdict) {
	before := layout.ReadManifest(a.Dir.State("source.manifest"))
	if a.SourceFiles == nil || before.Digest().String() != old {
		r.add("source changed", "")
		return
	}
	_, inSource := Mount(a.Node, nil, Value(a.OwnInputs, Setting, subdirInput))
	uses := map[string]facts.Change{}
	for _, change := range slices.Backward(verdict.Source) {
		uses[path.Clean(inSource(tree.Entry{Path: change.Path}).Path)] = change
	}
	changes, told := withoutFolders(tree.Diff(before, a.SourceFiles)), len(r.Texts)
	for _, change := range changes {
		isEdit := change.Old.Kind == change.New.Kind
		for name := change.Path(); ; name = path.Dir(name) { // it may have been missed along with its folder, or be in a listing
			if use, used := uses[name]; used && (name == change.Path() || !isEdit) {
				r.add(change.Path()+" "+change.Verb(), usedBy(use))
				break
			} else if name == "." {
				break
			}
		}
	}
	if len(r.Texts) == told && (!verdict.KnowsSource || len(verdict.Source) > 0 || verdict.Fit == Unfit && a.Inputs != nil) {
		for _, change := range changes {
			r.add(change.Path()+" "+change.Verb(), "")
		}
	}
}

// EditsSinceLastStep names the files of the source that differ from the private copy. It serves where no result says what the steps used.
func EditsSinceLastStep(a *Action) (r Reasons) {
	if copied := a.Dir.CopiedSource(); copied != nil && a.SourceFiles != nil {
		for _, change := range withoutFolders(tree.Diff(copied, a.SourceFiles)) {
			r.add(change.Path()+" "+change.Verb(), "")
		}
	}
	return r.shortened()
}

// DescribeStageDamage says how a stage differs from its last result.
func DescribeStageDamage(a *Action, last *cache.Result) string {
	if a.Stage == nil {
		return "its stage is missing"
	}
	if installed := layout.ReadManifest(a.Dir.StageFolder().Manifest()); installed.Digest() == last.Output {
		if changes := withoutFolders(tree.Diff(installed, a.Stage)); len(changes) > 0 {
			return "stage/" + changes[0].Path() + " " + changes[0].Verb() + " after it was installed"
		}
	}
	return "its stage was changed after it was installed"
}

// withoutFolders keeps the changes to folders only if no file tells the story.
func withoutFolders(changes []tree.Change) []tree.Change {
	files := slices.DeleteFunc(slices.Clone(changes), func(c tree.Change) bool { return c.Old.Kind == tree.Dir || c.New.Kind == tree.Dir })
	if len(files) == 0 {
		return changes
	}
	return files
}

// LastReasons returns why a node's stage was last built or restored.
func LastReasons(dir layout.Node) Reasons {
	texts, _ := fsx.ReadJSON[[]string](dir.State("reasons"))
	readBy, _ := fsx.ReadJSON[map[string]string](dir.State("read-by"))
	return Reasons{texts, readBy}
}

// Keep records the reasons for LastReasons.
func (r Reasons) Keep(dir layout.Node) error {
	if len(r.ReadBy) == 0 {
		return errors.Join(fsx.WriteJSON(dir.State("reasons"), r.Texts), os.RemoveAll(dir.State("read-by")))
	}
	return errors.Join(fsx.WriteJSON(dir.State("reasons"), r.Texts), fsx.WriteJSON(dir.State("read-by"), r.ReadBy))
}
