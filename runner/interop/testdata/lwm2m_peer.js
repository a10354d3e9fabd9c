// Runs lwm2m-node-lib as a peer: `client HOST PORT ACTION` or `server PORT`.
const lwm2m = require('lwm2m-node-lib');
const [role, ...args] = process.argv.slice(2);
const common = { logLevel: 'FATAL', ipProtocol: 'udp4', serverProtocol: 'udp4', writeFormat: 'text/plain' };

function check(error) {
  if (error) {
    console.error(error);
    process.exit(1);
  }
}

function client(host, port, action) {
  const { client } = lwm2m;
  client.init({ client: { ...common, lifetime: '300', version: '1.0', observe: { period: 3000 } } });
  // The library has no objects of its own. These are the mandatory values, and one to write to.
  const objects = { '/1/0': { 0: '1', 1: '300', 6: '0', 7: 'U' }, '/3/0': { 4: 'reboot', 9: '100', 11: '0', 16: 'U' }, '/32769/0': { 1: '1' } };
  for (const [uri, resources] of Object.entries(objects)) {
    client.registry.create(uri, check);
    for (const [id, value] of Object.entries(resources)) {
      client.registry.setResource(uri, id, value, check);
    }
  }
  const register = () => client.register(host, Number(port), '', 'node-' + process.pid, (error, device) => {
    check(error);
    client.setHandler(device.serverInfo, 'execute', (object, instance, resource, payload, done) => {
      done();
      if (`${object}/${instance}/${resource}` === '1/0/8') {
        setTimeout(() => client.update(device, (refused) => refused && register()), 50);
      }
    });
    if (action === 'lwm2m_deregister') {
      setTimeout(() => client.unregister(device, () => process.exit(0)), 1000);
    }
  });
  register();
}

function server(port) {
  const { server } = lwm2m;
  const config = { ...common, port: Number(port), lifetimeCheckInterval: 500, udpWindow: 100, defaultType: 'Device', defaultAcceptFormat: 'text/plain' };
  server.start(config, (error, info) => {
    check(error);
    server.setHandler(info, 'registration', (endpoint, lifetime, version, binding, payload, done) => {
      done();
      setTimeout(() => server.getDevice(endpoint, (unknown, device) => {
        for (const resource of unknown ? [] : ['9', '0']) {
          server.observe(device.id, '3', '0', resource, () => {}, () => {});
        }
      }), 100);
    });
    console.log('listening');
  });
}

({ client, server })[role](...args);
