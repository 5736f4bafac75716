package machine

import (
	"testing"

	"rockbuild/toolchains"
)

func TestCUDAVersionStandsBesideNVCC(t *testing.T) {
	cuda := &toolchains.Toolchain{
		Spec: toolchains.Spec{Kind: toolchains.CUDA}, Version: "12.4", GPU: toolchains.Compiler{Path: "nvcc"},
		C: toolchains.Compiler{Path: "cc", Version: "11"}, Cxx: toolchains.Compiler{Path: "c++", Version: "13"},
	}
	if got, want := describeCompilers(cuda), "nvcc (12.4), c++ (13), cc (11)"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
