# Copy to .gitlab-ci.yml. The image is built from rockbuild's Dockerfile.
matrix:
  image:
    name: registry.example.com/rockbuild
    entrypoint: [""]
  parallel: 4
  variables:
    ROCKBUILD_CACHE_DIR: $CI_PROJECT_DIR/.rockbuild-cache # GitLab keeps only paths inside the project
    ROCKBUILD_CACHE_SIZE: 4GB
  cache:
    key: rockbuild-$CI_NODE_INDEX-of-$CI_NODE_TOTAL
    paths: [.rockbuild-cache]
    when: always # what was built before a failure is worth keeping too
  script:
    - git config --global --add safe.directory "$CI_PROJECT_DIR"
    - rockbuild matrix --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL"
  artifacts:
    when: on_failure
    paths: [build/logs]
