.PHONY: bench test-long

# BENCH="-only small" measures a part.
bench: build .tools/conan/bin/conan .tools/llvm-17/bin/clang
	@scripts/need demo bench
	PATH="$$PATH:$(CURDIR)/.tools/conan/bin"; $(GO) run -trimpath ./bench $(BENCH)

.tools/conan/bin/conan:
	micromamba create -q -y -p $(CURDIR)/.tools/conan -c conda-forge conan

.tools/llvm-17/bin/clang:
	micromamba create -q -y -p $(CURDIR)/.tools/llvm-17 -c conda-forge llvmdev=17.0.6 clangdev=17.0.6 lld=17.0.6

# SEED repeats the edits and kills of an earlier run.
test-long:
	@scripts/need demo test
	ROCKBUILD_TEST_SEED=$(SEED) $(GO) test -trimpath -timeout 6h -v ./e2e -run 'IncrementalEqualsClean|KilledAtAnyMoment' -sequences 1000 -kills 200
