default:
  image: golang:1.26
  before_script:
    - go install github.com/mqdrill/mqdrill/runner/cmd/mqdrill@latest

certify:
  parallel: 3
  script:
    - mqdrill run mqtt://127.0.0.1:1883 --start ./your-broker --shard auto -o "shard-$CI_NODE_INDEX"
  allow_failure: {exit_codes: [1, 3]} # the merge is the gate, so a shard only has to leave its report
  artifacts:
    when: always
    paths: [shard-*]

gate:
  needs: [certify]
  script:
    - mqdrill report shard-*/report.json --known known.txt
  artifacts:
    when: always
    paths: [mqdrill-report]
    reports: {junit: mqdrill-report/junit.xml}
