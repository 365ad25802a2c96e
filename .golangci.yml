version: "2"
run:
  build-tags: [e2e]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocognit
    - gocritic
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    gocognit:
      min-complexity: 20
    lll:
      line-length: 120
    errcheck:
      # Nothing has been written to these, so their Close has nothing to report.
      exclude-functions:
        - (io.ReadCloser).Close
        - (net.Listener).Close
        - (net.Conn).Close
        - (*os.File).Close
        - (*google.golang.org/grpc.ClientConn).Close
        # Its Flush reports the errors.
        - fmt.Fprintln(*text/tabwriter.Writer)
  exclusions:
    rules:
      # Interceptor keeps all the steps of a stage call in one function, in the order in which they happen.
      - path: csi/delegate/delegate.go
        linters: [gocognit]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/nodeward/nodeward]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
