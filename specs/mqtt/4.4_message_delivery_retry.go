package mqtt

import (
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
)

const (
	resends           = "MQTT-4.4.0-1"
	resendsUnderItsID = "mqtt311:MQTT-2.3.1-3 mqtt5:MQTT-4.4.0-1"
)

var _ = describe("4.4 Message delivery retry", func() {
	for _, qos := range assured {
		spec("retry/dup-qos"+itoa(qos), "resends a QoS "+itoa(qos)+" message with DUP 1 on each new connection", cites("MQTT-3.3.1-1", resends), func(s *Session) {
			sub := s.Subscriber("sub", s.Topic(), qos, persistent, withholding)
			s.Client("pub").Publish(s.Topic(), qos, "unanswered")
			sub.getMessageAt(qos, "unanswered")
			for range 2 {
				sub.Vanish()
				s.Judging(resends)
				sub = sub.expectResume()
				m := sub.ExpectMessage("unanswered")
				s.Judging("MQTT-3.3.1-1")
				s.Expect(m).To(haveDup(1), "a PUBLISH that is sent again")
			}
		})
	}

	// The message is not the session's first, so a broker that counts from 1 on each connection is not right by chance.
	for _, qos := range assured {
		spec("retry/same-id-qos"+itoa(qos), "resends a QoS "+itoa(qos)+" message under its first identifier", cites(resends), func(s *Session) {
			sub := s.Subscriber("sub", s.Topic(), qos, persistent)
			pub := s.Client("pub")
			pub.Publish(s.Topic(), qos, "first")
			sub.getMessage("first")
			s.settle()
			withholding(sub)
			pub.Publish(s.Topic(), qos, "second")
			second := sub.getMessageAt(qos, "second")
			sub.Vanish()
			sub = sub.expectResume(acknowledging)
			s.Expect(sub.ExpectMessage("second")).To(haveIdentifier(second.ID), "the message under its first identifier")
		})
	}

	spec("retry/after-takeover", "resends to a new connection what a half-open one has not acknowledged", cites(resends), func(s *Session) {
		old := s.Subscriber("sub", s.Topic(), mqtt.QoS1, persistent)
		old.Partition()
		s.Client("pub").Publish(s.Topic(), mqtt.QoS1, "stranded")
		sent := s.Await(func() bool { return len(old.sent(mqtt.PUBLISH)) > 0 })
		s.Assume(sent, "the message to be sent into the half-open connection", "it never was")
		sub := old.expectReconnect()
		sub.expectSession()
		sub.ExpectMessage("stranded")
	})

	spec("retry/not-on-a-timer", "does not resend while the connection lasts", cites(resends).In("5").Takes(3*time.Second), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, withholding)
		s.Client("pub").Publish(s.Topic(), mqtt.QoS1, "withheld")
		sub.expectNoRepeat(sub.getMessageAt(mqtt.QoS1, "withheld"))
	})

	const inOrder = "mqtt311:MQTT-4.6.0-6 mqtt5:MQTT-4.6.0-5"
	for _, c := range []struct {
		qos     mqtt.QoS
		promise string
	}{{mqtt.QoS1, acceptsQoS1}, {mqtt.QoS2, deliversQoS2Once}} {
		title := fmt.Sprintf("keeps the promise of QoS %d for %d messages on a link that loses, duplicates, reorders and cuts", c.qos, soakMessages)
		spec("soak/qos"+itoa(c.qos), title, cites(c.promise, routes, inOrder).Takes(5*time.Second), func(s *Session) {
			run := s.soak(c.qos)
			s.Judging(routes)
			s.Expect(run.sessionsLost).To(Equal(0), "no session to be lost in a cut")
			s.Judging(c.promise)
			s.Expect(run.acknowledged).To(Equal(len(run.sent)), "every message to be acknowledged")
			s.Judging(routes)
			s.Expect(run.received).To(havePayloads(run.sent...).InAnyOrder().AtLeastOnce())
			s.Judging(inOrder)
			s.Expect(run.received).To(havePayloads(run.sent...).AtLeastOnce())
			if c.qos == mqtt.QoS2 {
				s.Judging(deliversQoS2Once)
				s.Expect(run.received).To(havePayloads(run.sent...))
			}
		})
	}

	clientSpec("client/retry/dup", "resends a message with DUP 1, under its first identifier", cites(resendsUnderItsID, "MQTT-3.3.1-1").Does(actQoS1), func(s *Session) {
		old := s.persistentDevice(withholding)
		burst := old.burstOrSkip(mqtt.QoS1, 2)
		m := burst[0]
		// With the first out of the way, a device that counts from 1 on each connection is not right by chance.
		if len(Distinct(burst)) == 2 {
			old.acknowledge(m)
			s.settle()
			m = burst[1]
		}
		old.Cut()
		again := old.resumptionOrSkip().admit().resendOrSkip(m)
		s.Judging(resendsUnderItsID)
		s.Expect(again).To(haveIdentifier(m.ID))
		s.Judging("MQTT-3.3.1-1")
		s.Expect(again).To(haveDup(1), "a PUBLISH that is sent again")
	})

	clientSpec("client/retry/half-open", "resends its message after giving up on a link that has gone silent",
		cites(keepsQoS1Sent).Does(actQoS1).Takes(time.Minute), func(s *Session) {
			old := s.persistentDevice(withholding)
			m := old.publishOrSkip(mqtt.QoS1)
			period := old.keepAlive()
			if period == 0 || 3*period > s.Values.Duration(profiles.DeviceWait) {
				s.Skip("give the device a Keep Alive under a third of timing.device_wait, so that it notices a silent link")
			}
			s.Step("from now on the device gets no answer")
			silent(old)
			began := s.Now()
			if !s.Wait(3*period+s.Initiative(), old.Ended) {
				s.Idle("gave up on a silent link")
			}
			s.Note("it gave up after %v, with a Keep Alive of %v", (old.EndedAt - began).Round(100*time.Millisecond), period)
			d := old.resumptionOrSkip().admit()
			d.expectResend(m, qos1SenderCuts[0])
			d.expectSameHandshake(m, qos1SenderCuts[0])
		})

	clientSpec("client/retry/not-on-a-timer", "does not resend while the connection lasts", cites(resends).In("5").Does(actQoS1).Takes(3*time.Second), func(s *Session) {
		d := s.device(withholding)
		d.expectNoRepeat(d.publishOrSkip(mqtt.QoS1))
	})

	for _, qos := range assured {
		slug := "client/retry/refused-by-" + strings.ToLower(answerTo(qos).String())
		clientSpec(slug, "does not resend a message that was refused", cites("MQTT-4.4.0-2").In("5").Does(publishAction[qos]), func(s *Session) {
			old := s.persistentDevice(withholding)
			m := old.publishOrSkip(qos)
			old.refuse(m, mqtt.QuotaExceeded)
			s.Sleep(s.Quiet()) // for the refusal to be read before the cut
			old.Cut()
			d := old.resumptionOrSkip().admit()
			again, came := d.Within(s.Quiet(), func(p mqtt.Packet) bool {
				return carries(string(m.Payload))(p) && mqtt.IDOf(p) == m.ID && isDuplicate(p)
			})
			// What looks like it may be a later message that took its identifier.
			reused := slices.ContainsFunc(old.sent(mqtt.PUBLISH)[1:], func(p mqtt.Packet) bool { return mqtt.IDOf(p) == m.ID && !isDuplicate(p) })
			s.Require(!came || reused, "no second attempt after a failure code", "%s", d.Seen(again, came))
		})
	}

	clientSpec("client/qos2/no-subscribers", "takes the reason code 0x10 for a success", cites(answersPubrec).In("5").Does(actQoS2), func(s *Session) {
		d := s.device(withholding)
		m := d.publishOrSkip(mqtt.QoS2)
		d.send(&mqtt.Ack{Kind: mqtt.PUBREC, ID: m.ID, Code: mqtt.NoMatchingSubscribers, Form: mqtt.WithLength})
		d.expectAnswer(mqtt.PUBREL, m.ID)
	})
})

// refuse answers a message with a failure code.
func (p *Peer) refuse(m *mqtt.Publish, code mqtt.Code) {
	p.send(&mqtt.Ack{Kind: answerTo(m.QoS), ID: m.ID, Code: code})
}

// expectNoRepeat leaves a message unacknowledged for a while, and requires that it does not come again.
func (p *Peer) expectNoRepeat(m *mqtt.Publish) {
	again, came := p.Within(p.s.Values.Duration(resendWatch), isAck(mqtt.PUBLISH, m.ID))
	p.s.Require(!came, "resending only after a reconnection", "%s", p.Seen(again, came))
}

// resendOrSkip waits for the device to send a message again. A new one that happens to be alike
// may go ahead of it, so one with neither its identifier nor DUP counts only if no other comes.
func (p *Peer) resendOrSkip(m *mqtt.Publish) mqtt.Packet {
	alike := carries(string(m.Payload))
	again, came := p.Await(func(in mqtt.Packet) bool { return alike(in) && (mqtt.IDOf(in) == m.ID || isDuplicate(in)) })
	if !came {
		again, came = p.Take(alike)
	}
	if !came {
		p.s.Idle("resent its message")
	}
	return again
}
