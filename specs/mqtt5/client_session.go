package mqtt5

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
	simmqtt "github.com/mqdrill/mqdrill/sim/mqtt"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

func clientSessionPresent(b *shared.Book) {
	b.ClientSpec("session/unexpected", "closes when it is told of a session that it does not have", b.Cites("3.2.2-4").Does(shared.ActConnect), func(s *shared.Session) {
		d := s.Caller()
		if !d.Connect.CleanStart {
			s.Idle("connected with Clean Start 1")
		}
		d.Connack.SessionPresent = true
		d.Admit().ExpectRefusal("a close after Session Present 1")
		d.ExcuseLeaving()
	})

	b.ClientSpec("session/lost", "discards its session when the server has none", b.Cites("3.2.2-5").Does(shared.ActQoS1), func(s *shared.Session) {
		old := s.Device(shared.Manual).KeepsSession()
		old.Published(mqtt.QoS1)
		old.Cut()
		d := old.Returns()
		if !d.Connack.SessionPresent {
			s.Idle("came back to its session")
		}
		d.Connack.SessionPresent = false
		d.Admit().ExpectNoResend("a close, or nothing from the session that is lost")
	})
}

func clientDisconnect(b *shared.Book) {
	b.ClientRefuses("disconnect/flags", "a DISCONNECT with a reserved flag set", "3.14.1-1", "",
		func(s *shared.Session, _ *mqtt.Publish) mqtt.Packet { return s.Reflagged(&mqtt.Disconnect{}, 1) })
}

func clientReasonCodes(b *shared.Book) {
	for _, c := range []struct {
		slug, action string
		qos          mqtt.QoS
	}{{"puback", shared.ActQoS1, mqtt.QoS1}, {"pubrec", shared.ActQoS2, mqtt.QoS2}} {
		b.ClientSpec("retry/refused-by-"+c.slug, "does not resend a message that was refused", b.Cites("4.4.0-2").Does(c.action), func(s *shared.Session) {
			old := s.Device(shared.Manual).KeepsSession()
			m := old.Published(c.qos)
			old.Send(&mqtt.Ack{Kind: shared.AnswerTo(c.qos), ID: m.ID, Code: mqtt.QuotaExceeded})
			s.Sleep(s.Quiet()) // for the refusal to be read before the cut
			old.Cut()
			again, came := old.Resumes().Within(s.Quiet(), func(p mqtt.Packet) bool {
				return shared.Carries(string(m.Payload))(p) && mqtt.IDOf(p) == m.ID && p.(*mqtt.Publish).Dup
			})
			reused := false
			for _, p := range s.Sent(old, mqtt.PUBLISH)[1:] {
				reused = reused || mqtt.IDOf(p) == m.ID && !p.(*mqtt.Publish).Dup
			}
			if came && !reused {
				s.Fail("no second attempt after a failure code", "%s", s.V.Summary(again))
			}
		})
	}

	b.ClientSpec("qos2/no-subscribers", "takes the reason code 0x10 for a success", b.Cites("4.3.3-4").Does(shared.ActQoS2), func(s *shared.Session) {
		d := s.Device(shared.Manual)
		m := d.Published(mqtt.QoS2)
		d.Send(&mqtt.Ack{Kind: mqtt.PUBREC, ID: m.ID, Code: mqtt.NoMatchingSubscribers, Form: mqtt.WithLength})
		d.ExpectAnswer(mqtt.PUBREL, m.ID)
	})
}

func clientAuthentication(b *shared.Book) {
	b.ClientSpec("auth/not-unasked", "sends no AUTH unless its CONNECT names a method", b.Cites("4.12.0-7").Does(shared.ActConnect), func(s *shared.Session) {
		d := s.Device()
		if d.Connect.Props.Has(mqtt.AuthMethod) {
			s.NA("the device names an Authentication Method")
		}
		_, sent := d.Within(s.Quiet(), shared.Is(mqtt.AUTH))
		s.Require(!sent, "no AUTH", "AUTH")
	})

	// The monitor reads the answer, and whatever else comes before a CONNACK.
	b.ClientSpec("auth/challenged", "answers a challenge, and sends nothing else before the CONNACK", b.Cites("3.1.2-30 4.12.0-3").Does(actAuthenticate), func(s *shared.Session) {
		d := s.Caller()
		method := d.Connect.Props.Only(mqtt.AuthMethod)
		if len(method) == 0 {
			s.NA("the device names no Authentication Method")
		}
		s.Settle()
		broker := simmqtt.NewBroker(s.Env())
		if challenge := broker.Challenger(&simmqtt.Conn{Broker: broker}, method[0].Text); challenge != nil {
			data, _ := challenge(d.Connect.Props.Text(mqtt.AuthData))
			method = append(method, mqtt.Text(mqtt.AuthData, data))
		}
		d.Send(&mqtt.Auth{Code: mqtt.ContinueAuthentication, Props: method})
		d.Did("answered a challenge of SCRAM, or an empty one of another method", shared.Is(mqtt.AUTH))
	})
}
