# Two listeners of one broker are a perfect cluster, and pass what two-brokers.yaml fails:
#   mqdrill run -p two-listeners.yaml --only '*/retain/stored'
nodes:
  - url: mqtt://127.0.0.1:18831
    start: |
      conf=${TMPDIR:-/tmp}/mqdrill-two-listeners.conf
      printf '%s\n' 'listener 18832 127.0.0.1' 'listener 18831 127.0.0.1' 'allow_anonymous true' >"$conf"
      PATH=$PATH:/usr/sbin exec mosquitto -c "$conf"
  - url: mqtt://127.0.0.1:18832

timing:
  patience: 5s
