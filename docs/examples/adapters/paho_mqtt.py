"""An adapter for Eclipse Paho: mqdrill run --listen mqtt://127.0.0.1 --adapter 'python3 paho_mqtt.py'"""
import base64, json, os, queue, sys, threading
import paho.mqtt.client as mqtt
from paho.mqtt.packettypes import PacketTypes

work, calls = queue.Queue(), {}  # The main thread does all the work, so no answer overtakes its call.
threading.excepthook = lambda e: (sys.excepthook(*e[:3]), os._exit(1))  # Paho's thread has died: that is a crash.
def tell(event, **fields): print(json.dumps({"event": event, **fields}), flush=True)
def answer(id, error=None): tell("failed", id=id, error=str(error)) if error else tell("done", id=id)
def settle(mid, error=None): work.put(lambda: answer(calls[mid], error))
def refusal(code): return code if getattr(code, "value", code) >= 0x80 else None
def encode(data): return base64.b64encode(data).decode()

def received(m):
    p = getattr(m, "properties", None)
    names = {"ContentType": "content_type", "ResponseTopic": "response_topic"}
    properties = {ours: getattr(p, name) for name, ours in names.items() if hasattr(p, name)}
    if hasattr(p, "CorrelationData"): properties["correlation_data"] = encode(p.CorrelationData)
    tell("message", topic=m.topic, payload=encode(m.payload), properties=properties, headers=getattr(p, "UserProperty", []))

def connect(c):
    global client
    options = {}
    if c["suite"] == "mqtt5":
        client = mqtt.Client(client_id=c["client_id"], protocol=mqtt.MQTTv5)
        options = {"clean_start": c["clean"], "properties": mqtt.Properties(PacketTypes.CONNECT)}
        options["properties"].SessionExpiryInterval = 0 if c["clean"] else 300
    else:
        client = mqtt.Client(client_id=c["client_id"], clean_session=c["clean"])
    client.username_pw_set(c.get("username"), c.get("password"))
    client.on_connect = lambda _, __, flags, code, *rest: work.put(lambda: answer(c["id"], None if code == 0 else code))
    client.on_subscribe = lambda _, __, mid, codes, *rest: settle(mid, refusal(codes[0]))
    client.on_publish = lambda _, __, mid: settle(mid)
    client.on_message = lambda _, __, m: work.put(lambda: received(m))
    client.connect_async(c["host"], c["port"], c["keep_alive"], **options)
    client.loop_start()

def obey(c):
    try:
        if c["do"] == "connect": connect(c)
        if c["do"] == "subscribe": calls[client.subscribe(c["topic"], c["qos"])[1]] = c["id"]
        if c["do"] == "publish": calls[client.publish(c["topic"], base64.b64decode(c["payload"]), c["qos"], c["retain"]).mid] = c["id"]
        if c["do"] == "disconnect": answer(c["id"], client.disconnect())
    except ValueError as error:
        answer(c["id"], error)

def read():
    for line in sys.stdin: work.put(lambda c=json.loads(line): obey(c))
    os._exit(0)

tell("hello", suites=["mqtt311", "mqtt5"], can=["connect", "subscribe", "publish", "disconnect", "confirm", "properties"])
threading.Thread(target=read, daemon=True).start()
while True: work.get()()
