// A WebSocket front for a server of CoAP over TCP: node coap_websocket.js PORT TCP_PORT. It sends each message in two fragments.
const net = require("net");
const { WebSocketServer, Server } = require("ws");
const [port, tcpPort] = process.argv.slice(2).map(Number);
const bases = { 13: [1, 13], 14: [2, 269], 15: [4, 65805] };

function withLength(message) {
  const tokenLength = message[0] & 15, n = Math.max(message.length - 2 - tokenLength, 0);
  const nibble = n < 13 ? n : n < 269 ? 13 : n < 65805 ? 14 : 15, [size, base] = bases[nibble] || [0, 0];
  const head = Buffer.alloc(1 + size, nibble << 4 | tokenLength);
  if (size) head.writeUIntBE(n - base, 1, size);
  return Buffer.concat([head, message.subarray(1)]);
}

new (WebSocketServer || Server)({ host: "127.0.0.1", port, path: "/.well-known/coap", handleProtocols: () => "coap" }).on("connection", (ws) => {
  const tcp = net.connect(tcpPort, "127.0.0.1").setNoDelay();
  let held = Buffer.alloc(0);
  tcp.on("data", (data) => {
    for (held = Buffer.concat([held, data]); held.length > 0; ) {
      const [size, base] = bases[held[0] >> 4] || [0, held[0] >> 4];
      if (held.length < 1 + size) return;
      const end = 2 + size + (held[0] & 15) + base + (size ? held.readUIntBE(1, size) : 0);
      if (held.length < end) return;
      ws.send(Buffer.from([held[0] & 15]), { fin: false });
      ws.send(held.subarray(1 + size, end));
      held = held.subarray(end);
    }
  });
  ws.on("message", (message) => tcp.write(withLength(message)));
  tcp.on("close", () => ws.close()).on("error", () => {});
  ws.on("close", () => tcp.end()).on("error", () => {});
});
