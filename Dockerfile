# rockbuild with Debian's HIP compiler. See docs/ci.md.
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=unknown
RUN make build VERSION="$VERSION"

FROM debian:12-slim
# Further Debian packages, such as the compilers of a matrix.
ARG PACKAGES=
COPY scripts /tmp/scripts
# zstd lets GitHub's cache action compress well.
RUN echo "ccache make pkg-config zstd $PACKAGES" >/tmp/scripts/packages/image \
    && /tmp/scripts/need demo image \
    && rm -rf /tmp/scripts /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 builder \
    && install -d -o builder /project
COPY --from=build /src/bin/rockbuild /usr/local/bin/rockbuild
USER 1000
WORKDIR /project
ENTRYPOINT ["rockbuild"]
CMD ["help"]
