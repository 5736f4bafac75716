package gpucode

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// A Gap is installed device code that cannot run on all of the requested targets.
type Gap struct {
	Files          []string
	Has, Requested []string
	InPart         bool // only some of the kernels are affected
}

func (g Gap) String() string {
	files := g.Files[0] + " has"
	if len(g.Files) > 1 {
		files = fmt.Sprintf("%s and %d more files have", g.Files[0], len(g.Files)-1)
	}
	if g.InPart {
		files += " some kernels with only"
	}
	return fmt.Sprintf("%s code for %s, but the GPU targets are %s", files, strings.Join(g.Has, ", "), strings.Join(g.Requested, ", "))
}

// FindGaps checks some files below dir against a list of one maker's targets. A program or library must serve every
// target by itself. Standalone code may come as one file for each target, so those files are judged together.
func FindGaps(dir string, files, requested []string) (gaps []Gap, _ error) {
	standalone := Gap{Requested: requested}
	for _, name := range files {
		code, err := Read(dir + "/" + name)
		if err != nil {
			return nil, err
		}
		has := slices.DeleteFunc(code.Targets, func(target string) bool { return isCUDA(target) != isCUDA(requested[0]) })
		gap := Gap{Files: []string{name}, Has: has, Requested: requested}
		switch {
		case len(has) == 0:
			continue
		case code.Standalone:
			standalone.Files, standalone.Has = append(standalone.Files, name), sortedSet(append(standalone.Has, has...))
			continue
		case servesAll(has, requested):
			// A source file may be meant for some of the targets. One that serves none was compiled without them.
			at := slices.IndexFunc(code.Parts, func(part []string) bool { return isStray(part, requested) })
			if at < 0 {
				continue
			}
			gap.Has, gap.InPart = sortedSet(code.Parts[at]), true
		}
		if same := slices.IndexFunc(gaps, func(g Gap) bool { return g.InPart == gap.InPart && slices.Equal(g.Has, gap.Has) }); same >= 0 {
			gaps[same].Files = append(gaps[same].Files, name)
		} else {
			gaps = append(gaps, gap)
		}
	}
	if len(standalone.Files) > 0 && !servesAll(standalone.Has, requested) {
		gaps = append(gaps, standalone)
	}
	return gaps, nil
}

func isCUDA(target string) bool { return strings.HasPrefix(target, "sm_") }

func sortedSet(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

// isStray reports whether AMD code runs on none of the requested targets. nvcc's link adds stubs for a target of its own choice.
func isStray(has, requested []string) bool {
	if len(has) == 0 || isCUDA(has[0]) || isCUDA(requested[0]) {
		return false
	}
	served, _ := countServed(has, requested)
	return served == 0
}

func servesAll(has, requested []string) bool {
	_, unserved := countServed(has, requested)
	return unserved == 0
}

// countServed counts the modes of the requested targets on which some of the code runs, and those on which none does.
func countServed(has, requested []string) (served, unserved int) {
	for _, target := range requested {
		for _, mode := range modesOf(target) {
			if slices.ContainsFunc(has, func(code string) bool { return runsOn(code, mode) }) {
				served++
			} else {
				unserved++
			}
		}
	}
	return served, unserved
}

// modesOf lists the ways in which a target's GPU can be set up. A feature that the target does not name may be on or off.
func modesOf(target string) []string {
	modes := []string{target}
	for _, feature := range []string{":sramecc", ":xnack"} {
		if !strings.Contains(target, feature) {
			for i, mode := range modes {
				modes[i] = mode + feature + "+"
				modes = append(modes, mode+feature+"-")
			}
		}
	}
	return modes
}

// runsOn reports whether code runs on a GPU in some mode, without being compiled again.
func runsOn(code, mode string) bool {
	codeParts, modeParts := strings.Split(code, ":"), strings.Split(mode, ":")
	if slices.ContainsFunc(codeParts[1:], func(feature string) bool { return !slices.Contains(modeParts, feature) }) {
		return false
	}
	processor := modeParts[0]
	if isCUDA(code) { // binaries do not tell sm_90a from sm_90 in the place that is read
		return strings.TrimRight(code, "af") == strings.TrimRight(processor, "af")
	}
	isMember, _ := path.Match(map[string]string{
		"gfx9-generic": "gfx90[02469c]", "gfx9-4-generic": "gfx9[45]?", "gfx10-1-generic": "gfx101?", "gfx10-3-generic": "gfx103?",
		"gfx11-generic": "gfx11[05]?", "gfx12-generic": "gfx120?", "gfx12-5-generic": "gfx125?",
	}[codeParts[0]], processor)
	return isMember || codeParts[0] == processor
}
