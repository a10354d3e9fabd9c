"""An adapter for stomp.py: mqdrill run --listen stomp://127.0.0.1 --adapter 'python3 stomp_py.py'"""
import base64, json, sys
import stomp

KINDS = {"stomp10": stomp.Connection10, "stomp11": stomp.Connection11, "stomp12": stomp.Connection12}
ACK_HEADERS = {"stomp10": ["message-id"], "stomp11": ["message-id", "subscription"], "stomp12": ["ack"]}
def tell(event, **fields): sys.stdout.write(json.dumps({"event": event, **fields}) + "\n"); sys.stdout.flush()

class Listener(stomp.ConnectionListener):
    def on_message(self, frame):
        tell("message", topic=frame.headers.get("destination", ""), payload=base64.b64encode(frame.body).decode(), headers=list(frame.headers.items()))
        conn.ack(*[frame.headers[name] for name in ACK_HEADERS[suite]])
    def on_receipt(self, frame):  # The receipt of a SEND is the id of its call.
        if frame.headers["receipt-id"].isdigit(): tell("done", id=int(frame.headers["receipt-id"]))
    def on_error(self, frame):
        if frame.headers.get("receipt-id", "").isdigit(): tell("failed", id=int(frame.headers["receipt-id"]), error=frame.headers.get("message", ""))

tell("hello", suites=list(KINDS), can=["connect", "subscribe", "publish", "disconnect", "confirm", "properties"])
for line in sys.stdin:
    c = json.loads(line)
    try:
        if c["do"] == "connect":
            suite = c["suite"]
            options = {} if suite == "stomp10" else {"heartbeats": (c["keep_alive"] * 1000,) * 2}
            conn = KINDS[suite]([(c["host"], c["port"])], auto_decode=False, **options)
            conn.set_listener("", Listener())
            conn.connect(c.get("username"), c.get("password"), wait=True)
        if c["do"] == "subscribe":
            conn.subscribe(c["topic"], id=str(c["id"]), ack="client" if suite == "stomp10" else "client-individual")
        if c["do"] == "publish":
            body, kind = base64.b64decode(c["payload"]), c.get("properties", {}).get("content_type", "application/octet-stream")
            conn.send(c["topic"], body.decode() if kind.startswith("text/") else body, content_type=kind, receipt=str(c["id"]))
            continue
        if c["do"] == "disconnect":
            conn.disconnect()
        tell("done", id=c["id"])
    except stomp.exception.StompException as error:
        tell("failed", id=c["id"], error=repr(error))
