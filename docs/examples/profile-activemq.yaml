# ActiveMQ Classic with MQTT and STOMP connectors: mqdrill run -p profile-activemq.yaml
targets:
  - mqtt://127.0.0.1:1883
  - stomp://127.0.0.1:61613

gateway:
  endpoints:
    mqtt: {qos: [0, 1, 2]}
    stomp: {prefix: /topic/, separator: ., qos: [1, 1]}
  binary_payloads: true
  empty_payloads: true
  max_payload: 1000000
