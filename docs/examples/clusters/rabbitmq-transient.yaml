# A transient queue goes with its node, confirmed messages and all, so this claim is broken:
#   ./rabbitmq.sh mqdrill explore -p rabbitmq-transient.yaml --disrupt kill --cases 1
nodes:
  - url: amqp://127.0.0.1:5671
    start: '"$CLUSTER" node 1'
  - url: amqp://127.0.0.1:5672
    start: '"$CLUSTER" node 2'
  - url: amqp://127.0.0.1:5673
    start: '"$CLUSTER" node 3'
credentials: {username: guest, password: guest}

durability:
  survives: [kill]
  transient: true

timing:
  patience: 20s
