# Builds twice the projects of the catalogue that Debian carries, and compares the results.

CATALOGUE = benchmark bzip2 elfutils libdrm numactl opencl_icd_loader rocm_smi_lib sqlite xz zlib zstd
CATALOGUE_TESTS = rocprim_tests:test_basic hipcub_tests:test_hipcub_basic rocthrust_tests:pair.hip
# Debug compiles fastest, and has the most places for a path to leak into.
CATALOGUE_BUILD_TYPE ?= Debug

.PHONY: test-catalogue

# Outside the checkout, rockbuild reads its embedded catalogue. A failure leaves the folder, with the logs.
test-catalogue: build
	@scripts/need demo catalogue
	dir=$$(mktemp -d) && cd "$$dir" && \
	  "$(CURDIR)/bin/rockbuild" verify --profile debian --build-type $(CATALOGUE_BUILD_TYPE) $(CATALOGUE) && \
	  "$(CURDIR)/bin/rockbuild" verify hiprand rocprim_tests hipcub_tests rocthrust_tests $(CATALOGUE_TESTS:%=--target %) && \
	  rm -r "$$dir"
