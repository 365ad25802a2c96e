# Save this as .github/workflows/nodeward.yaml.
name: nodeward
on:
  pull_request:
  push:
    branches: [main]
  # An accepted risk can expire without any commit.
  schedule:
    - cron: "17 6 * * 1"
permissions:
  contents: read
  security-events: write
jobs:
  scan:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version: "1.26"
          cache: false
      - name: Install nodeward
        run: go install github.com/nodeward/nodeward/cmd/nodeward@v0.3.0
      - name: Render the charts
        id: render
        # Replace this with your own commands from step 1.
        run: |
          mkdir -p rendered
          helm template kured charts/kured --namespace kube-system >rendered/kured.yaml
      - name: Scan
        run: nodeward scan -f rendered --values accepted.yaml
      - name: Write SARIF
        id: sarif
        if: ${{ !cancelled() && steps.render.outcome == 'success' }}
        # GitHub ignores SARIF's suppressions, so jq removes the accepted risks.
        run: |
          nodeward scan -f rendered --values accepted.yaml -o sarif >all.sarif || test -s all.sarif
          jq 'del(.runs[].results[] | select(.suppressions))' all.sarif >nodeward.sarif
      - name: Upload SARIF
        if: ${{ !cancelled() && steps.sarif.outcome == 'success' }}
        uses: github/codeql-action/upload-sarif@v3
        with:
          sarif_file: nodeward.sarif
          category: nodeward
