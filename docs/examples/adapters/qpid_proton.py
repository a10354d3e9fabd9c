"""An adapter for Qpid Proton: mqdrill run --listen 'amqp://127.0.0.1?version=1.0' --adapter 'python3 qpid_proton.py'"""
import base64, json, os, sys, threading
from proton import Message
from proton.handlers import MessagingHandler
from proton.reactor import ApplicationEvent, Container, EventInjector

def tell(event, **fields): print(json.dumps({"event": event, **fields}), flush=True)
def encode(data): return base64.b64encode(data).decode()
def answer(waiter, error=None):  # Each connection, link and delivery knows the call that waits for it.
    if hasattr(waiter, "call"): tell("failed", id=waiter.call, error=str(error)) if error else tell("done", id=waiter.call)

class Adapter(MessagingHandler):
    def on_command(self, event):
        c = event.subject
        if c["do"] == "connect":
            login = {"user": c["username"], "password": c["password"]} if "username" in c else {}
            self.conn, self.senders = container.connect(f"{c['host']}:{c['port']}", reconnect=False, **login), {}
            self.conn.call = c["id"]
        if c["do"] == "subscribe":
            container.create_receiver(self.conn, c["topic"]).call = c["id"]
        if c["do"] == "publish":
            if c["topic"] not in self.senders: self.senders[c["topic"]] = container.create_sender(self.conn, c["topic"])
            self.senders[c["topic"]].send(Message(body=base64.b64decode(c["payload"]), inferred=True)).call = c["id"]

    def on_message(self, event):
        m = event.message
        properties = {"content_type": m.content_type, "response_topic": m.reply_to, "correlation_data": encode(m.correlation_id or b"")}
        tell("message", topic=event.link.source.address, payload=encode(m.body or b""), properties=properties, headers=list((m.properties or {}).items()))

    def on_connection_opened(self, event): answer(event.connection)
    def on_transport_error(self, event): answer(event.connection, event.transport.condition or "the connection has ended")
    def on_link_opened(self, event): answer(event.link, event.link.remote_source.address is None and "there is no source")
    def on_link_error(self, event): answer(event.link, event.link.remote_condition)
    def on_accepted(self, event): answer(event.delivery)
    def on_rejected(self, event): answer(event.delivery, "rejected")
    def on_released(self, event): answer(event.delivery, "released or modified")

def read():
    for line in sys.stdin: commands.trigger(ApplicationEvent("command", subject=json.loads(line)))
    os._exit(0)

container, commands = Container(Adapter()), EventInjector()
container.selectable(commands)
tell("hello", suites=["amqp10"], can=["connect", "subscribe", "publish", "confirm", "properties"])
threading.Thread(target=read, daemon=True).start()
container.run()
