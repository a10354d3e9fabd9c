# RabbitMQ gives a retained message only on the node that it was sent to, which this marks as the cluster's failure:
#   ./rabbitmq.sh mqdrill run -p rabbitmq-retained.yaml --only '*/retain/stored'
nodes:
  - url: mqtt://127.0.0.1:1881
    start: '"$CLUSTER" node 1'
  - url: mqtt://127.0.0.1:1882
    start: '"$CLUSTER" node 2'
  - url: mqtt://127.0.0.1:1883
    start: '"$CLUSTER" node 3'
credentials: {username: guest, password: guest}

timing:
  patience: 10s
