// Runs lwm2m-node-lib as a peer: `client HOST PORT ACTION` or `server PORT`.
const [role, ...args] = process.argv.slice(2);
const common = { logLevel: 'FATAL', ipProtocol: 'udp4', serverProtocol: 'udp4', writeFormat: 'text/plain' };

function check(error) {
  if (error) {
    console.error(error);
    process.exit(1);
  }
}

function client(host, port, action) {
  const client = require('lwm2m-node-lib/lib/lwm2m-client'); // the server's half is slow to load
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
    // The library leaves it to its user to say which operations a Resource has, and of what type it is.
    const on = (operation, decide) => client.setHandler(device.serverInfo, operation, (object, instance, resource, value, done) => {
      const code = decide(`${object}/${instance}/${resource}`, String(value));
      done(code && { code });
    });
    on('read', (path) => (path === '3/0/4' ? '4.05' : null));
    on('write', (path, value) => (path !== '32769/0/1' ? '4.05' : /^\d+$/.test(value) ? null : '4.00'));
    on('execute', (path) => {
      if (path === '1/0/8') {
        setTimeout(() => client.update(device, (refused) => refused && register()), 50);
      }
      return path === '1/0/8' || path === '3/0/4' ? null : '4.05';
    });
    if (action === 'lwm2m_deregister') {
      setTimeout(() => client.unregister(device, () => process.exit(0)), 1000);
    }
  });
  register();
}

function server(port) {
  const { server } = require('lwm2m-node-lib');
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
