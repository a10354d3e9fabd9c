# Two brokers that know nothing of each other are no cluster, and fail as one:
#   mqdrill run -p two-brokers.yaml --only '*/retain/stored'
nodes:
  - url: mqtt://127.0.0.1:{port}
    start: PATH=$PATH:/usr/sbin exec mosquitto -p {port}
  - url: mqtt://127.0.0.1:{port}
    start: PATH=$PATH:/usr/sbin exec mosquitto -p {port}

timing:
  patience: 5s
