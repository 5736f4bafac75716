package orchestrator

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/stage/cache"
)

// mostReasons keeps a node's record small when a whole source tree changes.
const mostReasons = 50

// reasons says why a task's stage is not right as it is.
func (r *run) reasons(t *task) []string {
	var reasons []string
	if t.last != nil {
		reasons = append(t.describeChanges(t.last.Inputs, t.inputs), t.lastObjections...)
		if len(reasons) == 0 {
			return []string{t.describeStageDamage()}
		}
	}
	if kept := loadTree(t.dir); kept != nil && !kept.Installed && kept.Inputs.Key() == t.inputs.Key() {
		reasons = slices.Insert(reasons, 0, fmt.Sprintf("its %s step did not finish", kept.nextStep()))
	}
	return limitReasons(reasons)
}

// ownReasons is reasons for a task whose dependencies are yet to be built. It is empty if only they can give one.
func (r *run) ownReasons(t *task) []string {
	if t.last == nil {
		return limitReasons(nil)
	}
	assumed := cache.Inputs{}
	for _, dep := range t.deps {
		for _, prefix := range []string{inputEdge, inputDependency, inputDependencies} {
			assumed[prefix+dep.node.Name] = t.last.Inputs[prefix+dep.node.Name]
		}
	}
	maps.Copy(assumed, t.ownInputs)
	reasons := append(t.describeChanges(t.last.Inputs, assumed), t.lastObjections...)
	if len(reasons) == 0 {
		return nil
	}
	return limitReasons(reasons)
}

func limitReasons(reasons []string) []string {
	if len(reasons) == 0 {
		return []string{"not built here before"}
	} else if more := len(reasons) - mostReasons; more > 0 {
		return append(reasons[:mostReasons], fmt.Sprintf("and %d more", more))
	}
	return reasons
}

// describeChanges puts the difference between two sets of inputs into words.
func (t *task) describeChanges(before, after cache.Inputs) (reasons []string) {
	for _, name := range changedInputs(before, after) {
		old, had := before[name]
		value, has := after[name]
		switch dep, indirect := strings.CutPrefix(name, inputDependencies); {
		case (indirect || strings.HasPrefix(name, inputEdge)) && had != has: // told once, as the dependency
		case indirect:
			reasons = append(reasons, t.describeIndirect(dep)...)
		case name == inputSource && had && has:
			reasons = append(reasons, t.describeSource(old)...)
		case !had:
			reasons = append(reasons, name+" added"+inBrackets(readable(value)))
		case !has:
			reasons = append(reasons, name+" removed")
		case readable(old) != readable(value):
			reasons = append(reasons, fmt.Sprintf("%s changed from %q to %q", name, readable(old), readable(value)))
		default:
			reasons = append(reasons, name+" changed")
		}
	}
	var unique []string
	for _, reason := range reasons {
		if len(unique) > mostReasons || !slices.Contains(unique, reason) {
			unique = append(unique, reason)
		}
	}
	return unique
}

// readable drops the digest from the end of an input's value.
func readable(value string) string {
	cut := strings.LastIndexByte(value, ' ') + 1
	if _, err := digest.Parse(value[cut:]); err == nil {
		return strings.TrimSpace(value[:cut])
	}
	return value
}

func inBrackets(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}

// describeSource names the files that differ from the source with the digest old.
func (t *task) describeSource(old string) (reasons []string) {
	if before, ok := loadManifest(t.dir.state("source.manifest"), old); ok && t.sourceFiles != nil {
		reasons = describeFiles("", tree.Diff(before, t.sourceFiles))
	}
	if len(reasons) == 0 {
		return []string{"source changed"}
	}
	return reasons
}

// describeIndirect names the nodes below a dependency whose outputs differ from what the last build saw.
func (t *task) describeIndirect(dep string) (reasons []string) {
	if kept := loadTree(t.dir); kept != nil {
		for _, other := range t.visible() {
			if seen, ok := kept.Seen[other.node.Name]; ok && other.result != nil && seen.Output != other.result.Output {
				reasons = append(reasons, inputDependency+other.node.Name+" changed")
			}
		}
	}
	if len(reasons) == 0 {
		return []string{"a dependency of " + dep + " changed"}
	}
	return reasons
}

func (t *task) describeStageDamage() string {
	if t.files == nil {
		return "its stage is missing"
	}
	if installed, ok := loadManifest(t.dir.stageFolder().manifest(), t.last.Output.String()); ok {
		if changes := describeFiles("stage/", tree.Diff(installed, t.files)); len(changes) > 0 {
			return changes[0] + " after it was installed"
		}
	}
	return "its stage was changed after it was installed"
}

// describeFiles names changed files, and folders only if no file tells the story.
func describeFiles(prefix string, changes []tree.Change) (reasons []string) {
	isDir := func(c tree.Change) bool { return c.Old.Kind == tree.Dir || c.New.Kind == tree.Dir }
	onlyDirs := !slices.ContainsFunc(changes, func(c tree.Change) bool { return !isDir(c) })
	for _, change := range changes {
		if onlyDirs || !isDir(change) {
			reasons = append(reasons, prefix+change.Path()+" "+change.Verb())
		}
	}
	return reasons
}

// loadManifest reads a stored manifest, if it is the one with the given digest.
func loadManifest(path, sum string) (tree.Manifest, bool) {
	data, _ := os.ReadFile(path)
	if digest.Of(data).String() != sum {
		return nil, false
	}
	manifest, err := tree.Decode(data)
	return manifest, err == nil
}

// LastReasons returns why a node's stage was last built or restored.
func (d BuildDir) LastReasons(id string) []string {
	reasons, _ := fsx.ReadJSON[[]string](d.node(id).state("reasons"))
	return reasons
}
