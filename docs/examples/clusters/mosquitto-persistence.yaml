# Mosquitto with persistence writes its queues to disk when it is stopped, and otherwise every 30 minutes. So the claim holds in
#   mqdrill explore -p mosquitto-persistence.yaml --disrupt stop --cases 2
# and is broken in
#   mqdrill explore -p mosquitto-persistence.yaml --disrupt kill --cases 1
nodes:
  - url: mqtt://127.0.0.1:{port}
    start: |
      dir=${TMPDIR:-/tmp}/mqdrill-mosquitto-{port}
      mkdir -p "$dir" && cd "$dir" || exit
      printf '%s\n' 'listener {port} 127.0.0.1' 'allow_anonymous true' "user $(id -un)" 'persistence true' >mosquitto.conf
      PATH=$PATH:/usr/sbin exec mosquitto -c mosquitto.conf

durability:
  survives: [stop, kill]
  ordered: true

timing:
  patience: 5s  # how long a missing message is waited for
