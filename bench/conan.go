package main

import (
	"os/exec"

	"rockbuild/internal/fsx"
)

const conanRecipe = `from conan import ConanFile
from conan.tools.cmake import CMake, cmake_layout

class Library(ConanFile):
    name, version, package_type = %q, "1.0", "shared-library"
    settings = "os", "compiler", "build_type", "arch"
    generators = "CMakeToolchain", "CMakeDeps"
    exports_sources = "*"

    def requirements(self):
        for name in %s:
            self.requires(name + "/1.0", transitive_headers=True, transitive_libs=True)

    def layout(self):
        cmake_layout(self)

    def build(self):
        CMake(self).configure()
        CMake(self).build()

    def package(self):
        CMake(self).install()

    def package_info(self):
        self.cpp_info.libs = [self.name]
        self.cpp_info.set_property("cmake_target_name", self.name)
`

// conan installs the last project from Conan's cache, which the first call fills. Without a deployer it copies no file.
func conan(name string, options ...string) tool {
	return tool{name, func(w workload, home, dir string) cost {
		program, env := check(exec.LookPath("conan")), []string{"CONAN_HOME=" + home + "/cache"}
		if !fsx.Exists(home + "/cache") {
			timed(home, env, program, "profile", "detect")
			for _, p := range w.projects {
				write(p.source+"/conanfile.py", conanRecipe, p.name, tomlList(p.deps))
				timed(home, env, program, "export", p.source)
			}
		}
		return timed(home, env, append([]string{
			program, "install", "--no-remote", "--build=missing", "--requires=" + w.projects[len(w.projects)-1].name + "/1.0",
			"--generator=CMakeDeps", "--output-folder=" + dir, "--conf:all=tools.cmake.cmaketoolchain:generator=Ninja",
		}, options...)...)
	}}
}
