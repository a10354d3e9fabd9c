"""An adapter for pika: mqdrill run --listen amqp://127.0.0.1 --adapter 'python3 pika_blocking.py'"""
import base64, json, os, queue, sys, threading
import pika

commands, connection = queue.Queue(), None
def tell(event, **fields): print(json.dumps({"event": event, **fields}), flush=True)
def encode(data): return base64.b64encode(data).decode()

def received(channel, method, p, body):
    properties = {"content_type": p.content_type, "response_topic": p.reply_to, "correlation_data": encode((p.correlation_id or "").encode())}
    tell("message", topic=method.routing_key, payload=encode(body), properties=properties, headers=list((p.headers or {}).items()))
    channel.basic_ack(method.delivery_tag)

def obey(c):
    global connection, channel
    if c["do"] == "connect":
        login = pika.PlainCredentials(c.get("username", "guest"), c.get("password", "guest"))
        connection = pika.BlockingConnection(pika.ConnectionParameters(c["host"], c["port"], credentials=login, heartbeat=c["keep_alive"]))
        channel = connection.channel()
        channel.confirm_delivery()
    if c["do"] in ("subscribe", "publish"): channel.queue_declare(c["topic"])
    if c["do"] == "subscribe": channel.basic_consume(c["topic"], received)
    if c["do"] == "publish": channel.basic_publish("", c["topic"], base64.b64decode(c["payload"]))
    if c["do"] == "disconnect": connection.close()

def read():
    for line in sys.stdin: commands.put(json.loads(line))
    os._exit(0)

tell("hello", suites=["amqp091"], can=["connect", "subscribe", "publish", "disconnect", "confirm", "properties"])
threading.Thread(target=read, daemon=True).start()
while True:
    c = None
    try:
        if connection and connection.is_open and commands.empty():
            connection.process_data_events(0.05)
            continue
        c = commands.get()
        obey(c)
        tell("done", id=c["id"])
    except (pika.exceptions.AMQPError, pika.exceptions.ChannelError, pika.adapters.utils.connection_workflow.AMQPConnectorException) as error:
        if c: tell("failed", id=c["id"], error=repr(error))
