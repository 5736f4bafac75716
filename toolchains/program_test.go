package toolchains

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"rockbuild/internal/digest"
)

func finderWith(t *testing.T, scripts map[string]string) (*Finder, string) {
	dir := t.TempDir()
	for name, text := range scripts {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return &Finder{Path: dir + "/bin", Memo: digest.OpenMemo(dir + "/memo"), CacheDir: dir + "/cache"}, dir
}

func TestPipWrapperIsPassedOver(t *testing.T) {
	const real = "lib/python3.12/dist-packages/cmake/data/bin/cmake"
	finder, dir := finderWith(t, map[string]string{
		"bin/cmake": "#!/usr/bin/python3\nimport sys\nfrom cmake import cmake\nsys.exit(cmake())\n",
		real:        "#!/bin/sh\necho cmake version 4.1.2\n",
	})
	cmake, err := finder.CMake("4.1")
	if err != nil || cmake.Path != filepath.Join(dir, real) {
		t.Fatalf("found %+v, %v", cmake, err)
	}
}

func TestFeatures(t *testing.T) {
	for version, want := range map[string]bool{"3.9.6": false, "3.23.5": false, "3.24.0": true, "4.0.0": true, "": false} {
		if got := Provider.In(&Program{Version: version}); got != want {
			t.Errorf("CMake %q has providers: %v", version, got)
		}
	}
	if err := Essentials.Require(&Program{Version: "3.9.6"}, "rockbuild"); err == nil || !strings.Contains(err.Error(), "needs CMake 3.10") {
		t.Errorf("CMake 3.9 is refused with %v", err)
	}
}

func TestNativeTargets(t *testing.T) {
	amd, err := amdTargets(fstest.MapFS{
		"0/properties": {Data: []byte("cpu_cores_count 8\ngfx_target_version 0\n")},
		"1/properties": {Data: []byte("gfx_target_version 90010\n")},
		"2/properties": {Data: []byte("gfx_target_version 100300\n")},
	})
	if !slices.Equal(amd, []string{"gfx1030", "gfx90a"}) {
		t.Errorf("AMD targets %v, %v", amd, err)
	}
	finder, _ := finderWith(t, map[string]string{"bin/nvidia-smi": "#!/bin/sh\nprintf '9.0\\n12.0\\n9.0\\n'\n"})
	if nvidia, err := finder.NativeGPUTargets(CUDA); !slices.Equal(nvidia, []string{"sm_120", "sm_90"}) {
		t.Errorf("NVIDIA targets %v, %v", nvidia, err)
	}
}
