//go:build toolchains

package launcher

import (
	"os/exec"
	"testing"

	"rockbuild/internal/testbin"
	"rockbuild/toolchains/launcher/cmdline"
)

func TestCUDAObjectIsTheSameEverywhere(t *testing.T) {
	nvcc, err := exec.LookPath("nvcc")
	if err != nil {
		testbin.Lacks(t, "nvcc")
	}
	a, b := newNode(t), newNode(t, elsewhere)
	for _, flags := range []string{"-g", "-rdc=true"} {
		for _, n := range []*node{a, b} {
			n.Compilers = map[string]cmdline.Compiler{nvcc: {Family: cmdline.NVCC}}
			n.write("$DEP/include/device.h", "", "$SRC/a.cu", "#ifdef __CUDA_ARCH__\n#include <device.h>\n#endif\n"+
				"namespace { __global__ void k(int *p) { *p = __FILE__[*p]; } }\nvoid f() { int unused; k<<<1, 1>>>(0); }")
			n.wantText(n.run(nvcc+" -ccbin "+gxx+" -I$DEP/include -x cu -c $SRC/a.cu -o a.o "+flags), "$SRC/a.cu(5): warning")
			n.wantPaths(n.paths(true), "$DEP/include/device.h")
		}
		wantSame(t, a, b, "$BUILD/a.o")
	}
}
