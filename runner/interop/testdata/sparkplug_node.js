// An edge node on npm's sparkplug-client: node sparkplug_node.js HOST PORT ACTION
// The library makes the session: will, subscriptions, seq and bdSeq. The metrics are ours.
const [host, port, action] = process.argv.slice(2);
const client = require("sparkplug-client").newClient({
  serverUrl: `tcp://${host}:${port}`, username: "node", password: "none", clientId: "node",
  groupId: "plant", edgeNode: "gateway", publishDeath: true, keepalive: 30, mqttOptions: { reconnectPeriod: 10 },
});

const motor = (isDefinition) => ({
  version: "1.0", isDefinition, ...(isDefinition ? {} : { templateRef: "Motor" }),
  metrics: [{ name: "Speed", type: "UInt16", value: 1450 }],
  parameters: [{ name: "Poles", type: "UInt8", value: 4 }],
});
const node = [
  { name: "Count", alias: 1, type: "Int64", value: 0 },
  { name: "Setpoint", alias: 2, type: "Int32", value: 20, properties: { Quality: { type: "Int32", value: 192 } } },
  { name: "Node Control/Rebirth", type: "Boolean", value: false },
  { name: "Offset", alias: 3, type: "Int8", value: -8 },
  { name: "Hours", alias: 4, type: "UInt32", value: 4000000000 },
  { name: "Shifts", alias: 5, type: "DataSet", value: { numOfColumns: 1, columns: ["shift"], types: ["String"], rows: [["early"]] } },
  { name: "Motor", alias: 6, type: "Template", value: motor(true) },
];
const press = [
  { name: "Strokes", alias: 7, type: "Int64", value: 0 },
  { name: "Enabled", alias: 8, type: "Boolean", value: true },
  { name: "Drive", alias: 9, type: "Template", value: motor(false) },
];

const payload = (metrics) => ({ timestamp: Date.now(), metrics: metrics.map((m) => ({ ...m, timestamp: Date.now() })) });
function set(metrics, alias, value) {
  const metric = metrics.find((m) => m.alias === alias);
  if (!metric || !client.connected) return;
  metric.value = value;
  const data = payload([{ alias, type: metric.type, value }]); // the library needs the type, and sends it
  if (metrics === node) client.publishNodeData(data);
  else client.publishDeviceData("press", data);
}
function births() {
  client.publishNodeBirth(payload(node));
  client.publishDeviceBirth("press", payload(press));
}

client.on("birth", births);
client.on("ncmd", (p) => p.metrics.forEach((m) => (m.name === "Node Control/Rebirth" ? births() : set(node, Number(m.alias), m.value))));
client.on("dcmd", (_, p) => p.metrics.forEach((m) => set(press, Number(m.alias), m.value)));
client.once("birth", () => {
  if (action === "disconnect") return setTimeout(() => client.stop(), 200);
  if (action === "lose_device") return setTimeout(() => client.publishDeviceDeath("press", { timestamp: Date.now() }), 200);
  let count = 0;
  setInterval(() => { set(node, 1, ++count); set(press, 7, count); }, action === "stream" ? 5 : 200);
});
