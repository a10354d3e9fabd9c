default:
  image: golang:1.26
  before_script:
    - go install github.com/mqdrill/mqdrill/runner/cmd/mqdrill@latest

certify:
  parallel: 3
  script:
    # The merge is the gate, so a shard only has to leave its report.
    - mqdrill run mqtt://127.0.0.1:1883 --start ./your-broker --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" -o "shard-$CI_NODE_INDEX"
      || test -f "shard-$CI_NODE_INDEX/report.json"
  artifacts:
    paths: [shard-*]

gate:
  needs: [certify]
  script:
    - mqdrill report shard-*/report.json --known known.txt
  artifacts:
    when: always
    paths: [mqdrill-report]
    reports: {junit: mqdrill-report/junit.xml}
