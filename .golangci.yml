version: "2"

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - forbidigo
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    staticcheck:
      dot-import-whitelist: [github.com/onsi/gomega]
    misspell:
      ignore-rules: [mosquitto]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: package-comments
        - name: context-as-argument
        - name: error-return
        - name: error-naming
        - name: indent-error-flow
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-naming
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$
          msg: codecs, peers and specs take the time from their loop, which may be virtual
        - pattern: ^(gomega\.(Expect|Eventually|Consistently)|ginkgo\.By)$
          msg: specs run side by side; use the session's own Expect and Note
    depguard:
      rules:
        codec:
          files: ["${base-path}/codec/**", "!$test"]
          deny:
            - pkg: github.com/mqdrill/mqdrill/netem
            - pkg: github.com/mqdrill/mqdrill/internal/netem
            - pkg: github.com/mqdrill/mqdrill/sim
            - pkg: github.com/mqdrill/mqdrill/internal/sim
            - pkg: github.com/mqdrill/mqdrill/vectors
            - pkg: github.com/mqdrill/mqdrill/internal/vectors
            - pkg: github.com/mqdrill/mqdrill/reports
            - pkg: github.com/mqdrill/mqdrill/internal/reports
            - pkg: github.com/mqdrill/mqdrill/specs
            - pkg: github.com/mqdrill/mqdrill/internal/specs
            - pkg: github.com/mqdrill/mqdrill/runner
        netem:
          files: ["${base-path}/netem/**", "${base-path}/internal/netem/**"]
          deny:
            - pkg: github.com/mqdrill/mqdrill/sim
            - pkg: github.com/mqdrill/mqdrill/internal/sim
            - pkg: github.com/mqdrill/mqdrill/vectors
            - pkg: github.com/mqdrill/mqdrill/internal/vectors
            - pkg: github.com/mqdrill/mqdrill/reports
            - pkg: github.com/mqdrill/mqdrill/internal/reports
            - pkg: github.com/mqdrill/mqdrill/specs
            - pkg: github.com/mqdrill/mqdrill/internal/specs
            - pkg: github.com/mqdrill/mqdrill/runner
        sim:
          files: ["${base-path}/sim/**", "${base-path}/internal/sim/**"]
          deny:
            - pkg: github.com/mqdrill/mqdrill/vectors
            - pkg: github.com/mqdrill/mqdrill/internal/vectors
            - pkg: github.com/mqdrill/mqdrill/reports
            - pkg: github.com/mqdrill/mqdrill/internal/reports
            - pkg: github.com/mqdrill/mqdrill/specs
            - pkg: github.com/mqdrill/mqdrill/internal/specs
            - pkg: github.com/mqdrill/mqdrill/runner
        vectors:
          files: ["${base-path}/vectors/**", "${base-path}/internal/vectors/**"]
          deny:
            - pkg: github.com/mqdrill/mqdrill/netem
            - pkg: github.com/mqdrill/mqdrill/internal/netem
            - pkg: github.com/mqdrill/mqdrill/sim
            - pkg: github.com/mqdrill/mqdrill/internal/sim
            - pkg: github.com/mqdrill/mqdrill/reports
            - pkg: github.com/mqdrill/mqdrill/internal/reports
            - pkg: github.com/mqdrill/mqdrill/specs
            - pkg: github.com/mqdrill/mqdrill/internal/specs
            - pkg: github.com/mqdrill/mqdrill/runner
        reports:
          files: ["${base-path}/reports/**", "${base-path}/internal/reports/**"]
          deny:
            - pkg: github.com/mqdrill/mqdrill/codec
            - pkg: github.com/mqdrill/mqdrill/netem
            - pkg: github.com/mqdrill/mqdrill/internal/netem
            - pkg: github.com/mqdrill/mqdrill/sim
            - pkg: github.com/mqdrill/mqdrill/internal/sim
            - pkg: github.com/mqdrill/mqdrill/vectors
            - pkg: github.com/mqdrill/mqdrill/internal/vectors
            - pkg: github.com/mqdrill/mqdrill/specs
            - pkg: github.com/mqdrill/mqdrill/internal/specs
            - pkg: github.com/mqdrill/mqdrill/runner
        specs:
          files: ["${base-path}/specs/**", "${base-path}/internal/specs/**", "!$test"]
          deny:
            - pkg: github.com/mqdrill/mqdrill/runner
  exclusions:
    presets: [std-error-handling]
    rules:
      # These own the wall clock. Handshakes and certificates have no virtual time.
      - path: (^|/)(netem/|runner/|specs/(shell|greet|pacing)/|specs/internal/secure/|specs/[a-z_]+\.go$)
        linters: [forbidigo]

formatters:
  enable: [gofmt]
