# Sensors by roads and in parks report over a mobile network. A dashboard takes
# every reading, and an alarm service only the particulates, each by a wildcard.
#
#   mqdrill sim air-quality.yaml
format: 1
name: Air quality
duration: 1h

groups:
  - name: roadside
    count: 120
    link: cellular
    persistent: true
    publish:
      - name: particulates
        topic: "{prefix}/air/roadside/{n}/pm25"
        payload: '{"sensor":"{id}","at":"{time}","pm25":{float 2.0 80.0}}'
        every: 30s
        qos: 1
      - name: climate
        topic: "{prefix}/air/roadside/{n}/climate"
        payload: '{"celsius":{float -5.0 35.0},"humidity":{int 20 95}}'
        every: 1m

  - name: parks
    count: 40
    link: nbiot
    persistent: true
    publish:
      - name: park-particulates
        topic: "{prefix}/air/parks/{n}/pm25"
        payload: '{"sensor":"{id}","at":"{time}","pm25":{float 1.0 30.0}}'
        every: 2m
        qos: 1

  - name: dashboard
    subscribe:
      - topic: "{prefix}/air/#"
        qos: 1

  - name: alarms
    subscribe:
      - topic: "{prefix}/air/+/+/pm25"
        qos: 1

outages:
  - {at: 20m, for: 90s, groups: [roadside], silent: true}

thresholds:
  - particulates.lost = 0
  - park-particulates.lost = 0
  - climate.lost <= 3%
  - particulates.p90 < 500ms
