version: "2"
run:
  tests: true
  timeout: 15m
linters:
  default: standard
  enable: [depguard, errorlint, misspell, nilerr, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
    rules: [{ path: _test\.go, linters: [misspell] }] # they try typing errors
  settings:
    depguard:
      # Imports point down: cmd, orchestrator, then three packages that do not know each other, then internal.
      rules:
        orchestrator:
          files: ["**/orchestrator/**"]
          deny: [{ pkg: rockbuild/cmd }]
        recipes:
          files: ["**/recipes/**"]
          deny: [{ pkg: rockbuild/cmd }, { pkg: rockbuild/orchestrator }, { pkg: rockbuild/toolchains }, { pkg: rockbuild/stage }]
        toolchains:
          files: ["**/toolchains/**", "!$test"] # the launcher is tested under the real observer
          deny: [{ pkg: rockbuild/cmd }, { pkg: rockbuild/orchestrator }, { pkg: rockbuild/recipes }, { pkg: rockbuild/stage }]
        stage:
          files: ["**/stage/**"]
          deny: [{ pkg: rockbuild/cmd }, { pkg: rockbuild/orchestrator }, { pkg: rockbuild/recipes }, { pkg: rockbuild/toolchains }]
        internal:
          files: ["**/internal/**"]
          deny: [{ pkg: rockbuild/cmd }, { pkg: rockbuild/orchestrator }, { pkg: rockbuild/recipes }, { pkg: rockbuild/toolchains }, { pkg: rockbuild/stage }]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
