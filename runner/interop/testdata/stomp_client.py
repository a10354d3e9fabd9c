"""python3-stomp as a client under test: stomp_client.py VERSION HOST PORT ACTION [CA_FILE]"""
import queue
import ssl
import sys
import threading

import stomp

version, host, port, action, *ca = sys.argv[1:]
kind = {"1.0": stomp.Connection10, "1.1": stomp.Connection11, "1.2": stomp.Connection12}[version]
options = {} if version == "1.0" else {"heartbeats": (1000, 1000)}
conn = kind([(host, int(port))], auto_decode=False, **options)
if ca:
    # The library reads and writes one socket from two threads, which races with the session tickets of TLS 1.3.
    stomp.transport.DEFAULT_SSL_VERSION = ssl.PROTOCOL_TLSv1_2
    conn.set_ssl([(host, int(port))], ca_certs=ca[0])
inbox, ended = queue.Queue(), threading.Event()
mode = "client" if version == "1.0" else "client-individual"


def answer(verb, frame):
    names = {"1.0": ["message-id"], "1.1": ["message-id", "subscription"], "1.2": ["ack"]}[version]
    verb(*[frame.headers[name] for name in names])


class Listener(stomp.ConnectionListener):
    def on_message(self, frame):
        if action == "round-trip":
            inbox.put(frame)
        else:
            answer(conn.nack if action == "reject" else conn.ack, frame)

    def on_disconnected(self):
        ended.set()


def send(body, **headers):
    conn.send("/queue/a", body, content_type="application/octet-stream", **headers)


def transact():
    kept, dropped = conn.begin(), conn.begin()
    send(b"dropped", transaction=dropped)
    send(b"kept", transaction=kept)
    conn.abort(dropped)
    conn.commit(kept)


def round_trip():
    conn.subscribe("/queue/a", id="1", ack=mode)
    note = "plain" if version == "1.0" else "a:b\nc"
    send(b"a\0b\xff", note=note)
    frame = inbox.get(timeout=20)
    assert (frame.body, frame.headers["note"]) == (b"a\0b\xff", note), frame
    if version != "1.0":
        answer(conn.nack, frame)
        frame = inbox.get(timeout=20)
        assert frame.body == b"a\0b\xff", frame
    answer(conn.ack, frame)
    transact()
    frame = inbox.get(timeout=20)
    assert frame.body == b"kept", frame
    answer(conn.ack, frame)
    conn.disconnect()
    print("done")


conn.set_listener("", Listener())
conn.connect(wait=True)
if action == "round-trip":
    round_trip()
elif action == "publish":
    send("21 °C".encode(), taken="12:00")
elif action in ("acknowledge", "reject", "unsubscribe"):
    conn.subscribe("/queue/a", id="1", ack=mode)
    if action == "unsubscribe":
        conn.unsubscribe(id="1")
elif action == "transact":
    transact()
elif action == "disconnect":
    conn.disconnect()
ended.wait(30)
