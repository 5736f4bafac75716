# Copy to .github/workflows/build.yml. The image is built from rockbuild's Dockerfile.
name: build
on: [push, pull_request]
permissions:
  contents: read
jobs:
  build:
    runs-on: ubuntu-latest
    container:
      image: registry.example.com/rockbuild
      options: --user root # the runner's folders are not writable by the image's user
    env:
      ROCKBUILD_CACHE_DIR: /tmp/rockbuild-cache
      ROCKBUILD_CACHE_SIZE: 4GB
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/cache/restore@v4
        id: cache
        with:
          path: ${{ env.ROCKBUILD_CACHE_DIR }}
          key: rockbuild-all-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: rockbuild-all-
      - run: rockbuild run --keep-going
      - uses: actions/cache/save@v4
        if: always() # what was built before a failure is worth keeping too
        with:
          path: ${{ env.ROCKBUILD_CACHE_DIR }}
          key: ${{ steps.cache.outputs.cache-primary-key }}
