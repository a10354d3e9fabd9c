# A finding of `mqdrill explore`. Play it with: mqdrill replay FILE URL
format: 1
suite: mqtt5
kind: violation
requirement: MQTT-3.1.2-8
impact: loss
acceptable: "the will m1 of bob on \"b/b\" to reach cat, subscribed to \"+/+\""
seen: "it was lost: it never came"
seed: 1786063871514161458
history:
  - cat connects
  - bob connects lasting will=b/b
  - cat subscribes filter=+/+
  - bob connects lasting
