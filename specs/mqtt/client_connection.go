package mqtt

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// ClientConnect judges a device's CONNECT. The monitor does the reading, of every field.
func ClientConnect(b *Book) {
	b.ClientSpec("connect/valid", "opens with a well-formed CONNECT", b.Cites("3.1.0-1 3.1.2-3 3.1.3-3").Does(ActConnect), func(s *Session) {
		c := s.Device().Connect
		s.Note("it asks for a Keep Alive of %d s; its session outlives the connection: %t", c.KeepAlive, outlives(s.V, c))
	})

	b.ClientSpec("connect/late-connack", "sends one CONNECT, though the CONNACK is late", b.Cites("3.1.0-2").Does(ActConnect).Takes(stall), func(s *Session) {
		d := s.Caller()
		_, again := d.Within(stall, Is(mqtt.CONNECT))
		s.Require(!again, "one CONNECT on a connection", "a second CONNECT")
	})
}

// ClientSessions judges what a device forgets.
func ClientSessions(b *Book) {
	b.ClientSpec("session/clean-discards", "resends nothing after a clean start", b.Cites("3.1.2-6 | 3.1.2-4").Does(ActQoS1).Against("starts-clean"), func(s *Session) {
		old := s.Device(Manual)
		old.Published(mqtt.QoS1)
		old.Cut()
		d := old.Returns()
		if !d.Connect.CleanStart {
			s.NA("the device resumes its session")
		}
		d.Admit().ExpectNoResend("nothing from the discarded session")
	})
}

// ExpectNoResend listens for a while, and requires that the device resends nothing.
func (p *Peer) ExpectNoResend(acceptable string) {
	old, came := p.Within(p.s.Quiet(), func(in mqtt.Packet) bool {
		m, ok := in.(*mqtt.Publish)
		return ok && m.Dup
	})
	if came {
		p.s.Fail(acceptable, "%s", p.V.Summary(old))
	}
}

// ClientKeepAlive judges how long a device stays silent.
func ClientKeepAlive(b *Book) {
	b.ClientSpec("keepalive/pings", "is never silent for longer than its Keep Alive",
		b.Cites("3.1.2-23 | 3.1.2-20").Does(ActConnect).Takes(time.Minute).CleanLink(), func(s *Session) { s.Device().ExpectKeptAlive() })
}

// ExpectKeptAlive watches the device until it sends PINGREQ, or has talked through two periods of its Keep Alive.
func (p *Peer) ExpectKeptAlive() {
	s, period := p.s, p.KeepAlive()
	if period == 0 {
		s.NA("the device has no Keep Alive")
	}
	if period > s.Values.Duration(specs.DeviceWait) {
		s.Skip("the device's Keep Alive is %v: shorten it, or raise timing.device_wait in a profile", period)
	}
	// Keep Alive is counted in whole seconds, and many clients read their clocks no finer.
	limit := period + min(time.Second, period/2)
	for began, last := s.Now(), s.Now(); last-began < 2*period; last = p.TakenAt {
		packet, came := p.Within(last+limit-s.Now(), nil)
		if !came {
			packet, came = p.Within(s.Slack(), nil)
		}
		switch {
		case came && packet.Type() == mqtt.PINGREQ:
			s.Note("its PINGREQ came after %v of silence, with a Keep Alive of %v", (p.TakenAt - last).Round(10*time.Millisecond), period)
			return
		case !came && p.Ended():
			s.Idle("stayed connected for as long as its Keep Alive")
		case !came:
			s.Fail("a packet at least every "+period.String(), "silence for %v", (s.Now() - last).Round(10*time.Millisecond))
		}
	}
}

// ClientDisconnect judges how a device leaves.
func ClientDisconnect(b *Book) {
	const closes, hushes Rules = "3.14.4-1 | 3.14.4-2", "3.14.4-2 | 3.14.4-1"
	b.ClientSpec("disconnect/closes", "sends nothing after its DISCONNECT, and closes", b.Cites("3.14.4-1 3.14.4-2").Does(ActLeave), func(s *Session) {
		d := s.Device()
		d.Did("sent DISCONNECT", Is(mqtt.DISCONNECT))
		left := d.TakenAt
		s.Charge(closes)
		d.ExpectClose("a close after DISCONNECT")
		s.Charge(hushes)
		if i := slices.IndexFunc(d.Waiting, func(l specs.Letter[mqtt.Packet]) bool { return l.At > left }); i >= 0 {
			s.Fail("nothing after DISCONNECT", "%v", d.Waiting[i].Packet.Type())
		}
	})
}

// Listener returns a device that has subscribed, and has shown that it acknowledges our messages and does not leave after the first.
func (s *Session) Listener(opts ...Option) *Peer {
	d := s.Device(opts...).Subscribed(mqtt.QoS1)
	d.Ping()
	s.Settle()
	d.Ping()
	return d
}

// ClientRefuses adds a spec in which a device is sent an illegal packet, which what describes.
func (b *Book) ClientRefuses(slug, what string, duty, broken Rules, packet func(*Session, *mqtt.Publish) mqtt.Packet) {
	b.ClientSpec(slug, "closes on "+what, b.enforces(duty, broken).Does(ActSubscribe), func(s *Session) {
		d := s.Listener()
		d.Send(packet(s, d.Command(mqtt.QoS1)))
		d.ExpectRefusal("a close after " + what)
	})
}

// ClientSegments judges a device whose input is split and merged at awkward places.
func ClientSegments(b *Book) { b.clientSegments("stream", "7.1.2-1 | 4.2.0-1") }

func (b *Book) clientSegments(prefix string, rules Rules, schemes ...string) {
	traits := b.Cites(rules).Over(schemes...).Does(ActSubscribe)
	for slug, offset := range sorted(map[string]int{"bytewise": 0, "split-after-type": 1, "split-in-topic-length": 3}) {
		b.ClientSpec(prefix+"/"+slug, "reads a PUBLISH that comes in pieces", traits, func(s *Session) {
			d := s.Listener()
			d.Aim(netem.Split(netem.From(codec.Server, "PUBLISH"), offset))
			d.Expect("a PUBACK", d.prompt())
		})
	}
	b.ClientSpec(prefix+"/split-in-length", "reads a PUBLISH that is split inside its Remaining Length", traits, func(s *Session) {
		d := s.Listener()
		// The payload must stay harmless, so it is the topic that is long, and the device has no use for it.
		m := d.Message(unsolicited+"/"+string(slices.Repeat([]byte("x"), 110)), mqtt.QoS1, "split")
		if d.Connect.Props.Num(mqtt.MaximumPacketSize, mqtt.MaxVarint) < uint32(s.V.Size(m)) {
			s.NA("the device takes no packet that long")
		}
		d.Aim(netem.Split(netem.From(codec.Server, "PUBLISH"), 2))
		d.Send(m)
		d.ExpectAnswer(mqtt.PUBACK, m.ID)
	})
	b.ClientSpec(prefix+"/merged", "reads several packets that come in one piece", traits, func(s *Session) {
		d := s.Listener()
		m := d.Command(mqtt.QoS1)
		d.Send(d.Command(mqtt.QoS0), d.Command(mqtt.QoS0), m)
		d.ExpectAnswer(mqtt.PUBACK, m.ID)
	})
}

// ClientWebSocket judges a device's use of WebSocket.
func ClientWebSocket(b *Book) {
	b.ClientSpec("websocket/handshake", `offers the subprotocol "mqtt", and sends binary frames`,
		b.Cites("6.0.0-1 6.0.0-3").Over(webSocket...).Does(ActConnect), func(s *Session) { s.Device() })
	b.ClientSpec("websocket/text-frame", "closes on a text frame", b.Cites("6.0.0-1").Over(webSocket...).Does(ActSubscribe), func(s *Session) {
		d := s.Listener()
		d.sendAsText(d.Message(unsolicited, mqtt.QoS0, "text"))
		d.ExpectRefusal("a close after a text frame")
	})
	b.clientSegments("websocket", "6.0.0-2", webSocket...)
}
