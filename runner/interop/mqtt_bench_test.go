package interop

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	paho5 "github.com/eclipse/paho.golang/packets"
	paho3 "github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// BenchmarkMQTTCodec times a QoS 1 PUBLISH of 64 bytes through our codec and through Paho's two.
func BenchmarkMQTTCodec(b *testing.B) {
	ours := &mqtt.Publish{QoS: 1, ID: 7, Topic: "sensors/room1/temperature", Payload: make([]byte, 64)}
	old := &paho3.PublishPacket{
		FixedHeader: paho3.FixedHeader{MessageType: paho3.Publish, Qos: 1}, MessageID: ours.ID, TopicName: ours.Topic, Payload: ours.Payload,
	}
	modern := &paho5.Publish{QoS: 1, PacketID: ours.ID, Topic: ours.Topic, Payload: ours.Payload, Properties: &paho5.Properties{}}
	var in bytes.Reader
	var out bytes.Buffer
	for _, c := range []struct {
		version        mqtt.Version
		decode, encode func() error
	}{
		{mqtt.V311, func() error { _, err := paho3.ReadPacket(&in); return err }, func() error { return old.Write(&out) }},
		{mqtt.V5, func() error { _, err := paho5.ReadPacket(&in); return err }, func() error { _, err := modern.WriteTo(&out); return err }},
	} {
		wire, decoder := c.version.Encode(ours), mqtt.Decoder{Version: c.version}
		if out.Reset(); c.encode() != nil || !bytes.Equal(out.Bytes(), wire) {
			b.Fatalf("Paho writes %x, and we write %x", out.Bytes(), wire)
		}
		run := func(name string, f func() error) {
			b.Run(c.version.String()+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if err := f(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
		run("decode/mqdrill", func() error { _, err := decoder.Decode(codec.Client, wire); return err })
		run("decode/paho", func() error { in.Reset(wire); return c.decode() })
		run("encode/mqdrill", func() error { wire = c.version.Append(wire[:0], ours); return nil })
		run("encode/paho", func() error { out.Reset(); return c.encode() })
	}
}

// mqttWire is the least that a client can be, so that a benchmark times the broker.
type mqttWire struct {
	net.Conn
	framer codec.Framer
	in     []byte
	out    []byte
}

func dialMQTTWire(tb testing.TB, address string, buffer int, then ...mqtt.Packet) *mqttWire {
	tb.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { conn.Close() })
	w := &mqttWire{Conn: conn, framer: codec.Framer{Format: mqtt.V311}, in: make([]byte, buffer)}
	for _, p := range append([]mqtt.Packet{&mqtt.Connect{CleanStart: true}}, then...) {
		w.out = mqtt.V311.Append(w.out, p)
	}
	for answers := 0; answers <= len(then); {
		if err := w.turn(func([]byte) { answers++ }); err != nil {
			tb.Fatal(err)
		}
	}
	return w
}

func (w *mqttWire) flush() error {
	if len(w.out) == 0 {
		return nil
	}
	_, err := w.Write(w.out)
	w.out = w.out[:0]
	return err
}

// turn writes what is pending, reads once, and goes on with any handshake.
func (w *mqttWire) turn(each func(packet []byte)) error {
	if err := cmp.Or(w.SetDeadline(time.Now().Add(30*time.Second)), w.flush()); err != nil {
		return err
	}
	n, err := w.Read(w.in)
	w.framer.Feed(w.in[:n], func(p []byte) {
		switch t := mqtt.TypeOf(p); {
		case t == mqtt.PUBLISH && p[0]&6 != 0:
			id := mqtt.Body(p)[2+int(mqtt.Body(p)[1]):]
			w.out = append(w.out, (t + mqtt.Type(p[0]>>1&3)).Header(), 2, id[0], id[1])
		case t == mqtt.PUBREC || t == mqtt.PUBREL:
			w.out = append(w.out, (t + 1).Header(), 2, p[2], p[3])
		}
		each(p)
	})
	return err
}

// BenchmarkMQTTBroker sends messages of 64 bytes from one publisher to one subscriber, with 1,000 on their way.
func BenchmarkMQTTBroker(b *testing.B) {
	// Mosquitto is fastest with Nagle's algorithm on, as it is by default.
	const unlimited = "set_tcp_nodelay false\nallow_anonymous true\nmax_inflight_messages 1000\nmax_queued_messages 100000\n"
	const guarded = `
gateways: [{listeners: [{url: "mqtt://127.0.0.1:0"}], mountpoint: site/}]
rules: [{deny: all, topics: [site/secret/#]}, {allow: all, topics: [site/bench/+]}, {deny: all, topics: ["#"]}]`
	for _, broker := range [][2]string{
		{"mqdrill", strings.TrimPrefix(serve(b, "mqtt://127.0.0.1:0")[0], "mqtt://")},
		{"gateway", strings.TrimPrefix(serveFile(b, 1, guarded)[0], "mqtt://")},
		{"mosquitto", ownPeer(b, mosquitto("/usr/sbin/mosquitto", unlimited, false)).Addr("mqtt")},
	} {
		for qos := range mqtt.QoS(3) {
			b.Run(fmt.Sprintf("qos%d/%s", qos, broker[0]), func(b *testing.B) { mqttThroughput(b, broker[1], qos) })
		}
	}
}

func mqttThroughput(b *testing.B, address string, qos mqtt.QoS) {
	const window, topic = 1000, "bench/value"
	sub := dialMQTTWire(b, address, 1<<17, &mqtt.Subscribe{ID: 1, Filters: []mqtt.Subscription{{Filter: topic, QoS: qos}}})
	pub := dialMQTTWire(b, address, 1<<16)
	var received, completed atomic.Int64
	progress, failed := make(chan struct{}, 1), make(chan error, 2)
	count := func(w *mqttWire, t mqtt.Type, total *atomic.Int64) {
		for {
			var n int64
			if err := w.turn(func(p []byte) {
				if mqtt.TypeOf(p) == t {
					n++
				}
			}); err != nil {
				failed <- err
				return
			}
			total.Add(n)
			select {
			case progress <- struct{}{}:
			default:
			}
		}
	}
	go count(sub, mqtt.PUBLISH, &received)
	finished := &received
	if qos > mqtt.QoS0 {
		finished = &completed
		go count(pub, map[mqtt.QoS]mqtt.Type{1: mqtt.PUBACK, 2: mqtt.PUBCOMP}[qos], finished)
	}
	m, batch := &mqtt.Publish{Topic: topic, QoS: qos, Payload: make([]byte, 64)}, []byte(nil)
	b.ResetTimer()
	for sent, done := 0, 0; done < b.N; done = int(min(received.Load(), finished.Load())) {
		for batch = batch[:0]; sent < min(done+window, b.N); sent++ {
			m.ID = uint16(sent%60000 + 1)
			batch = mqtt.V311.Append(batch, m)
		}
		if _, err := pub.Write(batch); err != nil {
			b.Fatal(err)
		}
		select {
		case <-progress:
		case err := <-failed:
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "messages/s")
}

func TestMQTTServeHoldsManyConnections(t *testing.T) {
	const clients, topic = 10000, "everyone"
	address := strings.TrimPrefix(serve(t, "mqtt://127.0.0.1:0")[0], "mqtt://")
	all := make([]*mqttWire, clients)
	for i := range all {
		all[i] = dialMQTTWire(t, address, 64, &mqtt.Subscribe{ID: 1, Filters: []mqtt.Subscription{{Filter: topic}}})
	}
	want := mqtt.V311.Encode(&mqtt.Publish{Topic: topic, Payload: []byte("hello")})
	all[0].out = append(all[0].out, want...)
	for i, w := range all {
		var got []byte
		for got == nil {
			if err := w.turn(func(p []byte) { got = bytes.Clone(p) }); err != nil {
				t.Fatalf("client %d: %v", i, err)
			}
		}
		if !bytes.Equal(got, want) {
			t.Fatalf("client %d got %x", i, got)
		}
	}
}
