.PHONY: bench test-long

# BENCH="-only small" measures a part.
bench: build
	@scripts/need demo bench
	$(GO) run -trimpath ./bench $(BENCH)

# SEED chooses other edits and kills.
test-long:
	@scripts/need demo test
	$(GO) test -trimpath -timeout 3h -v ./e2e -run 'IncrementalEqualsClean|KilledAtAnyMoment' -sequences 200 -kills 200 -seed $(or $(SEED),1)
