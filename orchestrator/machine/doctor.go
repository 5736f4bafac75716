package machine

import (
	"errors"
	"fmt"
	"slices"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/proc"
	"rockbuild/recipes"
	"rockbuild/toolchains"
)

// A Check is one thing that a build needs from the machine, or is better for.
type Check struct {
	Name     string `json:"name"`
	OK       bool   `json:"ok"`
	Optional bool   `json:"optional,omitempty"`
	Detail   string `json:"detail"`
	Packages string `json:"packages,omitempty"` // of Debian, that would mend it
}

// Examine checks the machine for all that building a graph needs.
func (m *Machine) Examine(graph *recipes.Graph) (checks []Check) {
	add := func(check Check) {
		if !slices.Contains(checks, check) {
			checks = append(checks, check)
		}
	}
	for _, node := range graph.Nodes {
		system, err := buildsys.For(node)
		if err != nil || node.Prebuilt.Path != "" {
			continue
		}
		if tc := node.Toolchain; tc.From == "" {
			if toolchain, err := m.Toolchain(tc); err != nil {
				add(failedCheck("toolchain "+tc.Name, err))
			} else {
				add(Check{Name: "toolchain " + tc.Name, OK: true, Detail: describeCompilers(toolchain)})
			}
		}
		tools := append(system.Tools(node), node.Tools...)
		if !node.Source.Git.IsZero() {
			tools = append(tools, "git")
		}
		if len(node.Source.Patches) > 0 {
			tools = append(tools, "patch")
		}
		for _, name := range tools {
			add(m.checkTool(node.Toolchain, name))
		}
	}
	ccache := m.checkTool(recipes.Toolchain{}, "ccache")
	ccache.Optional = true
	cache := Check{Name: "cache", OK: fsx.Writable(m.Cache.Dir), Optional: true, Detail: m.Cache.Dir}
	if !cache.OK {
		cache.Detail += " cannot be written to, so nothing new is cached"
	}
	return append(checks, ccache, cache, checkObservation(proc.CanObserve()), checkConfinement(proc.Enforced()))
}

// describeCompilers gives the version of HIP or CUDA beside the compiler that it belongs to.
func describeCompilers(t *toolchains.Toolchain) string {
	first := t.Cxx.Path + inBrackets(t.Version)
	if t.Kind == toolchains.CUDA {
		first = t.GPU.Path + inBrackets(t.Version) + ", " + t.Cxx.Path + inBrackets(t.Cxx.Version)
	}
	return first + ", " + t.C.Path + inBrackets(t.C.Version)
}

func (m *Machine) checkTool(tc recipes.Toolchain, name string) Check {
	program, err := m.Tool(tc, name)
	if err != nil {
		return failedCheck(name, err)
	}
	return Check{Name: name, OK: true, Detail: program.Path + inBrackets(program.Version)}
}

func failedCheck(name string, err error) Check {
	check := Check{Name: name, Detail: err.Error()}
	if missing, ok := errors.AsType[*toolchains.MissingError](err); ok {
		check.Packages = missing.Packages()
	}
	return check
}

func checkConfinement(enforced proc.Enforcement) Check {
	check := Check{Name: "confinement", OK: enforced.TCP, Optional: true, Detail: fmt.Sprintf("Landlock version %d: ", enforced.ABI)}
	switch {
	case enforced.TCP:
		check.Detail += "steps cannot use TCP, or write outside their own folders"
	case enforced.Writes:
		check.Detail += "steps cannot write outside their own folders; TCP is open before Linux 6.7"
	case enforced.ABI > 0:
		check.Detail += "steps are not confined; before Linux 5.19 that would break builds"
	default:
		check.Detail = "steps are not confined: this kernel or container has no Landlock"
	}
	return check
}

// Unobserved says what follows for a machine that cannot observe steps.
const Unobserved = "so what is built here is not cached or pushed, and is reused only to finish a run that failed. " +
	"To accept results that may be stale, use --trust-unobserved"

func checkObservation(obstacle error) Check {
	if obstacle != nil {
		return Check{Name: "observation", Optional: true, Detail: fmt.Sprintf("steps cannot be observed (%v), %s", obstacle, Unobserved)}
	}
	return Check{Name: "observation", OK: true, Optional: true, Detail: "ptrace works, so every file that a step reads is seen"}
}

func inBrackets(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}
