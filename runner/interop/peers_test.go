package interop

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

// condaPrefix holds the environments of the peers that come from conda-forge.
var condaPrefix = cmp.Or(os.Getenv("MQDRILL_PEERS"), "/opt/peers")

// recipes start the real peers, on loopback only.
var recipes = map[string]func(testing.TB, *Peer){
	"mosquitto":       mosquitto("/usr/sbin/mosquitto", "allow_anonymous true\n", true),
	"mosquitto2.0.20": mosquitto(filepath.Join(condaPrefix, "mosquitto2020/sbin/mosquitto"), "allow_anonymous true\n", false),
	"libcoap":         libcoap,
	"rabbitmq3":       rabbitmq("/usr/lib/rabbitmq/bin", "/usr/bin"),
	"rabbitmq4":       rabbitmq(filepath.Join(condaPrefix, "rabbitmq4/lib/rabbitmq/sbin"), filepath.Join(condaPrefix, "rabbitmq4/bin")),
	"activemq":        activemq,
	"proton":          proton,
}

// mosquitto listens for mqtt, mqtts and mqtts-mutual, and with webSockets for mqtt+ws and mqtt+wss.
func mosquitto(program, settings string, webSockets bool) func(testing.TB, *Peer) {
	return func(t testing.TB, p *Peer) {
		const keys = "cafile ca.crt\ncertfile server.crt\nkeyfile server.key\n"
		config := "user root\nset_tcp_nodelay true\n" + settings
		listener := func(scheme, options string) {
			config += fmt.Sprintf("listener %d 127.0.0.1\n%s", p.port(scheme), options)
		}
		listener("mqtt", "")
		listener("mqtts", keys)
		listener("mqtts-mutual", keys+"require_certificate true\n")
		if webSockets {
			listener("mqtt+ws", "protocol websockets\nsocket_domain ipv4\n")
			listener("mqtt+wss", "protocol websockets\nsocket_domain ipv4\ncertfile server.crt\nkeyfile server.key\n")
		}
		p.spawn(t, nil, program, "-c", p.write(t, "mosquitto.conf", "%s", config))
		p.await(t, "running")
	}
}

// libcoap serves coap and coap+tcp, and coaps and coaps+tcp with the key "secret" or the peer's certificates.
func libcoap(t testing.TB, p *Peer) {
	port := p.port("coap")
	p.Ports["coap+tcp"], p.Ports["coaps"], p.Ports["coaps+tcp"] = port, port+1, port+1
	p.spawn(t, nil, "coap-server-openssl", "-A", "127.0.0.1", "-p", strconv.Itoa(port), "-d", "500", "-k", "secret",
		"-c", "server.crt", "-j", "server.key", "-n")
	p.await(t, "", "coap+tcp")
}

// rabbitmq serves amqp, amqps, stomp, mqtt, stomp+ws and mqtt+ws, the last two at /ws, to guest:guest.
func rabbitmq(sbin, erlang string) func(testing.TB, *Peer) {
	return func(t testing.TB, p *Peer) {
		need(t, filepath.Join(sbin, "rabbitmq-server"))
		epmd, distribution := strconv.Itoa(p.port("epmd")), p.port("distribution")
		node := fmt.Sprintf("peer%d@localhost", distribution)
		config := p.write(t, "rabbitmq.conf", `listeners.tcp.1 = %s
listeners.ssl.1 = %s
ssl_options.certfile = %s
ssl_options.keyfile = %s
ssl_options.verify = verify_none
ssl_options.fail_if_no_peer_cert = false
stomp.listeners.tcp.1 = %s
mqtt.listeners.tcp.1 = %s
web_stomp.tcp.ip = 127.0.0.1
web_stomp.tcp.port = %d
web_mqtt.tcp.ip = 127.0.0.1
web_mqtt.tcp.port = %d
log.console = true
log.file = false
`, loopback(p.port("amqp")), loopback(p.port("amqps")), p.Path("server.crt"), p.Path("server.key"),
			loopback(p.port("stomp")), loopback(p.port("mqtt")), p.port("stomp+ws"), p.port("mqtt+ws"))
		p.spawn(t, nil, filepath.Join(erlang, "epmd"), "-address", "127.0.0.1", "-port", epmd)
		p.await(t, "", "epmd")
		p.Env = []string{
			"PATH=" + erlang + ":/usr/bin:/bin", "HOME=" + p.Dir, "LANG=C.UTF-8",
			"ERL_EPMD_ADDRESS=127.0.0.1", "ERL_EPMD_PORT=" + epmd, "RABBITMQ_NODENAME=" + node,
			"RABBITMQ_CONF_ENV_FILE=" + p.write(t, "env.conf", ""),
		}
		p.spawn(t, append(p.Env,
			fmt.Sprintf("ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} inet_dist_listen_min %d inet_dist_listen_max %[1]d", distribution),
			fmt.Sprint("RABBITMQ_DIST_PORT=", distribution),
			"RABBITMQ_CONFIG_FILE="+config, "RABBITMQ_ADVANCED_CONFIG_FILE="+p.Path("advanced.config"),
			"RABBITMQ_ENABLED_PLUGINS_FILE="+p.write(t, "plugins", "[rabbitmq_stomp,rabbitmq_mqtt,rabbitmq_amqp1_0,rabbitmq_web_stomp,rabbitmq_web_mqtt]."),
			"RABBITMQ_MNESIA_BASE="+p.Path("data"), "RABBITMQ_LOG_BASE="+p.Path("logs"), "RABBITMQ_SCHEDULER_BIND_TYPE=u",
			// Its schedulers must not spin while other peers need the cores.
			"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+S 2:2 +sbwt none +sbwtdcpu none +sbwtdio none -sname "+node,
		), filepath.Join(sbin, "rabbitmq-server"))
		p.Control = filepath.Join(sbin, "rabbitmqctl")
		p.await(t, "Server startup complete", "amqp", "stomp", "mqtt")
	}
}

// activemq serves stomp and mqtt.
func activemq(t testing.TB, p *Peer) {
	const home, jars = "/usr/share/activemq", "/usr/share/java"
	need(t, "activemq")
	// Debian's package does not link the jars of its MQTT connector.
	err := os.Mkdir(p.Path("lib"), 0o755)
	for _, jar := range []string{"mqtt-client.jar", "hawtdispatch.jar", "hawtdispatch-transport.jar"} {
		err = cmp.Or(err, os.Symlink(filepath.Join(jars, jar), p.Path("lib/"+jar)))
	}
	if err != nil {
		t.Fatal(err)
	}
	logging := p.write(t, "log4j.properties", "log4j.rootLogger=INFO,out\nlog4j.appender.out=org.apache.log4j.ConsoleAppender\n"+
		"log4j.appender.out.layout=org.apache.log4j.SimpleLayout\n")
	p.spawn(t, nil, "java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true",
		"-Dactivemq.home="+home, "-Dactivemq.base="+p.Dir, "-Dactivemq.conf="+p.Dir, "-Dactivemq.data="+p.Path("data"),
		"-Djava.io.tmpdir="+p.Dir, "-Dlog4j.configuration=file:"+logging,
		fmt.Sprint("-Dactivemq.idgenerator.localport=", p.port("id")), // or it binds every interface for a moment
		"-jar", home+"/bin/activemq.jar", "start",
		fmt.Sprintf("broker:(stomp://%s,mqtt://%s)/peer?persistent=false&useJmx=false&dataDirectory=%s",
			loopback(p.port("stomp")), loopback(p.port("mqtt")), p.Path("data")))
	p.await(t, ") started", "stomp", "mqtt")
}

// proton is the example broker of Qpid Proton, for amqp 1.0.
func proton(t testing.TB, p *Peer) {
	compile := exec.Command(need(t, "cc"), "-O1", "-o", p.Path("broker"), "/usr/share/proton/examples/c/broker.c", "-lqpid-proton", "-lpthread")
	if out, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	p.spawn(t, nil, p.Path("broker"), "127.0.0.1", strconv.Itoa(p.port("amqp")))
	p.await(t, "listening on")
}

// TestPeersStart keeps a broken recipe from passing for a broken suite.
func TestPeersStart(t *testing.T) {
	for name := range recipes {
		t.Run(name, func(t *testing.T) {
			if p := peer(t, name); len(p.Ports) == 0 {
				t.Error("it serves nothing")
			}
		})
	}
}
