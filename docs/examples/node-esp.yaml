# Boards announce themselves on NodeESP/<id>/status, and their will says when they
# are gone. They take a command by its topic or as JSON, and answer on out/<command>.
# The latency of an answer is the round trip from its command.
#
#   mqdrill sim node-esp.yaml
format: 1
name: NodeESP boards
duration: 10m

groups:
  - name: boards
    count: 25
    link: delay=8ms,jitter=15ms,loss=1%
    keep_alive: 15s
    will:
      name: offline
      topic: NodeESP/{id}/status
      payload: offline
      qos: 1
      retain: true
    publish:
      - name: online
        topic: NodeESP/{id}/status
        payload: online
        on_connect: true
        qos: 1
        retain: true
        stamp: false
    subscribe:
      - topic: NodeESP/{id}/in/+
        qos: 1
        reply:
          - name: topic-answers
            topic: NodeESP/{id}/out/{1}
            payload: "{int 0 4095}"
            qos: 1
      - topic: NodeESP/{id}/in
        qos: 1
        reply:
          - name: json-answers
            topic: NodeESP/{id}/out/{json.command}
            payload: '{"pin":{json.pin},"ok":true}'
            qos: 1

  - name: controller
    publish:
      - name: topic-commands
        to: boards
        topic: NodeESP/{to}/in/analog
        payload: "34"
        every: 5s
        qos: 1
      - name: json-commands
        to: boards
        topic: NodeESP/{to}/in
        payload: '{"command":"{pick led relay}","pin":{int 2 27},"value":{int 0 1}}'
        every: 10s
        qos: 1
    subscribe:
      - {topic: NodeESP/+/status, qos: 1}
      - {topic: NodeESP/+/out/#, qos: 1}

# The access point restarts. Commands to a board that is away are lost, as it keeps no session.
outages:
  - {at: 4m, for: 10s, groups: [boards]}

thresholds:
  - online.received = 50
  - offline.received = 25
  - controller.lost <= 5%
  - topic-answers.p90 < 100ms
  - json-answers.p90 < 100ms
