// A sound host application on npm's mqtt and sparkplug-payload: node sparkplug_host.js HOST PORT ACTION
const [host, port, action] = process.argv.slice(2);
const codec = require("sparkplug-payload").get("spBv1.0");
const { Payload } = require("sparkplug-payload/lib/sparkplugPayloadProto").org.eclipse.tahu.protobuf;
const topic = "spBv1.0/STATE/scada", reorderTimeout = 3000, kept = { qos: 1, retain: true };
const state = (online, timestamp) => JSON.stringify({ online, timestamp });

function session() {
  const since = Date.now(), nodes = {};
  const client = require("mqtt").connect(`tcp://${host}:${port}`, {
    protocolVersion: 5, reconnectPeriod: 0, will: { topic, payload: state(false, since), ...kept },
  });
  // The generated encoder, as encodePayload writes a datatype, which a command should leave out.
  const command = (to, metric) => client.publish(to, Buffer.from(Payload.encode({ timestamp: Date.now(), metrics: [metric] }).finish()));
  const leave = () => client.publish(topic, state(false, Date.now()), kept, () => client.end());

  client.on("error", () => {});
  client.once("close", () => action !== "disconnect" && session());
  client.on("connect", () => client.subscribe("spBv1.0/#", { qos: 1 }, () => {
    client.publish(topic, state(true, since), kept, () => action === "disconnect" && leave());
  }));
  client.on("message", (name, bytes) => {
    if (name === topic) return action !== "disconnect" && !JSON.parse(bytes).online && client.publish(topic, state(true, since), kept);
    const [, group, type, id] = name.split("/");
    if (!/BIRTH|DATA/.test(type)) return;
    const payload = codec.decodePayload(bytes), node = (nodes[id] ??= { early: new Set() });
    if (type === "NBIRTH") Object.assign(node, { expected: Number(payload.seq), early: new Set() });
    for (node.early.add(Number(payload.seq)); node.early.delete(node.expected); ) node.expected = (node.expected + 1) % 256;
    if (node.early.size === 0) node.timer = clearTimeout(node.timer);
    else node.timer ??= setTimeout(() => command(`spBv1.0/${group}/NCMD/${id}`, { name: "Node Control/Rebirth", booleanValue: true }), reorderTimeout);

    const setpoint = action === "command" && payload.metrics.find((m) => m.name === "Setpoint");
    if (setpoint) command(name.replace("BIRTH", "CMD"), { ...(setpoint.alias ? { alias: setpoint.alias } : { name: "Setpoint" }), intValue: 21 });
  });
}
session();
if (action === "connect_twice") setTimeout(session, 300);
