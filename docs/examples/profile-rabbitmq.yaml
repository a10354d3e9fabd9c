# RabbitMQ 3 or 4 with its MQTT and STOMP plugins: mqdrill run -p profile-rabbitmq.yaml
targets:
  - mqtt://127.0.0.1:1883
  - stomp://127.0.0.1:61613
  - amqp://127.0.0.1:5672
credentials: {username: guest, password: guest}

gateway:
  endpoints:
    mqtt: {qos: [0, 1]}
    stomp: {prefix: /topic/, separator: .}
    amqp: {qos: [0, 1]}  # [1, 1] on RabbitMQ 3
  binary_payloads: true
  empty_payloads: true
  max_payload: 1000000
  separate_client_ids: true
