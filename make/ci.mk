ACTIONLINT_VERSION = v1.7.12
ACTIONLINT = .tools/actionlint-$(ACTIONLINT_VERSION)/actionlint
# The old CMake releases come last, so that they stand in for nothing else.
MATRIX_PATH = PATH="$$PATH:$(CURDIR)/.tools/cmake-3.16/bin:$(CURDIR)/.tools/cmake-3.21/bin:$(CURDIR)/.tools/compilers"
MATRIX = $(MATRIX_PATH) bin/rockbuild matrix -f examples/matrix/recipes.toml
OPENCL_MATRIX = $(MATRIX_PATH) bin/rockbuild matrix opencl_icd_loader --test
OLD_COMPILERS = $(addprefix .tools/compilers/,gcc-7 gcc-9 clang-8 clang-11)

.PHONY: bench-matrix matrix matrix-opencl test-matrix matrix-tools lint-workflows

matrix: matrix-tools
	$(MATRIX) $(MATRIX_FLAGS)

# All cells but the 32-bit ones of GCC 7 and 9, for which conda-forge has no libraries.
matrix-opencl: matrix-tools $(OLD_COMPILERS)
	$(OPENCL_MATRIX) --cell '*-64bit-*,clang-*,gcc-11-*' $(MATRIX_FLAGS)

# Each pair of cells has both values of most axes, and both families of compiler.
test-matrix: matrix-tools .tools/compilers/clang-8
	$(MATRIX) --cell 'gcc-11-*-Debug-*-32bit-BUILD_GMOCK=ON,clang-15-*-c++17-64bit-BUILD_GMOCK=OFF'
	$(OPENCL_MATRIX) --cell 'clang-8-*-Debug-c99-32bit-*=OFF,gcc-11-*-c17-64bit-*=ON'

bench-matrix: matrix-tools $(OLD_COMPILERS)
	@scripts/need bench
	$(MATRIX_PATH); $(GO) run -trimpath ./bench -only matrix $(BENCH)

matrix-tools: build .tools/cmake-3.16/bin/cmake .tools/cmake-3.21/bin/cmake
	@scripts/need matrix

# Compilers that Debian 12 no longer has, under the names that Debian gave them.
.tools/compilers/gcc-%:
	micromamba create -q -y -p $(CURDIR)/.tools/gcc-$* -c conda-forge gxx_impl_linux-64=$*
	mkdir -p $(@D)
	ln -sf ../gcc-$*/bin/x86_64-conda-linux-gnu-g++ $(@D)/g++-$*
	ln -sf ../gcc-$*/bin/x86_64-conda-linux-gnu-gcc $@

.tools/compilers/clang-%:
	micromamba create -q -y -p $(CURDIR)/.tools/clang-$* -c conda-forge clangxx=$*
	mkdir -p $(@D)
	ln -sf ../clang-$*/bin/clang++ $(@D)/clang++-$*
	ln -sf ../clang-$*/bin/clang $@

lint-workflows: $(ACTIONLINT)
	$(ACTIONLINT) examples/ci/github*.yml

$(ACTIONLINT):
	GOBIN="$(CURDIR)/$(@D)" CGO_ENABLED=0 $(GO) install -trimpath github.com/rhysd/actionlint/cmd/actionlint@$(ACTIONLINT_VERSION)
