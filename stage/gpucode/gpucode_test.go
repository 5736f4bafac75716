package gpucode

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const kernel = `struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
static __attribute__((global)) void kernel(int *p) { *p += 1; }
__attribute__((used)) static void *use = (void *)kernel;`

// build runs a script in a new folder. In it, old and new compile a kernel with clang 15 and 22.
func build(t *testing.T, script string) string {
	t.Helper()
	dir := t.TempDir()
	command := exec.Command("sh", "-ec", `printf '%s\n' "$0" >k.hip
		old() { clang++-15 -nogpuinc -nogpulib -fPIC -fhip-new-launch-api -c k.hip "$@"; }
		new() { clang++-22 -nogpuinc -nogpulib -fPIC -c k.hip "$@"; }
		`+script, kernel)
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return dir
}

func TestReadsWhatCompilersWrite(t *testing.T) {
	const two = " --offload-arch=gfx906 --offload-arch=gfx90a:xnack- "
	const link = " -o a.o; new --offload-compress --offload-arch=gfx1030 -o b.o; cc -shared b.o a.o -o out"
	both := []string{"gfx906", "gfx90a:xnack-"}
	all := append([]string{"gfx1030"}, both...)
	for script, want := range map[string]struct {
		targets    []string
		standalone bool
	}{
		"old" + two + "-o out":                                                                       {both, false},
		"old" + two + "-fgpu-rdc -o out":                                                             {both, false},
		"new" + two + "--offload-new-driver -o out":                                                  {both, false},
		"new" + two + "--offload-new-driver -fgpu-rdc -o out":                                        {both, false},
		"old" + two + link:                                                                           {all, false},
		"new --offload-compress" + two + link:                                                        {all, false},
		"COMPRESSED_BUNDLE_FORMAT_VERSION=2 new --offload-compress" + two + link:                     {all, false},
		"old" + two + "-o a.o; old --offload-arch=gfx1030 -o b.o; ar rc out a.o b.o":                 {all, false},
		"old" + two + "--cuda-device-only -o out":                                                    {both, true},
		"new" + two + "--cuda-device-only --offload-compress -o out":                                 {both, true},
		"old --offload-arch=gfx90a:sramecc+:xnack- --cuda-device-only --no-gpu-bundle-output -o out": {[]string{"gfx90a:sramecc+:xnack-"}, true},
		"old" + two + "-g -o a.o; objcopy --only-keep-debug a.o out":                                 {nil, false},
		"cp k.hip out": {nil, true},
	} {
		if got, err := Read(build(t, script) + "/out"); err != nil || !slices.Equal(got.Targets, want.targets) || got.Standalone != want.standalone {
			t.Errorf("%s: got %v, %v", script, got, err)
		}
	}
}

func TestProcessorNamesAreLLVMs(t *testing.T) {
	names := []string{"gfx1251"} // which only the metadata names
	for _, name := range processorNames() {
		if name != "gfx940" && name != "gfx941" { // LLVM has dropped them
			names = append(names, name)
		}
	}
	dir := build(t, "for name in "+strings.Join(names, " ")+
		"; do echo 'define amdgpu_kernel void @k() { ret void }' | llc-22 -mtriple=amdgcn-amd-amdhsa -mcpu=$name -filetype=obj -o $name; done")
	for _, name := range names {
		if got, _ := Read(dir + "/" + name); !slices.Equal(got.Targets, []string{name}) {
			t.Errorf("%s is read as %v", name, got.Targets)
		}
	}
}

func TestWhichCodeServesWhichTargets(t *testing.T) {
	for _, row := range []struct {
		has, requested string
		serves         bool
	}{
		{"gfx90a gfx1030", "gfx1030", true},
		{"gfx90a", "gfx90a gfx1030", false},
		{"gfx90a", "gfx90a:xnack-", true},
		{"gfx90a:xnack+", "gfx90a:xnack-", false},
		{"gfx90a:xnack-", "gfx90a", false},
		{"gfx90a:xnack- gfx90a:xnack+", "gfx90a", true},
		{"gfx11-generic", "gfx1100 gfx1151 gfx11-generic", true},
		{"gfx9-generic", "gfx90a", false},
		{"gfx1100", "gfx11-generic", false},
		{"amdgcnspirv", "gfx1100", false},
		{"sm_90", "sm_90a", true},
		{"sm_80", "sm_90", false},
	} {
		if servesAll(strings.Fields(row.has), strings.Fields(row.requested)) != row.serves {
			t.Errorf("%+v", row)
		}
	}
}

func TestStandaloneFilesAreJudgedTogether(t *testing.T) {
	dir := build(t, `for name in gfx906 gfx908; do old --offload-arch=$name --cuda-device-only -o $name.co; old --offload-arch=$name -o $name.o; done`)
	for files, want := range map[string]string{
		"gfx906.co gfx908.co":          "",
		"gfx906.co k.hip":              "gfx906.co has code for gfx906, but the GPU targets are gfx906, gfx908",
		"gfx906.o gfx908.co gfx906.co": "gfx906.o has code for gfx906, but the GPU targets are gfx906, gfx908",
	} {
		gaps, err := FindGaps(dir, strings.Fields(files), []string{"gfx906", "gfx908"})
		got := ""
		for _, gap := range gaps {
			got += gap.String()
		}
		if err != nil || got != want {
			t.Errorf("%s: %q, %v", files, got, err)
		}
	}
}

func TestKernelsThatServeNoTarget(t *testing.T) {
	dir := build(t, "old --offload-arch=gfx906 -o a.o; old --offload-arch=gfx908 -o b.o; ar rc lib.a a.o b.o; cc -shared a.o b.o -o lib.so")
	const want = "[lib.a and 1 more files have some kernels with only code for gfx908, but the GPU targets are gfx906]"
	for requested, want := range map[string]string{"gfx906 gfx908": "[]", "gfx906": want} {
		if gaps, err := FindGaps(dir, []string{"lib.a", "lib.so"}, strings.Fields(requested)); err != nil || fmt.Sprint(gaps) != want {
			t.Errorf("%s: %v, %v", requested, gaps, err)
		}
	}
}

// A file that is cut short anywhere gives no target that the whole does not.
func TestDamagedFiles(t *testing.T) {
	dir := build(t, "old --offload-arch=gfx906 --cuda-device-only -o a; new --offload-arch=gfx906 --cuda-device-only --offload-compress -o b; ar rc c a b")
	for _, name := range []string{"a", "b", "c"} {
		data, _ := os.ReadFile(dir + "/" + name)
		for size := range min(len(data), 600) {
			for _, target := range read(io.NewSectionReader(bytes.NewReader(data), 0, int64(size))).Targets {
				if target != "gfx906" {
					t.Errorf("%d bytes of %s give %q", size, name, target)
				}
			}
		}
	}
}
