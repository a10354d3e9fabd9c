"""An MQTT-SN client that only finds its gateway in a group and connects, as 6.1 says. It shares no code with mqdrill."""
import random, select, socket, sys, time

SEARCHGW, GWINFO = b"\x03\x01\x01", 2
address, port = sys.argv[1].split(":")
group, loopback = (address, int(port)), socket.inet_aton("127.0.0.1")
own, heard = socket.socket(type=socket.SOCK_DGRAM), socket.socket(type=socket.SOCK_DGRAM)
own.bind(("127.0.0.1", 0))
own.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, loopback)
heard.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
heard.bind(group)
heard.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, socket.inet_aton(address) + loopback)


def delayed():
    return time.monotonic() + random.uniform(1, 2)


due, known, end = {SEARCHGW: delayed()}, None, time.monotonic() + 60
while time.monotonic() < end:
    for message in [m for m, at in due.items() if at <= time.monotonic()]:
        own.sendto(message, group)
        del due[message]
    if not select.select([heard], [], [], 0.05)[0]:
        continue
    message, sender = heard.recvfrom(100)
    if sender == own.getsockname():
        continue
    if message == SEARCHGW:
        due.pop(SEARCHGW, None)
        if known:
            due.setdefault(known, delayed())
    elif message[1] == GWINFO:
        due.clear()
        if not known:
            known = bytes([9, GWINFO, message[2]]) + socket.inet_aton(sender[0]) + sender[1].to_bytes(2, "big")
            own.sendto(b"\x08\x04\x04\x01\x00\x3cpy", sender)
