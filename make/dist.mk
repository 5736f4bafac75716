PREFIX ?= $(HOME)/.local
DIST = dist/rockbuild-linux-amd64 dist/rockbuild-linux-arm64

.PHONY: dist install $(DIST)

# The bytes depend on the sources, VERSION and the release of Go, and on nothing else.
dist: $(DIST)
	cd dist && sha256sum $(notdir $(DIST)) > SHA256SUMS

$(DIST): dist/rockbuild-linux-%:
	GOOS=linux GOARCH=$* GOAMD64=v1 GOARM64=v8.0 $(GO_BUILD) -buildvcs=false -o $@ ./cmd/rockbuild

install: build
	install -D -m 755 bin/rockbuild "$(DESTDIR)$(PREFIX)/bin/rockbuild"
