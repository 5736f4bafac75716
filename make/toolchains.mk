# Other CMake releases and nvcc, from conda-forge, and a current HIP, from Debian testing.

CMAKE_RELEASES = 3.10 3.16 3.22 4
TAGS += toolchains

.PHONY: test-toolchains
test-toolchains: $(CMAKE_RELEASES:%=.tools/cmake-%/bin/cmake) .tools/cuda/bin/nvcc
	@scripts/need demo test test-toolchains
	$(GO) test -trimpath -count=1 -tags toolchains ./e2e -run TestToolchains
	PATH="$(CURDIR)/.tools/cuda/bin:$$PATH"; $(GO) test -trimpath -count=1 -tags toolchains ./toolchains/launcher -run CUDA
	for release in $(CMAKE_RELEASES); do \
	  (PATH="$(CURDIR)/.tools/cmake-$$release/bin:$$PATH"; cmake --version | head -n 1; \
	  $(GO) test -trimpath -count=1 ./e2e -run 'TestScripts/^anycmake-') || exit 1; \
	done

.tools/cmake-%/bin/cmake:
	micromamba create -q -y -p $(CURDIR)/.tools/cmake-$* -c conda-forge cmake=$*

.tools/cuda/bin/nvcc:
	micromamba create -q -y -p $(CURDIR)/.tools/cuda -c conda-forge cuda-version=13 cuda-nvcc-tools cuda-nvcc-impl cuda-cudart-dev cuda-cudart-static

.PHONY: test-current-hip clean-testing
test-current-hip: build
	@scripts/need current-hip
	scripts/in-debian-testing /mnt/scripts/check-current-hip

# Its files belong to root.
clean-testing:
	$$([ "$$(id -u)" = 0 ] || echo sudo) rm -rf --one-file-system .tools/debian-testing
