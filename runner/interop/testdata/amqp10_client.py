"""A client on python3-qpid-proton: amqp10_client.py URL ACTION."""

import sys
import uuid

from proton import Described, Message, decimal128, symbol, timestamp, ulong
from proton.handlers import MessagingHandler, TransactionHandler
from proton.reactor import Container, Selector
from proton.utils import BlockingConnection

url, action = sys.argv[1:]


def round_trip():
    """Uses a broker as an application would, and prints ok."""
    connection = BlockingConnection(url, timeout=30, heartbeat=2)
    sender, receiver = connection.create_sender("jobs"), connection.create_receiver("jobs")
    body = {"text": "é", "list": [1, 2.5, None, True], "id": uuid.uuid4(), "at": timestamp(1), "raw": b"\0" * 200_000,
            "kind": Described(symbol("a:b"), ulong(7)), "sum": decimal128(b"1" * 16)}
    sender.send(Message(body=body, properties={"k": 1}, durable=True))
    assert receiver.receive().body == body
    receiver.release(delivered=True)
    again = receiver.receive()
    assert (again.body, again.properties) == (body, {"k": 1})
    receiver.accept()

    replies = connection.create_receiver(None, dynamic=True)
    connection.create_sender(replies.remote_source.address).send(Message(body="reply"))
    assert replies.receive().body == "reply"
    replies.accept()

    Container(Device("transaction")).run()
    assert connection.create_receiver("readings").receive().body == READING
    connection.close()
    print("ok")


READING = "21.5 " * 300


class Device(MessagingHandler, TransactionHandler):
    """Carries out one of the suite's actions."""

    def __init__(self, action):
        super().__init__()
        self.action, self.left, self.transaction = action, 3, None

    def on_start(self, event):
        container = event.container
        self.connection = container.connect(url, reconnect=False, heartbeat=4)
        if self.action == "subscribe":
            container.create_receiver(self.connection, "readings", options=Selector("a = 1"))
        elif self.action == "dynamic_node":
            container.create_receiver(self.connection, None, dynamic=True)
        else:
            self.sender = container.create_sender(self.connection, "readings")
        if self.action == "transaction":
            container.declare_transaction(self.connection, handler=self)

    def on_sendable(self, event):
        while self.action == "publish" and self.left and event.sender.credit:
            event.sender.send(Message(body=READING))
            self.left -= 1
        if not self.left:
            event.sender.drained()

    def on_transaction_declared(self, event):
        self.transaction = event.transaction
        self.transaction.send(self.sender, Message(body=READING))
        self.transaction.commit()

    def on_transaction_committed(self, event):
        self.connection.close()


if action == "round-trip":
    round_trip()
else:
    Container(Device(action)).run()
