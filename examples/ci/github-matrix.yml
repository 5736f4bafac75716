# One job for each cell of the recipe file's matrix. The image is built from rockbuild's Dockerfile.
name: matrix
on: [push, pull_request]
permissions:
  contents: read
jobs:
  list:
    runs-on: ubuntu-latest
    container:
      image: registry.example.com/rockbuild
      options: --user root # the runner's folders are not writable by the image's user
    outputs:
      matrix: ${{ steps.list.outputs.matrix }}
    steps:
      - uses: actions/checkout@v4
      - id: list
        run: |
          matrix=$(rockbuild matrix --list --json)
          echo "matrix=$matrix" >>"$GITHUB_OUTPUT"
  build:
    needs: list
    name: ${{ matrix.cell }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.list.outputs.matrix) }}
    runs-on: ubuntu-latest
    container:
      image: registry.example.com/rockbuild
      options: --user root
    env:
      CELL: ${{ matrix.cell }}
      ROCKBUILD_CACHE_DIR: /tmp/rockbuild-cache
      ROCKBUILD_CACHE_SIZE: 1GB
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/cache@v4
        with:
          path: ${{ env.ROCKBUILD_CACHE_DIR }}
          key: rockbuild/${{ matrix.cell }}/${{ github.run_id }}
          restore-keys: rockbuild/${{ matrix.cell }}/
      - run: rockbuild matrix --cell "$CELL"
