name: conformance
on: [pull_request]

jobs:
  certify:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with: {go-version: "1.26"}
      - run: go install github.com/mqdrill/mqdrill/runner/cmd/mqdrill@latest
      # The merge is the gate, so a shard only has to leave its report.
      - run: mqdrill run mqtt://127.0.0.1:1883 --start ./your-broker --shard ${{ matrix.shard }}/3 -o shard || test -f shard/report.json
      - uses: actions/upload-artifact@v4
        with: {name: "shard-${{ matrix.shard }}", path: shard}

  gate:
    needs: certify
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with: {go-version: "1.26"}
      - run: go install github.com/mqdrill/mqdrill/runner/cmd/mqdrill@latest
      - uses: actions/download-artifact@v4
      - run: mqdrill report shard-*/report.json --known known.txt
      - if: always()
        run: cat mqdrill-report/report.md >>"$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: report, path: mqdrill-report}
