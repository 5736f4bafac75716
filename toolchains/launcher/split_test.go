package launcher

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rockbuild/toolchains/launcher/cmdline"
)

// The source does without HIP's headers, which take a second to parse in each pass.
const (
	hipSource = `
		#ifdef __HIP_DEVICE_COMPILE__
		#include <device.h>
		#else
		#define VALUE 0
		#endif
		struct dim3 { unsigned x, y, z; };
		extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
		static __attribute__((device)) int counter;
		__attribute__((global)) void kernel(int *p) { *p = VALUE + counter + __FILE__[*p]; }`
	hipCompile = hipcc + " -nogpuinc -I$SRC/early -I$DEP/include -MD -MT a.o -MF a.d -o a.o -c $SRC/a.cpp"
	newDriver  = clang22 + " --offload-new-driver -x hip -nogpulib -nogpuinc -I$SRC/early -I$DEP/include -MD -MT a.o -MF a.d -o a.o -c $SRC/a.cpp"
	twoTargets = " --offload-arch=gfx906 --offload-arch=gfx90a:xnack-"
)

func hipNode(t *testing.T, changes ...func(*node)) *node {
	return newNode(t, changes...).write("$SRC/a.cpp", hipSource, "$DEP/include/device.h", "#warning on the device\n#define VALUE 1")
}

func unsplit(n *node) { n.Unsplit = true }

func TestSplitObjectEqualsTheCompilers(t *testing.T) {
	for command, jobs := range map[string]int{
		hipCompile + twoTargets:                                                                  1,
		hipCompile + twoTargets + " -g -Xarch_device -ffast-math":                                3,
		newDriver + twoTargets + " -O2 -g":                                                       3,
		newDriver + " --offload-arch=gfx11-generic --offload-arch=gfx942 --offload-compress":     1,
		newDriver + " --offload-arch=gfx9-generic --offload-arch=gfx942 --no-offload-new-driver": 2,
	} {
		shared := sharing(t)
		whole, split, cached := hipNode(t, unsplit), hipNode(t, shared, elsewhere), hipNode(t, shared)
		for _, n := range []*node{whole, split, cached} {
			n.budget(jobs)
			if output := n.run(command); strings.Count(output, n.expand("$DEP/include/device.h:1:2: warning")) != 2 {
				t.Errorf("output:\n%s", output)
			}
			r := n.last()
			if r.Cached != (n == cached) || r.Whole != (n == whole) {
				t.Errorf("%s: cached = %v, whole = %v", command, r.Cached, r.Whole)
			}
			n.wantPaths(n.paths(true), "$DEP/include/device.h")
			n.wantPaths(cmdline.ParseDepfile(n.read("$BUILD/a.d")), "$DEP/include/device.h", "$SRC/a.cpp")
			wantSame(t, whole, n, "$BUILD/a.o")
		}
	}
}

func TestDeviceCodeIsCachedByTargetAndNeverStale(t *testing.T) {
	for _, command := range []string{hipCompile, newDriver} {
		n, whole := hipNode(t, sharing(t)), hipNode(t, unsplit)
		entries := func() int { paths, _ := filepath.Glob(n.CacheDir + "/device/*"); return len(paths) }
		n.run(command + twoTargets)
		before := entries()
		n.run(command + twoTargets + " --offload-arch=gfx1030")
		if added := entries() - before; before != 6 || added != 4 { // an entry and an output for each job
			t.Errorf("%s: two targets stored %d files, and a third added %d", command, before, added)
		}
		for _, edit := range [][2]string{{"$DEP/include/device.h", "#define VALUE 2"}, {"$SRC/early/device.h", "#define VALUE 3"}} {
			n.write(edit[:]...).run(command + twoTargets)
			whole.write(edit[:]...).run(command + twoTargets)
			wantSame(t, whole, n, "$BUILD/a.o")
		}
	}
}

func TestCompileThatCannotBeSplitIsCachedWhole(t *testing.T) {
	for _, command := range []string{hipCompile + twoTargets + " -fgpu-rdc", newDriver + twoTargets + " -fgpu-rdc -g", hipCompile + " --genco"} {
		shared := sharing(t)
		first, second, plain := hipNode(t, shared), hipNode(t, shared, elsewhere), hipNode(t)
		first.run(command)
		second.wantText(second.run(command), "$DEP/include/device.h:1:2: warning")
		if r := second.last(); !r.Cached || !r.Whole {
			t.Errorf("%s: cached = %v, whole = %v", command, r.Cached, r.Whole)
		}
		second.wantPaths(cmdline.ParseDepfile(second.read("$BUILD/a.d")), "$DEP/include/device.h", "$SRC/a.cpp")
		for _, edit := range [][2]string{{"$SRC/unread.h", ""}, {"$DEP/include/device.h", "#define VALUE 2"}, {"$SRC/early/device.h", "#define VALUE 3"}} {
			second.write(edit[:]...).run(command)
			second.wantCached(edit[1] == "", edit[0])
			plain.write(edit[:]...).run(command)
			wantSame(t, plain, second, "$BUILD/a.o")
		}
		second.env = append(second.env, "HIPCC_COMPILE_FLAGS_APPEND=-O1")
		second.run(command)
		second.wantCached(false, "another variable")
	}
}

func TestFailedSplitLeavesNothing(t *testing.T) {
	for _, source := range []string{"#ifdef __gfx906__\n#error broken\n#endif", "#ifndef __HIP_DEVICE_COMPILE__\n#error broken\n#endif"} {
		n := hipNode(t, sharing(t)).write("$SRC/a.cpp", hipSource+"\n"+source)
		n.budget(3)
		n.wantText(n.fail(hipCompile+twoTargets), "$SRC/a.cpp:12:2: error: broken")
		objects, _ := filepath.Glob(n.path("$BUILD/*.o*"))
		if left, _ := os.ReadDir(n.path("$BUILD/../tmp")); len(objects)+len(left) > 0 {
			t.Errorf("left behind: %v %v", objects, left)
		}
	}
}

func TestCUIDIsStableAndUnique(t *testing.T) {
	a, b := hipNode(t), hipNode(t, elsewhere)
	for _, n := range []*node{a, b} {
		// Relocatable code names its static variables after the ID.
		n.write("$SRC/a.cpp", "static __attribute__((device)) int v; int *f() { return &v; }").run(hipCompile + " -fgpu-rdc")
	}
	wantSame(t, a, b, "$BUILD/a.o")
	if a.run(hipCompile + " -fgpu-rdc -o b.o"); bytes.Equal(a.read("$BUILD/a.o"), a.read("$BUILD/b.o")) {
		t.Error("two objects have one ID")
	}
}

func TestHIPProbesAreCached(t *testing.T) {
	n := hipNode(t, sharing(t))
	probe := hipcc + " -nogpuinc -I$HOST -c $SRC/a.cpp -o "
	n.fail(probe + "cmTC_11111.o")
	n.wantText(n.fail(probe+"cmTC_22222.o"), "'device.h' file not found")
	n.wantCached(true, "the same failure")
	n.write("$HOST/device.h", "#define VALUE 1").run(probe + "cmTC_33333.o")
	n.run(probe + "cmTC_44444.o")
	n.wantCached(true, "the same success")
	n.target = "gfx90a"
	n.run(probe + "cmTC_55555.o")
	n.wantCached(false, "another default target")
}
