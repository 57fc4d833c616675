version: "2"

run:
  timeout: 15m
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      # Imports point down the table in docs/architecture.md. Go itself refuses a cycle within a layer.
      rules:
        base:
          files: ["**/sidecar/internal/base/**", "!$test"]
          list-mode: lax
          allow: [dsh-mcp/sidecar/internal/base]
          deny: [{pkg: dsh-mcp/sidecar, desc: base knows nothing of the product}]
        run:
          files: ["**/sidecar/internal/run/**", "!$test"]
          list-mode: strict
          allow: [cmp, encoding/json, fmt, reflect, slices, strings, dsh-mcp/cordis$, dsh-mcp/sidecar/internal/base/textcut,
            dsh-mcp/sidecar/internal/fault, dsh-mcp/sidecar/internal/git/gittype, dsh-mcp/sidecar/internal/harness/fold]
        parts:
          files: ["**/sidecar/internal/answerschema/**", "**/sidecar/internal/config/**", "**/sidecar/internal/endpoint/**", "**/sidecar/internal/fault/**", "**/sidecar/internal/git/**", "**/sidecar/internal/harness/**", "**/sidecar/internal/scope/**", "**/sidecar/internal/search/**", "**/sidecar/internal/store/**", "!$test"]
          deny:
            - {pkg: dsh-mcp/sidecar/internal/admission, desc: a higher layer}
            - {pkg: dsh-mcp/sidecar/internal/approval, desc: a higher layer}
            - {pkg: dsh-mcp/sidecar/internal/auth$, desc: a higher layer}
            - {pkg: dsh-mcp/sidecar/internal/browse, desc: a higher layer}
            - {pkg: dsh-mcp/sidecar/internal/evidence, desc: a higher layer}
            - {pkg: dsh-mcp/sidecar/internal/landing, desc: a higher layer}
            - {pkg: dsh-mcp/sidecar/internal/reporting, desc: a higher layer}
            - {pkg: dsh-mcp/sidecar/internal/runner, desc: a higher layer}
            - {pkg: dsh-mcp/sidecar/internal/engine, desc: a higher layer}
            - {pkg: dsh-mcp/sidecar/internal/server, desc: a higher layer}
            - {pkg: dsh-mcp/sidecar/internal/relay, desc: a higher layer}
            - {pkg: dsh-mcp/sidecar/internal/client, desc: a higher layer}
        rules:
          files: ["**/sidecar/internal/admission/**", "**/sidecar/internal/approval/**", "**/sidecar/internal/auth/**", "**/sidecar/internal/browse/**", "**/sidecar/internal/evidence/**", "**/sidecar/internal/landing/**", "**/sidecar/internal/reporting/**", "**/sidecar/internal/review/**", "**/sidecar/internal/runner/**", "!$test"]
          deny:
            - {pkg: dsh-mcp/sidecar/internal/engine, desc: a higher layer}
            - {pkg: dsh-mcp/sidecar/internal/server, desc: a higher layer}
            - {pkg: dsh-mcp/sidecar/internal/relay, desc: a higher layer}
            - {pkg: dsh-mcp/sidecar/internal/client, desc: a higher layer}
        engine:
          files: ["**/sidecar/internal/engine/**", "!$test"]
          deny:
            - {pkg: dsh-mcp/sidecar/internal/server, desc: a higher layer}
            - {pkg: dsh-mcp/sidecar/internal/relay, desc: a higher layer}
            - {pkg: dsh-mcp/sidecar/internal/client, desc: a higher layer}
        server:
          files: ["**/sidecar/internal/server/**", "!$test"]
          deny:
            - {pkg: dsh-mcp/sidecar/internal/relay, desc: only wiring and clients know it}
            - {pkg: dsh-mcp/sidecar/internal/client, desc: only wiring and clients know it}
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - comments
      - std-error-handling
    rules:
      # The engine's test bench is meant to be imported so.
      - {path: _test\.go, linters: [revive], text: dot-imports}
      # Most clients have no other way to tell their folder.
      - linters: [staticcheck]
        text: the roots feature is deprecated

formatters:
  enable:
    - gofmt
    - goimports

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
