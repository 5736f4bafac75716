ACTIONLINT_VERSION = v1.7.12
ACTIONLINT = .tools/actionlint-$(ACTIONLINT_VERSION)/actionlint
MATRIX_CMAKE = .tools/matrix-cmake-3.16
# The old CMake comes last, so that it stands in for nothing else.
MATRIX = PATH="$$PATH:$(CURDIR)/$(MATRIX_CMAKE)/bin" bin/rockbuild matrix -f examples/matrix/recipes.toml

.PHONY: bench-matrix matrix test-matrix matrix-tools lint-workflows

matrix: matrix-tools
	$(MATRIX) $(MATRIX_FLAGS)

# Between them, these cells have both values of every axis, and both families of compiler.
test-matrix: matrix-tools
	$(MATRIX) --cell 'gcc-11-*-Debug-*-32bit-BUILD_GMOCK=ON,clang-15-*-c++17-64bit-BUILD_GMOCK=OFF'

bench-matrix: matrix-tools
	@scripts/need bench
	PATH="$$PATH:$(CURDIR)/$(MATRIX_CMAKE)/bin"; $(GO) run -trimpath ./bench -only matrix

matrix-tools: build $(MATRIX_CMAKE)/bin/cmake
	@scripts/need matrix

$(MATRIX_CMAKE)/bin/cmake:
	micromamba create -y -q -p "$(CURDIR)/$(MATRIX_CMAKE)" -c conda-forge 'cmake=3.16'

lint-workflows: $(ACTIONLINT)
	$(ACTIONLINT) examples/ci/github*.yml

$(ACTIONLINT):
	GOBIN="$(CURDIR)/$(@D)" CGO_ENABLED=0 $(GO) install -trimpath github.com/rhysd/actionlint/cmd/actionlint@$(ACTIONLINT_VERSION)
