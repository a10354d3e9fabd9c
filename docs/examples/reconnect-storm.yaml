# A network outage cuts off 2,000 devices at once. They come back with back-off to a
# broker that admits 50 connections a second, and each sends what it has stored.
#
#   mqdrill sim reconnect-storm.yaml
format: 1
name: Reconnect storm
duration: 6m

gateway_limits:
  connection_rate: 50

groups:
  - name: devices
    count: 2000
    ramp: 1m
    link: cellular
    keep_alive: 30s
    persistent: true
    will:
      name: gone
      topic: "{prefix}/presence/{n}"
      payload: gone
    publish:
      - name: telemetry
        topic: "{prefix}/telemetry/{n}"
        size: 120
        every: 20s
        qos: 1

  - name: backend
    subscribe:
      - {topic: "{prefix}/#", qos: 1}

outages:
  - {at: 2m, for: 45s, groups: [devices]}

thresholds:
  - telemetry.lost = 0
  - telemetry.duplicated <= 1%
  - telemetry.max < 5m
  - devices.connects = 4000
