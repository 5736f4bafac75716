# Builds twice every project of the catalogue that Debian carries, and compares the results.

CATALOGUE = benchmark bzip2 elfutils libdrm numactl rocm_smi_lib xz zlib zstd
# Debug compiles fastest, and has the most places for a path to leak into.
CATALOGUE_BUILD_TYPE ?= Debug

.PHONY: test-catalogue

# Outside the checkout, rockbuild reads its embedded catalogue. A failure leaves the folder, with the logs.
test-catalogue: build
	@scripts/need demo catalogue
	dir=$$(mktemp -d) && cd "$$dir" && \
	  "$(CURDIR)/bin/rockbuild" verify --profile debian --build-type $(CATALOGUE_BUILD_TYPE) $(CATALOGUE) && \
	  "$(CURDIR)/bin/rockbuild" verify googletest hiprand && rm -r "$$dir"
