package main

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

// editedRecipes are the projects that the catalogue lacks. Only their sources are used.
const editedRecipes = `
[recipes.device-libs]
source.urls = ["apt:rocm-device-libs/trixie"]
source.sha256 = "03840fc3a615a56908d07df3f0d5ae6c09d63e0834b85703a959c159338de18f"
[recipes.roct]
source.urls = ["apt:roct-thunk-interface/trixie"]
source.sha256 = "8f18a8dd6c3df3526c26440820a3c5d68ce0965e3da47cbdf10cb9b6f4fcc688"
[recipes.rocr]
source.subdir = "src"
source.folders = ["."]
source.urls = ["apt:rocr-runtime/trixie"]
source.sha256 = "6eb7a02e5f1e5e3499206b9e74c9ccdd644abaafa2609dea0993124637617866"
`

// An editedProject is a real project, with the files that a developer changes in it.
type editedProject struct {
	name, subdir, toolchain string
	defines                 []string
	source, header          string
	// code is a line for the source that changes the output.
	code string
}

func (b *bench) editedProjects(prefix string) []editedProject {
	const code = "int edited%d = 1;"
	search := "CMAKE_PREFIX_PATH=" + prefix + ";" + b.llvm
	return []editedProject{
		{"googletest", ".", "host", nil, "googletest/src/gtest-printers.cc", "googlemock/include/gmock/gmock-cardinalities.h", code},
		{"device-libs", ".", "host", []string{search, "BUILD_TESTING=OFF"}, "ocml/src/sinF.cl", "ocml/src/trigredH.h", "int edited%d(void) { return 1; }"},
		{
			"rocr", "src", "host", []string{"CMAKE_PREFIX_PATH=" + prefix, "Clang_DIR=" + b.llvm + "/lib/cmake/clang", "LLVM_DIR=" + b.llvm + "/lib/cmake/llvm", "IMAGE_SUPPORT=OFF"},
			"src/core/runtime/signal.cpp", "src/core/inc/amd_blit_sdma.h", code,
		},
		{
			"rocrand", ".", "hip",
			[]string{search, "BUILD_HIPRAND=OFF", "BUILD_FILE_REORG_BACKWARD_COMPATIBILITY=OFF", "AMDGPU_TARGETS=gfx90a;gfx1030"},
			"library/src/rocrand.cpp", "library/src/rng/generators.hpp", code,
		},
	}
}

// edits measures a developer's day against a kept tree with `ninja install` and ccache. Both work on one git checkout.
func (b *bench) edits() {
	origin := b.copySources(editedRecipes, "rocm-cmake", "googletest", "rocrand", "device-libs", "roct", "rocr")
	prefix := origin + "/prefix"
	for _, name := range []string{"rocm-cmake", "roct"} {
		timed(origin, nil, "cmake", "-GNinja", "-S", name, "-B", name+"-build", "-DCMAKE_INSTALL_PREFIX="+prefix, "-DCMAKE_BUILD_TYPE=Release", "-DBUILD_SHARED_LIBS=ON")
		timed(origin, nil, "ninja", "-C", name+"-build", "install")
	}
	// As it comes, it installs into clang's own folder.
	timed(origin, nil, "sed", "-i", "s|DESTINATION ${CLANG_RESOURCE_DIR}/|DESTINATION |", "device-libs/cmake/OCL.cmake")

	printHeader("Project", "Edit", "rockbuild", "Ninja, ccache", "Faster by")
	var ownSum, peerSum cost
	for _, p := range b.editedProjects(prefix) {
		d := b.newDesk(origin, p)
		d.build()
		for _, e := range d.edits() {
			var own, peer []cost
			for round := range b.rounds {
				ownCost, peerCost := e.measure(round)
				own, peer = append(own, ownCost), append(peer, peerCost)
			}
			ownSum, peerSum = ownSum.plus(median(own)), peerSum.plus(median(peer))
			printRow(p.name, e.title, seconds(median(own).wall), seconds(median(peer).wall), ratio(median(peer), median(own)))
		}
	}
	printRow("All", "", seconds(ownSum.wall), seconds(peerSum.wall), ratio(peerSum, ownSum))
}

// A desk is a checkout that both tools build.
type desk struct {
	editedProject
	binary, home, checkout string
	env                    []string // the peer's
}

func (b *bench) newDesk(origin string, p editedProject) *desk {
	d := &desk{editedProject: p, binary: b.binary, home: origin + "/desk-" + p.name, checkout: origin + "/" + p.name}
	d.env = ccacheEnv(workload{env: []string{"HCC_AMDGPU_TARGET=gfx90a,gfx1030"}}, d.home)
	recipe := fmt.Sprintf("settings.gpu_targets = ['gfx90a', 'gfx1030']\n[recipes.%s]\nsource = { path = %q, subdir = %q }\ntoolchain = %q\n",
		p.name, d.checkout, p.subdir, p.toolchain)
	configure := slices.Concat([]string{"cmake", "-S", d.checkout + "/" + p.subdir, "-B", "kept", "-DCMAKE_INSTALL_PREFIX=" + d.home + "/prefix"}, cmakeArgs(true))
	for _, define := range p.defines {
		name, value, _ := strings.Cut(define, "=")
		recipe, configure = recipe+fmt.Sprintf("defines.%s = %q\n", name, value), append(configure, "-D"+define)
	}
	if p.toolchain == "hip" {
		configure = append(configure, "-DCMAKE_CXX_COMPILER=/usr/bin/hipcc")
	}
	write(d.home+"/recipes.toml", "%s", recipe)
	d.git("init", "--initial-branch=main")
	d.commit()
	timed(d.home, d.env, configure...)
	return d
}

func (d *desk) git(args ...string) {
	timed(d.checkout, nil, append([]string{"git", "-c", "user.name=bench", "-c", "user.email=bench@example.com"}, args...)...)
}

func (d *desk) commit() {
	d.git("add", "--all", "--force")
	d.git("commit", "--allow-empty", "--message=edit")
}

func (d *desk) build() (own, peer cost) {
	return timed(d.home, nil, d.binary, "run", "--cache-dir", "own-cache"), timed(d.home, d.env, "ninja", "-C", "kept", "install")
}

type edit struct {
	title   string
	measure func(round int) (own, peer cost)
}

func (d *desk) edits() []edit {
	adding := func(file, line string) func(int) (cost, cost) {
		return func(round int) (cost, cost) {
			appendTo(d.checkout+"/"+strings.ReplaceAll(file, "#", strconv.Itoa(round)), line, round)
			return d.build()
		}
	}
	return []edit{
		{"A source", adding(d.source, d.code)},
		{"A header", adding(d.header, "typedef int edited_type%d;")},
		{"The README", adding("README.md", "Line %d.")},
		{"A new file", adding(path.Dir(d.source)+"/notes-#.txt", "Line %d.")},
		{"A CMake comment", adding(d.subdir+"/CMakeLists.txt", "# Comment %d.")},
		{"Another branch and back", d.otherBranchAndBack},
	}
}

// otherBranchAndBack goes to a branch that both have built before. It differs in the source and the header.
func (d *desk) otherBranchAndBack(round int) (own, peer cost) {
	if round == 0 {
		d.commit()
		d.git("switch", "--create", "other")
		appendTo(d.checkout+"/"+d.source, d.code, 1000)
		appendTo(d.checkout+"/"+d.header, "typedef int of_branch;")
		d.commit()
		d.build()
		d.git("switch", "main")
		d.build()
	}
	for _, branch := range []string{"other", "main"} {
		d.git("switch", branch)
		ownCost, peerCost := d.build()
		own, peer = own.plus(ownCost), peer.plus(peerCost)
	}
	return own, peer
}
