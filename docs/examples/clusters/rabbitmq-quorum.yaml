# Quorum queues keep every confirmed message, over AMQP 0-9-1 and 1.0:
#   ./rabbitmq.sh mqdrill explore -p rabbitmq-quorum.yaml --disrupt kill --cases 3
nodes:
  - url: amqp://127.0.0.1:5671
    start: '"$CLUSTER" node 1'
    hooks: {isolate: '"$CLUSTER" partition add 1', heal: '"$CLUSTER" partition del 1'}
  - url: amqp://127.0.0.1:5672
    start: '"$CLUSTER" node 2'
    hooks: {isolate: '"$CLUSTER" partition add 2', heal: '"$CLUSTER" partition del 2'}
  - url: amqp://127.0.0.1:5673
    start: '"$CLUSTER" node 3'
    hooks: {isolate: '"$CLUSTER" partition add 3', heal: '"$CLUSTER" partition del 3'}
credentials: {username: guest, password: guest}

durability:
  survives: [stop, kill, pause, partition]
  queue_arguments: {x-queue-type: quorum}
