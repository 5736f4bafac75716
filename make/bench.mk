.PHONY: bench test-long

# BENCH="-only small" measures a part.
bench: build
	@scripts/need demo bench
	$(GO) run -trimpath ./bench $(BENCH)

# SEED repeats the edits and kills of an earlier run.
test-long:
	@scripts/need demo test
	ROCKBUILD_TEST_SEED=$(SEED) $(GO) test -trimpath -timeout 6h -v ./e2e -run 'IncrementalEqualsClean|KilledAtAnyMoment' -sequences 1000 -kills 200
