# Water meters on NB-IoT sleep in Queue Mode and send a reading each hour. The
# head end speaks MQTT through the gateway, and its commands wait until a meter wakes.
#
#   mqdrill sim lwm2m-meters.yaml
format: 1
name: Sleepy meters
duration: 1d
drain: 2h

groups:
  - name: meters
    protocol: lwm2m
    count: 50
    ramp: 10m
    link: nbiot
    sleep: 30m
    publish:
      - name: readings
        payload: '{"litres":{int 0 400},"battery":{float 3.1 3.6}}'
        every: 1h
        qos: 1
    subscribe:
      - qos: 1

  - name: head-end
    protocol: mqtt
    subscribe:
      - {topic: lwm2m/+/up/#, qos: 1}
    publish:
      - name: tariffs
        to: meters
        payload: '{"tariff":{int 1 3}}'
        every: 8h
        qos: 1

thresholds:
  - readings.lost <= 0.5%
  - readings.p90 < 10s
  - tariffs.delivered >= 99%
  - tariffs.max < 70m
