# Each target installs the Debian packages that it lacks (scripts/packages), and Go if need be.

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
GO = PATH="$$(scripts/find-go):$$PATH" go
GO_BUILD = CGO_ENABLED=0 $(GO) build -trimpath -ldflags '-s -w -X main.release=$(VERSION)'
DEMO_TESTS = test_basic test_arg_index_iterator test_temporary_storage_partitioning
SEED := $(or $(SEED),$(shell date +%s))
LINT_VERSION = v2.15.0
LINT = .tools/golangci-lint-$(LINT_VERSION)/golangci-lint

.PHONY: build demo test lint

build:
	$(GO_BUILD) -o bin/rockbuild ./cmd/rockbuild

demo: build
	@scripts/need demo
	bin/rockbuild run hipcub hiprand_tests rocprim_tests $(DEMO_TESTS:%=--target rocprim_tests:%)
	@echo
	@echo "That built three of rocPRIM's test programs, in build/rocprim_tests/build/test/rocprim."
	@echo "All of them take hours on 2 cores. This builds the rest, and resumes if it is stopped:"
	@echo "  bin/rockbuild run rocprim_tests"

test:
	@scripts/need demo $(notdir $(wildcard scripts/packages/test*))
	@echo "The property tests take the seed $(SEED). To repeat them: make test SEED=$(SEED)"
	ROCKBUILD_TEST_SEED=$(SEED) $(GO) test -trimpath -count=1 -timeout 60m ./...
	$(GO) test -trimpath -count=1 -race ./orchestrator

lint: $(LINT)
	$(GO) vet -trimpath -tags "$(TAGS)" ./...
	PATH="$$(scripts/find-go):$$PATH" $(LINT) run --build-tags "$(TAGS)"

$(LINT):
	GOBIN="$(CURDIR)/$(@D)" $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

include $(wildcard make/*.mk)
