version: "2"

run:
  build-tags: [slow, load]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - predeclared
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    modernize:
      disable: [stringsbuilder] # it takes every short loop for a hot one
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: tools/server/ # MCP has deprecated roots, but they are still how clients name a project
        linters: [staticcheck]
        text: "SA1019.*(Root|roots)"

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [sandbox-mcp]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
