// An adapter for MQTT.js: mqdrill run --listen mqtt://127.0.0.1 --adapter 'node mqtt_js.js'
const mqtt = require('mqtt')
const tell = (event, fields) => console.log(JSON.stringify({ event, ...fields }))
let client

function received (topic, payload, { properties: p = {} }) {
  const properties = { content_type: p.contentType, response_topic: p.responseTopic, correlation_data: p.correlationData?.toString('base64') }
  const headers = Object.entries(p.userProperties ?? {}).flatMap(([name, values]) => [values].flat().map(value => [name, value]))
  tell('message', { topic, payload: payload.toString('base64'), properties, headers })
}

const commands = {
  connect (c, answer) {
    const five = { protocolVersion: 5, topicAliasMaximum: 4, properties: { sessionExpiryInterval: c.clean ? 0 : 300, topicAliasMaximum: 4 } }
    const login = { clientId: c.client_id, username: c.username, password: c.password }
    client = mqtt.connect(c.url.replace('mqtt+', ''), { ...login, clean: c.clean, keepalive: c.keep_alive, ...(c.suite === 'mqtt5' && five) })
    client.on('connect', () => answer()).on('error', answer).on('message', received)
  },
  subscribe (c, answer) {
    client.subscribe(c.topic, { qos: c.qos }, (error, granted) => answer(error ?? (granted[0].qos >= 0x80 && 'refused')))
  },
  publish (c, answer) {
    client.publish(c.topic, Buffer.from(c.payload, 'base64'), { qos: c.qos, retain: c.retain }, answer)
  },
  disconnect (c, answer) {
    client.end(false, {}, answer)
  }
}

tell('hello', { suites: ['mqtt311', 'mqtt5'], can: [...Object.keys(commands), 'confirm', 'properties'] })
require('readline').createInterface({ input: process.stdin }).on('close', process.exit).on('line', line => {
  const c = JSON.parse(line)
  commands[c.do](c, error => error ? tell('failed', { id: c.id, error: String(error) }) : tell('done', { id: c.id }))
})
