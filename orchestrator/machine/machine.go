// Package machine is this computer as a run sees it: its tools, files, GPUs and cache.
package machine

import (
	"errors"
	"os"
	"sync"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/recipes"
	"rockbuild/stage/cache"
	"rockbuild/toolchains"
)

// A Machine is this computer as one run sees it: its tools, its files and its cache.
// It answers the resolver's questions as a recipes.Machine.
type Machine struct {
	Cache  cache.Cache
	Finder *toolchains.Finder
	// Host is the machine's files, as this run first found each.
	Host facts.World
	// Costs loads the history of build times.
	Costs func() *Costs
}

// Open starts looking at this computer. Close keeps what was learnt for the next run.
func Open(store cache.Cache) *Machine {
	memo := digest.OpenMemo(store.Path(cache.Memos, digest.OfStrings("host files").String()))
	return &Machine{
		Cache:  store,
		Finder: &toolchains.Finder{Path: os.Getenv("PATH"), Memo: memo, CacheDir: store.Path(cache.Toolchains)},
		Host:   &facts.Snapshot{Of: facts.NewDisk(memo, "")},
		Costs:  sync.OnceValue(func() *Costs { return loadCosts(store) }),
	}
}

// Close saves the digests of the host's files, and lets go of the cache.
func (m *Machine) Close() {
	m.Finder.Memo.Save()
	m.Cache.Release()
}

var errNotBuiltYet = errors.New("a node builds this toolchain")

// SpecOf turns a recipe file's toolchain into what package toolchains looks for.
func SpecOf(tc recipes.Toolchain) toolchains.Spec {
	return toolchains.Spec{
		Kind: tc.Kind, Root: tc.Root, CC: tc.CC, CXX: tc.CXX, FC: tc.FC, FFlags: tc.FFlags,
		CFlags: tc.CFlags, CXXFlags: tc.CXXFlags,
		LDFlags: tc.LDFlags, Sysroot: tc.Sysroot, Bits: tc.Bits, Sanitizer: tc.Sanitizer,
	}
}

// Toolchain finds a toolchain that is installed on the machine.
func (m *Machine) Toolchain(tc recipes.Toolchain) (*toolchains.Toolchain, error) {
	if tc.From != "" {
		return nil, errNotBuiltYet
	}
	return m.Finder.Find(SpecOf(tc))
}

// Tool finds a program for a node with the given toolchain.
func (m *Machine) Tool(tc recipes.Toolchain, name string) (*toolchains.Program, error) {
	if name == "cmake" {
		return m.Finder.CMake(tc.CMake)
	}
	return m.Finder.Program(name)
}

// ToolVersion implements recipes.Machine.
func (m *Machine) ToolVersion(tc recipes.Toolchain, tool string) (string, error) {
	if tool != toolchains.HIP && tool != toolchains.CUDA && tool != "cc" {
		program, err := m.Tool(tc, tool)
		if err != nil {
			return "", err
		}
		return program.Version, nil
	}
	if tool != "cc" && tool != tc.Kind {
		tc = recipes.Toolchain{Kind: tool}
	}
	toolchain, err := m.Toolchain(tc)
	if err != nil {
		return "", err
	} else if tool == "cc" {
		return toolchain.C.Version, nil
	}
	return toolchain.Version, nil
}

// CheckGPUTarget implements recipes.Machine. A missing compiler is not its to report.
func (m *Machine) CheckGPUTarget(tc recipes.Toolchain, target string) error {
	if toolchain, _ := m.Toolchain(tc); toolchain != nil {
		return m.Finder.CheckGPUTarget(toolchain, target)
	}
	return nil
}

// NativeGPUTargets implements recipes.Machine.
func (m *Machine) NativeGPUTargets(tc recipes.Toolchain) ([]string, error) {
	return m.Finder.NativeGPUTargets(tc.Kind)
}

// Afresh returns a Machine that has not yet looked for any tool.
func (m *Machine) Afresh() *Machine {
	return &Machine{Finder: &toolchains.Finder{Path: m.Finder.Path, Memo: m.Finder.Memo, CacheDir: m.Finder.CacheDir}}
}
