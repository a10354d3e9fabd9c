# The gateway of gateway.yaml: BACKEND_PASSWORD=... mqdrill run -p profile-serve.yaml
gateway:
  endpoints:
    mqtt: {url: "mqtt://127.0.0.1:1883", username: backend, password: "${BACKEND_PASSWORD}", qos: [0, 1, 2]}
    stomp: {url: "stomp://127.0.0.1:61613", mountpoint: stomp/, qos: [0, 0]}
    coap: {url: "coap://127.0.0.1:5683", mountpoint: "sensors/${clientid}/", qos: [0, 1], max_payload: 2000}
  binary_payloads: true
  empty_payloads: true
  max_payload: 1000000
  separate_client_ids: true
