package recipes

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const stack = `
[recipes.prim]
source.path = "prim"
releases = { "5.3.3" = {}, "5.7.1" = {}, "5.10.0" = {}, "7.2.3" = { tools = ["hip >= 7.0"] } }
[recipes.cub]
source.path = "cub"
runtime_deps = ["prim same minor"]
releases = { "5.3.0" = {}, "5.7.0" = {}, "7.2.3" = {} }
[recipes.cub_tests]
source.from = "cub"
source.subdir = "test"
[recipes.old]
source.path = "old"
build_deps = ["prim < 5.5"]
`

func TestNewestSetOfReleases(t *testing.T) {
	f := load(t, stack)
	hip5 := machine{"hip": "5.2"}
	for _, c := range []struct {
		names   string
		pins    map[string]string
		machine Machine
		want    string
	}{
		{"cub", nil, nil, "cub 7.2.3 prim 7.2.3"},
		{"cub", nil, machine{}, "cub 7.2.3 prim 7.2.3"},
		{"prim", nil, hip5, "prim 5.10.0"},
		{"prim cub", nil, hip5, "cub 5.7.0 prim 5.7.1"},
		{"cub_tests", nil, hip5, "cub_tests 5.7.0"},
		{"cub cub_tests old", nil, nil, "cub 5.3.0 cub_tests 5.3.0 old  prim 5.3.3"},
		{"cub_tests", map[string]string{"PRIM": "5.3.3"}, nil, "cub_tests 5.3.0"},
	} {
		nodes := resolve(t, f, Settings{Pins: c.pins}, c.machine, strings.Fields(c.names)...)
		var got []string
		for _, id := range sortedKeys(nodes) {
			got = append(got, id, nodes[id].Version)
		}
		equal(t, strings.Join(got, " "), c.want)
	}
	_, err := f.Resolve([]string{"cub"}, Settings{Pins: map[string]string{"cub": "7.2.3"}}, hip5)
	refused(t, err,
		"recipes.toml:4: cub 7.2.3 -> prim 7.2.3 needs hip >= 7.0, but this machine has 5.2",
		"recipes.toml:7: cub 7.2.3 needs prim same minor, which rules out prim 5.10.0",
		"cub is pinned to 7.2.3")
}

func TestSharedSource(t *testing.T) {
	f := load(t, stack)
	for _, name := range []string{"cub", "CUB_tests"} {
		nodes := resolve(t, f, Settings{Sources: map[string]string{name: "/mine"}}, nil, "cub", "cub_tests")
		equal(t, nodes["cub"].Source, Source{Owner: "cub", Path: "/mine", Overridden: true})
		equal(t, nodes["cub_tests"].Source, Source{Owner: "cub", Path: "/mine", Overridden: true, Subdir: "test"})
		equal(t, nodes["prim"].Source.Overridden, false)
	}
	_, err := f.Resolve([]string{"cub"}, Settings{Sources: map[string]string{"cub": "/a", "cub_tests": "/b"}}, nil)
	refused(t, err, "given as both /a and /b")
}

func TestOptions(t *testing.T) {
	f := load(t, `
[recipes.gtest]
source.path = "."
[recipes.lib]
source.path = "."
options = { test = false, hip = true, cuda = false }
rules = [{ one_of = ["hip", "cuda"] }, { if = "test", all_of = ["!cuda"] }]
tools = ["cmake >= 3.20.5", "python3"]
when.hip.toolchain = "hip"
when.cuda.toolchain = "cuda"
when.test = { build_deps = ["gtest"], tools = ["perl"], patches = ["t.patch"], defines.T = true }
`, "t.patch", "")
	with := func(options map[string]bool) Settings {
		return Settings{Options: options, GPUTargets: []string{"gfx906", "sm_80"}}
	}
	plain := resolve(t, f, with(map[string]bool{"test": true, "lib.test": false}), nil, "lib")["lib"]
	equal(t, fmt.Sprintln(plain.Deps(), plain.Tools, plain.GPUTargets, plain.Defines, len(plain.Source.Patches)), "[] [python3] [gfx906] map[] 0\n")
	test := resolve(t, f, with(map[string]bool{"test": true}), nil, "lib")["lib"]
	equal(t, fmt.Sprintln(test.Deps(), test.Tools, test.Defines, len(test.Source.Patches)), "[gtest] [perl python3] map[T:ON] 1\n")
	cuda := resolve(t, f, with(map[string]bool{"cuda": true, "hip": false}), nil, "lib")["lib"]
	equal(t, fmt.Sprintln(cuda.Toolchain.Kind, cuda.GPUTargets), "cuda [sm_80]\n")

	_, err := f.Resolve([]string{"lib"}, with(map[string]bool{"cuda": true, "test": true}), nil)
	refused(t, err, ":7: lib needs exactly one of hip, cuda", "all of !cuda when test")
	_, err = f.Resolve([]string{"lbi"}, Settings{Options: map[string]bool{"tets": true}, BuildType: "Fast"}, nil)
	refused(t, err, `Did you mean "test"?`, `Did you mean "lib"?`, `build type has "Fast"`)
	_, err = f.Resolve([]string{"lib"}, Settings{}, machine{"cmake": "3.18.4"})
	refused(t, err, ":8: lib needs cmake >= 3.20.5, but this machine has 3.18.4")
}

func TestOptionCanMakeACycle(t *testing.T) {
	f := load(t, "[recipes.a]\nsource.path = '.'\noptions.x = false\nwhen.x.build_deps = ['b']\n[recipes.b]\nsource.path = '.'\nbuild_deps = ['a']")
	equal(t, len(resolve(t, f, Settings{}, nil, "b")), 2)
	_, err := f.Resolve([]string{"b"}, Settings{Options: map[string]bool{"x": true}}, nil)
	refused(t, err, ":4: there is a cycle: b -> a -> b")
}

func TestGPUTargets(t *testing.T) {
	f := load(t, `
[gpus.gfx940]
families = ["mine"]
[recipes.gpu]
source.path = "."
toolchain = "hip"
[recipes.headers]
extends = "gpu"
gpu = { device_code = false, exclude = ["gfx803"] }
runtime_deps = ["gpu"]
[recipes.app]
extends = "gpu"
gpu = { default = ["gfx908"], exclude = ["igpu-all"] }
build_deps = ["headers"]
`)
	m := machine{"hip": "5.2"}
	for words, want := range map[string]string{
		"":                                   "[gfx908] [gfx908 gfx90a]",
		"gfx110x-ALL":                        "[gfx1100 gfx1101 gfx1102] [gfx1100 gfx1101 gfx1102 gfx1103]",
		"mine native sm_90":                  "[gfx1030 gfx940] [gfx1030 gfx940]",
		"gfx90a:xnack-:sramecc+":             "[gfx90a:sramecc+:xnack-] [gfx90a:sramecc+:xnack-]",
		"gfx90a:xnack- gfx90a:xnack+":        "[gfx90a:xnack+ gfx90a:xnack-] [gfx90a:xnack+ gfx90a:xnack-]",
		"gfx90a:xnack- gfx90a gfx90c:xnack+": "[gfx90a] [gfx90a gfx90c:xnack+]",
	} {
		nodes := resolve(t, f, Settings{GPUTargets: strings.Fields(words)}, m, "app")
		equal(t, fmt.Sprint(nodes["app"].GPUTargets, nodes["gpu"].GPUTargets), want)
		equal(t, nodes["headers"].GPUTargets, nil)
	}
	for word, want := range map[string]string{
		"gfx803":               "app is built for gfx803, which its dependency headers does not support",
		"gfx90c":               "app supports none of the GPU targets gfx90c",
		"gfx942":               "app cannot be built for gfx942: the compiler does not know it",
		"gfx103X-al":           `Did you mean "gfx103X-all"?`,
		"gfx90a:xnack":         "bad feature",
		"gfx90a:xnack+:xnack-": "bad feature",
	} {
		_, err := f.Resolve([]string{"app"}, Settings{GPUTargets: []string{word}}, m)
		refused(t, err, want)
	}
	equal(t, []string{f.Family(nil), f.Family([]string{"gfx90a:xnack-"}), f.Family([]string{"gfx1200", "gfx1201"})},
		[]string{"generic", "gfx90a_xnack-", "gfx120X-all"})
}

func TestToolchainsAndPrebuiltTrees(t *testing.T) {
	f := load(t, `
[toolchains.mine]
from = "LLVM"
cc = "bin/clang"
bits = 32
[toolchains.host]
cc = "tools/cc"
cmake = 3.20
[recipes.z]
source.path = "."
[recipes.llvm]
source.path = "."
build_deps = ["z"]
[recipes.app]
source.path = "."
prebuilt.only = ["bin/**"]
tools = ["cmake >= 3.20"]
resources = { compile_memory = "2GiB", timeout = "1h" }
`)
	nodes := resolve(t, f, Settings{Toolchains: map[string]string{"host": "mine"}}, nil, "app")
	equal(t, nodes["app"].Toolchain, Toolchain{Name: "mine", Kind: "host", From: "llvm", CC: "bin/clang", Bits: 32})
	equal(t, nodes["app"].BuildDeps, []string{"llvm"})
	equal(t, nodes["app"].Resources, Resources{CompileMemory: 2 << 30, Timeout: time.Hour})
	equal(t, nodes["z"].Toolchain, Toolchain{Name: "host", Kind: "host", CC: absolute(t, "tools/cc"), CMake: "3.20"})

	nodes = resolve(t, f, Settings{Prebuilt: map[string]string{"llvm": "/opt/llvm", "app": "/usr"}}, machine{"cmake": "3.10"}, "llvm", "app")
	equal(t, sortedKeys(nodes), []string{"app", "llvm"})
	equal(t, nodes["app"].Prebuilt, Prebuilt{Path: "/usr", Only: []string{"bin/**"}, Overridden: true})
	equal(t, nodes["app"].Source, Source{})
}

// chain writes recipes r0 to rN, each of which needs the two before it.
func chain(size int, each string) string {
	text := strings.Builder{}
	text.WriteString("[recipes.r0]\nsource.path = '.'\nversion = '1'\ntools = ['cmake >= 3.20']\n")
	for i := 1; i < size; i++ {
		fmt.Fprintf(&text, "[recipes.r%d]\nsource.path = 'r%[1]d'\nprovides = ['R%[1]d']\nruntime_deps = ['r%d', 'r%d']\n%s\n", i, i-1, max(i-2, 0), each)
	}
	return text.String()
}

// A search that forgot its dead ends would try 2^4000 sets here.
func TestLongChain(t *testing.T) {
	f := load(t, chain(4000, "releases = { 1 = {}, 2 = {} }\ntoolchain = 'hip'"))
	equal(t, f.DefaultNames(), []string{"r3999"})
	equal(t, len(resolve(t, f, Settings{}, nil, "r3999")), 4000)
	_, err := f.Resolve([]string{"r3999"}, Settings{}, machine{"cmake": "3.10"})
	refused(t, err, "r0 1 needs cmake >= 3.20, but this machine has 3.10")
}

func BenchmarkLoadAndResolve(b *testing.B) {
	for _, size := range []int{40, 400, 4000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			load(b, chain(size, "version = '1.0'"))
			for b.Loop() {
				f, _ := Load("recipes.toml", nil)
				resolve(b, f, Settings{}, machine{"cmake": "3.25.1"}, f.DefaultNames()...)
			}
		})
	}
}
