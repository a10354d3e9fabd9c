# BACKEND_PASSWORD=... mqdrill serve -c gateway.yaml
api:
  listen: 127.0.0.1:18083

gateways:
  - name: mqtt
    listeners:
      - url: mqtt://127.0.0.1:1883
      - url: mqtt+ws://127.0.0.1:8083
    authenticators:
      - users:
          backend: ${BACKEND_PASSWORD}
      - allow: {clientid: "sensor-*", anonymous: true}
    limits: {max_connections: 10000, connection_rate: 1000}

  - name: stomp
    listeners:
      - url: stomp://127.0.0.1:61613
    mountpoint: stomp/

  - name: coap
    listeners:
      - url: coap://127.0.0.1:5683
    mountpoint: sensors/${clientid}/
    limits: {packet_rate: 50, idle_timeout: 1h}
    faults: {net: cellular}

  - name: jt808
    listeners:
      - url: jt808://127.0.0.1:6808
    mountpoint: trucks/${phone}/
    settings: {jt808_uplink: up, jt808_downlink: dn}

# The first rule that applies decides. Topics are written with their mountpoints.
rules:
  - allow: all
    topics: ["#", "$events/#"]
    for: {gateway: mqtt, username: backend}
  - allow: all
    topics: ["sensors/${clientid}/#"]
  - deny: all
    topics: ["#"]
    for: {gateway: mqtt}
