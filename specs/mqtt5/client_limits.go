package mqtt5

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/specs"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

// The actions that only 5.0's client specs ask for.
const (
	actRetain       = "publish_retained"
	actAuthenticate = "authenticate"
)

func init() {
	Suite.Actions = append(Suite.Actions,
		specs.Action{Name: actRetain, Help: "publish a retained message"},
		specs.Action{Name: actAuthenticate, Help: "connect with an Authentication Method"})
}

// admitLate holds the CONNACK back. A device that stays silent meanwhile has waited for it, and so knows its limits.
func admitLate(s *shared.Session, d *shared.Peer) *shared.Peer {
	if _, hasty := d.Within(3*s.Slack(), nil); hasty {
		s.Idle("waited for the CONNACK, without which its limits do not bind it")
	}
	return d.Admit()
}

// limitedDevice accepts a device with these limits. The monitor holds it to them.
func limitedDevice(s *shared.Session, limits ...mqtt.Property) *shared.Peer {
	return admitLate(s, s.Caller(shared.Manual, shared.Props(limits...)))
}

// awaitWitness waits until the device has given the monitor cause to judge a requirement.
func awaitWitness(s *shared.Session, d *shared.Peer, id, what string) {
	if s.Wait(s.Initiative(), func() bool { return s.Witnessed(id) || d.Ended() }); !s.Witnessed(id) {
		s.Idle("%s", what)
	}
}

func clientLimits(b *shared.Book) {
	b.ClientSpec("limits/maximum-qos", "publishes no higher than the Maximum QoS", b.Cites("3.2.2-11").Does(shared.ActQoS1), func(s *shared.Session) {
		awaitWitness(s, limitedDevice(s, mqtt.Num(mqtt.MaximumQoS, 0)), "MQTT-3.2.2-11", "published to a server that has only QoS 0")
	})

	b.ClientSpec("limits/retain-unavailable", "does not set RETAIN where it is not available", b.Cites("3.2.2-14").Does(actRetain), func(s *shared.Session) {
		awaitWitness(s, limitedDevice(s, mqtt.Num(mqtt.RetainAvailable, 0)), "MQTT-3.2.2-14", "published to a server that does not retain")
	})

	b.ClientSpec("limits/packet-size", "does not resend a message that is one byte over a new Maximum Packet Size",
		b.Cites("3.2.2-15").Does(shared.ActQoS1), func(s *shared.Session) {
			old := s.Device(shared.Manual).KeepsSession()
			size := s.V.Size(old.Published(mqtt.QoS1))
			old.Cut()
			d := old.Returns(shared.Props(mqtt.Num(mqtt.MaximumPacketSize, uint32(size-1))))
			if !d.Connack.SessionPresent {
				s.Idle("came back to its session")
			}
			s.Wait(s.Quiet(), admitLate(s, d).Ended)
		})

	b.ClientSpec("limits/server-keep-alive", "keeps to the Server Keep Alive in place of its own",
		b.Cites("3.1.2-21 3.2.2-21").Does(shared.ActConnect).Takes(3*time.Second).CleanLink(), func(s *shared.Session) {
			const imposed = 2
			d := s.Caller(shared.Props(mqtt.Num(mqtt.ServerKeepAlive, imposed)))
			if own := d.Connect.KeepAlive; own > 0 && own <= imposed+1 {
				s.Skip("give the device a Keep Alive of over %d s, so that a shorter one can be told from it", imposed+1)
			}
			d.Admit().ExpectKeptAlive()
		})
}

func clientAliases(b *shared.Book) {
	b.ClientSpec("alias/none-allowed", "sends no alias to a server that takes none", b.Cites("3.2.2-18").Does(shared.ActQoS0), func(s *shared.Session) {
		awaitWitness(s, limitedDevice(s), "MQTT-3.2.2-18", "published")
	})

	b.ClientSpec("alias/within-maximum", "sends no alias above the Topic Alias Maximum",
		b.Cites("3.2.2-17 3.3.2-9").Does(shared.ActQoS0).Against("uses-aliases"), func(s *shared.Session) {
			d := limitedDevice(s, mqtt.Num(mqtt.TopicAliasMaximum, 1))
			if d.Gather(d.Published(mqtt.QoS0), 8); !s.Witnessed("MQTT-3.2.2-17") {
				s.NA("the device uses no aliases")
			}
		})

	b.ClientSpec("alias/accepted", "takes every alias up to its own Topic Alias Maximum", b.Cites("3.3.2-10").Does(shared.ActSubscribe), func(s *shared.Session) {
		d := s.Listener()
		maximum := d.Connect.Props.Num(mqtt.TopicAliasMaximum, 0)
		if maximum == 0 {
			s.NA("the device takes no aliases")
		}
		for _, n := range []uint32{1, maximum} {
			for _, named := range []bool{true, false} {
				m := d.Command(mqtt.QoS1)
				if m.Props = m.Props.With(mqtt.Num(mqtt.TopicAlias, n)); !named {
					m.Topic = ""
				}
				d.Send(m)
				d.ExpectAnswer(mqtt.PUBACK, m.ID)
			}
		}
	})
}

func clientFlowControl(b *shared.Book) {
	one := mqtt.Num(mqtt.ReceiveMaximum, 1)
	for _, c := range []struct {
		slug, action string
		qos          mqtt.QoS
	}{{"qos1", shared.ActQoS1, mqtt.QoS1}, {"qos2", shared.ActQoS2, mqtt.QoS2}} {
		b.ClientSpec("flow/receive-maximum-"+c.slug, "has no more messages unacknowledged than the Receive Maximum",
			b.Cites("3.3.4-7 4.9.0-1 4.9.0-2").Does(c.action), func(s *shared.Session) {
				d := limitedDevice(s, one)
				m := d.Gather(d.Published(c.qos), 2)[0]
				if d.Acknowledge(m); c.qos == mqtt.QoS2 {
					s.Sleep(s.Quiet() / 2) // a PUBREC frees nothing
					d.Get("a PUBREL", shared.Is(mqtt.PUBREL))
					d.Ack(mqtt.PUBCOMP, m.ID)
				}
				d.Did("had a second message to publish", shared.AtQoS(c.qos))
			})
	}

	b.ClientSpec("flow/answers-at-zero-quota", "goes on acknowledging while it may not publish", b.Cites("3.3.4-8 4.9.0-3").Does(shared.ActQoS1), func(s *shared.Session) {
		d := limitedDevice(s, one)
		held := d.Published(mqtt.QoS1)
		d.Send(d.Command(mqtt.QoS1))
		if _, answered := d.Await(shared.Is(mqtt.PUBACK)); answered {
			return
		}
		d.Acknowledge(held)
		if _, late := d.Within(s.Quiet(), shared.Is(mqtt.PUBACK)); !late {
			s.Idle("acknowledged a message while it was publishing")
		}
		s.Fail("a PUBACK whatever the send quota", "it came only once the quota was restored")
	})
}
