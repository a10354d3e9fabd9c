package mqtt

import (
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/specs"
)

// unsolicited is a topic that no device has subscribed to, unless it takes everything.
const unsolicited = "mqdrill/unsolicited"

// publishes holds the action for each QoS.
var publishes = [...]string{ActQoS0, ActQoS1, ActQoS2}

// ClientQoS0 judges a device's messages at QoS 0. The monitor reads their flags.
func ClientQoS0(b *Book) {
	b.ClientSpec("qos0/publishes", "publishes at QoS 0 with DUP 0", b.Cites("3.3.1-2 4.3.1-1").Does(ActQoS0), func(s *Session) {
		s.Device().Published(mqtt.QoS0)
	})
}

// ClientQoS1 judges a device as the sender and the receiver of messages at QoS 1.
func ClientQoS1(b *Book) {
	b.ClientSpec("qos1/publishes", "gives its unacknowledged messages distinct identifiers",
		b.Cites("2.3.1-2 4.3.2-1 | 2.2.1-3 4.3.2-1").Does(ActQoS1), func(s *Session) {
			d := s.Device(Manual)
			d.Gather(d.Published(mqtt.QoS1), 8) // for the monitor to compare
		})
	b.clientSends(mqtt.QoS1)
	b.clientReceives(mqtt.QoS1)
}

// ClientQoS2 judges a device as the sender and the receiver of messages at QoS 2.
func ClientQoS2(b *Book) {
	b.ClientSpec("qos2/publishes", "answers PUBREC with PUBREL, and not before", b.Cites("4.3.3-1 | 4.3.3-4").Does(ActQoS2), func(s *Session) {
		d := s.Device(Manual)
		m := d.Gather(d.Published(mqtt.QoS2), 8)[0]
		d.Acknowledge(m)
		d.Expect("PUBREL with the identifier "+itoa(m.ID), func(in mqtt.Packet) bool { return in.Type() == mqtt.PUBREL && mqtt.IDOf(in) == m.ID })
	})
	b.clientSends(mqtt.QoS2)
	b.clientReceives(mqtt.QoS2)
}

// clientSends adds the specs that cut a handshake in which the device sends.
func (b *Book) clientSends(qos mqtt.QoS) {
	for _, d := range disturbances(codec.Client, codec.Client, qos) {
		// After a stall, or a cut behind the last PUBACK, a device owes nothing.
		if !d.cuts || !d.lost && d.step == mqtt.PUBACK {
			continue
		}
		rules := specs.Cites(b.resending(qos, d)...).Does(publishes[qos])
		b.ClientSpec("qos"+itoa(qos)+"/"+d.slug, "resends what is unacknowledged, and no more, when "+d.when, rules, func(s *Session) {
			fault := d.fault()
			old := s.Device(Faults(fault)).KeepsSession()
			if s.Wait(s.Initiative(), old.Ended); fault.Hits() == 0 {
				s.Idle("took a message at QoS %d as far as its %v", qos, d.step)
			}
			for _, m := range s.Sent(old, mqtt.PUBLISH) {
				if AtQoS(qos)(m) {
					old.Resumes().expectResumption(m.(*mqtt.Publish), d)
					return
				}
			}
			s.Idle("published at QoS %d", qos)
		})
	}
}

// excuseTwin skips the spec if the device gives new messages the identifier and the payload of m.
// What looks like m again may then be its successor, whose first transmission the cut swallowed.
func (p *Peer) excuseTwin(m *mqtt.Publish) {
	next, came := p.Within(p.s.Initiative(), func(in mqtt.Packet) bool { return AtQoS(m.QoS)(in) && !in.(*mqtt.Publish).Dup })
	if came && mqtt.IDOf(next) == m.ID && Carries(string(m.Payload))(next) {
		p.s.Idle("sent messages that differ in their identifier or their payload")
	}
}

// clientReceives adds the specs of a handshake in which the device receives, whole and upset.
func (b *Book) clientReceives(qos mqtt.QoS) {
	traits := b.Cites(atLeastOnce).Does(ActSubscribe)
	if qos == mqtt.QoS2 {
		traits = b.Cites("4.3.3-2 | 4.3.3-8 4.3.3-11").Does(ActSubscribe)
	}
	prefix := "qos" + itoa(qos) + "/inbound"
	b.ClientSpec(prefix, "acknowledges a message at QoS "+itoa(qos), traits, func(s *Session) {
		d := s.Device().Subscribed(qos)
		m := d.Command(qos)
		d.Send(m)
		d.follow(m, false, nil)
	})
	for _, d := range disturbances(codec.Server, codec.Client, qos) {
		b.ClientSpec(prefix+"-"+d.slug, "completes the handshake of a message when "+d.when, traits.Takes(d.takes()), func(s *Session) {
			device := s.Device().Subscribed(qos)
			if d.cuts {
				device.KeepsSession()
			}
			device.Aim(d.fault())
			m := device.Command(qos)
			device.Send(m)
			device.follow(m, d.cuts, func(p *Peer) *Peer { return p.Resumes() })
			s.noteCopies(m)
		})
	}
}

// noteCopies says how often a command has printed a message. What a device does with one never shows on the wire.
func (s *Session) noteCopies(m *mqtt.Publish) {
	if s.Target.Reference || s.Target.Physical() {
		return
	}
	s.Settle()
	if n := strings.Count(s.Output(), string(m.Payload)); n > 0 {
		s.Note("the payload stands %d times in what the client has printed", n)
	}
}

// ClientRetry judges when and how a device resends.
func ClientRetry(b *Book) {
	b.ClientSpec("retry/dup", "resends a message with DUP 1, under its first identifier", b.Cites("2.3.1-3 3.3.1-1 | 3.3.1-1 4.4.0-1").Does(ActQoS1), func(s *Session) {
		old := s.Device(Manual).KeepsSession()
		m := old.Published(mqtt.QoS1)
		// With the first out of the way, a device that counts from 1 on each connection is not right by chance.
		if burst := old.Gather(m, 2); len(Distinct(burst)) == 2 {
			old.Acknowledge(m)
			s.Settle()
			m = burst[1]
		}
		old.Cut()
		// A new message that happens to be alike may go ahead of the resend, so one with neither mark counts only if no other comes.
		d, alike := old.Resumes(), Carries(string(m.Payload))
		again, came := d.Await(func(in mqtt.Packet) bool { return alike(in) && (mqtt.IDOf(in) == m.ID || in.(*mqtt.Publish).Dup) })
		if !came {
			again, came = d.Take(alike)
		}
		if !came {
			s.Idle("resent its message")
		}
		s.Charge("2.3.1-3 | 4.4.0-1")
		s.Require(mqtt.IDOf(again) == m.ID, "the identifier "+itoa(m.ID), "%s", s.V.Summary(again))
		s.Charge("3.3.1-1")
		s.Require(again.(*mqtt.Publish).Dup, "DUP 1 on a PUBLISH that is sent again", "DUP 0")
	})

	b.ClientSpec("retry/half-open", "resends its message after giving up on a link that has gone silent",
		b.Cites(keeps(mqtt.QoS1, mqtt.PUBLISH)).Does(ActQoS1).Takes(time.Minute), func(s *Session) {
			old := s.Device(Manual).KeepsSession()
			m := old.Published(mqtt.QoS1)
			period := old.KeepAlive()
			if period == 0 || 3*period > s.Values.Duration(specs.DeviceWait) {
				s.Skip("give the device a Keep Alive under a third of timing.device_wait, so that it notices a silent link")
			}
			old.silent = true
			s.Step("from now on the device gets no answer")
			began := s.Now()
			if !s.Wait(3*period+s.Initiative(), old.Ended) {
				s.Idle("gave up on a silent link")
			}
			s.Note("it gave up after %v, with a Keep Alive of %v", (old.EndedAt - began).Round(100*time.Millisecond), period)
			old.Resumes().expectResumption(m, disturbance{step: mqtt.PUBLISH, lost: true})
		})

	b.ClientSpec("retry/not-on-a-timer", "does not resend while the connection lasts", b.Cites("| 4.4.0-1").Does(ActQoS1).Takes(3*time.Second), func(s *Session) {
		d := s.Device(Manual)
		d.expectNoRepeat(d.Published(mqtt.QoS1))
	})
}

// ClientReceipt judges a device that is sent what it has not asked for.
func ClientReceipt(b *Book) {
	b.ClientSpec("receipt/unsolicited", "acknowledges a message that matches none of its filters", b.Cites("4.5.0-2").Does(ActSubscribe), func(s *Session) {
		d := s.Listener()
		m := d.Message(unsolicited, mqtt.QoS1, s.Values.Text(devicePayload))
		d.Send(m)
		d.ExpectAnswer(mqtt.PUBACK, m.ID)
	})
}

// ClientOrdering brings about the sequences whose order the monitor judges.
func ClientOrdering(b *Book) {
	for qos, rules := range sorted(map[mqtt.QoS]Rules{mqtt.QoS1: "4.6.0-2", mqtt.QoS2: "4.6.0-3"}) {
		kind := AnswerTo(qos)
		b.ClientSpec("order/"+strings.ToLower(kind.String()), "sends its "+kind.String()+" packets in the order of the messages", b.Cites(rules).Does(ActSubscribe), func(s *Session) {
			d := s.Device().Subscribed(qos)
			var burst []mqtt.Packet
			for range d.Room(5) {
				burst = append(burst, d.Command(qos))
			}
			if len(burst) < 2 {
				s.NA("the device takes one message at a time")
			}
			d.Send(burst...)
			for range burst {
				d.Get("a "+kind.String()+" for each message", Is(kind))
			}
		})
	}

	several := func(d *Peer, qos mqtt.QoS) []*mqtt.Publish {
		burst := d.Gather(d.Published(qos), 5)
		if len(burst) < 2 {
			d.s.Idle("had two messages in flight at QoS %d", qos)
		}
		return burst
	}
	b.ClientSpec("order/pubrel", "sends its PUBREL packets in the order of the PUBREC packets", b.Cites("4.6.0-4").Does(ActQoS2), func(s *Session) {
		d := s.Device(Manual)
		var receipts []mqtt.Packet
		for _, m := range several(d, mqtt.QoS2) {
			receipts = append(receipts, &mqtt.Ack{Kind: mqtt.PUBREC, ID: m.ID})
		}
		d.Send(receipts...)
		for range receipts {
			d.Get("a PUBREL for each PUBREC", Is(mqtt.PUBREL))
		}
	})

	b.ClientSpec("order/resent", "resends its messages in their first order", b.Cites("4.6.0-1").Does(ActQoS1), func(s *Session) {
		old := s.Device(Manual).KeepsSession()
		burst := several(old, mqtt.QoS1)
		old.Cut()
		d := old.Resumes(func(p *Peer) { p.Manual = false })
		for range burst {
			d.Get("each message again", AtQoS(mqtt.QoS1))
		}
		if !s.Witnessed("MQTT-4.6.0-1") {
			s.Idle("resent two messages")
		}
	})
}
