package mqtt5

import (
	"fmt"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

const lastWords, laterWords = "last words", "later words"

func laterWill(s *session, props mqtt.Properties) *mqtt.Will {
	return &mqtt.Will{Topic: s.Topic(), Payload: []byte(laterWords), Props: props}
}

// will gives a client a will on the spec's topic, with a delay in seconds.
func will(s *session, delay uint32, props ...mqtt.Property) shared.Option {
	if delay > 0 {
		props = append(mqtt.Properties{mqtt.Num(mqtt.WillDelay, delay)}, props...)
	}
	return shared.Will(&mqtt.Will{Topic: s.Topic(), Payload: []byte(lastWords), Props: props})
}

// heir is a subscriber to the spec's topic that has been seen to get a will.
func heir(s *session) *peer {
	sub := s.Subscriber("heir", s.Topic(), mqtt.QoS0)
	s.Client("control", will(s, 0)).Vanish()
	sub.GetMessage(lastWords)
	return sub
}

// expectWillFirst requires a will that is due now, beside that of a client which is lost after it.
func expectWillFirst(s *session, sub *peer) {
	s.Client("twin", shared.Will(laterWill(s, nil))).Vanish()
	expectBeside(s, sub, lastWords, sub, laterWords)
}

var _ = book.Describe("3.1.3.2 Will properties", func() {
	book.Spec("will-delay/waits", "publishes a will after its delay, and not before", cites("3.1.2-8").Takes(4*time.Second), func(s *session) {
		const delay = 3
		sub := heir(s)
		c := furnished(s, s.Client("testator", shared.Persistent, will(s, delay)))
		lost := s.Now()
		c.Vanish()
		sub.ExpectMessage(lastWords)
		waited := sub.TakenAt - lost
		s.Require(waited >= seconds(delay)-tick, fmt.Sprintf("the will after %d s", delay), "it came after %v", waited.Round(time.Millisecond))
		s.Note("the will came after %v", waited.Round(100*time.Millisecond))
	})

	for expiry := range uint32(2) {
		book.Spec(fmt.Sprint("will-delay/session-ends-first/", expiry, "s"), "publishes a delayed will as soon as its session ends",
			cites("3.1.2-8").Takes(2*time.Second), func(s *session) {
				sub := heir(s)
				c := s.Client("testator", stating(mqtt.SessionExpiry, expiry), will(s, uint32(2*s.Patience()/time.Second)+10))
				interval := grantedExpiry(s, c, 0, 10)
				twin := s.Client("twin", stating(mqtt.SessionExpiry, uint32(interval/time.Second)+1), shared.Will(laterWill(s, c.Connect.Will.Props)))
				c.Vanish()
				twin.Vanish()
				s.Sleep(interval)
				expectBeside(s, sub, lastWords, sub, laterWords)
			})
	}

	for _, how := range []string{"reconnect", "takeover"} {
		book.Spec("will-delay/cancelled-by-"+how, "drops a will if the session is resumed within its delay",
			cites("3.1.3-9").Takes(6*time.Second).CleanLink(), func(s *session) {
				const delay = 4
				sub := heir(s)
				c := furnished(s, s.Client("testator", shared.Persistent, will(s, delay)))
				twin := furnished(s, s.Client("twin", shared.Persistent, shared.Will(laterWill(s, c.Connect.Will.Props))))
				lost := s.Now()
				if how == "reconnect" {
					c.Vanish()
					s.Settle()
				}
				c.Reconnect(shared.Will(nil))
				if took := s.Now() - lost; took > seconds(delay)-tick {
					s.Inconclusive("resuming the session took %v, too much of the will's delay", took)
				}
				twin.Vanish() // its will shows when the other would have come, however late the broker is
				sub.GetMessage(laterWords)
				s.Sleep(lost + seconds(delay) - s.Now())
				sub.ExpectNone("no will, as the session was resumed in time", lastWords)
			})
	}

	for i, code := range []mqtt.Code{mqtt.DisconnectWithWill, mqtt.UnspecifiedError} {
		book.Spec("will/disconnect-"+[]string{"with-will", "with-error"}[i], fmt.Sprint("publishes the will after a DISCONNECT with ", code),
			cites("3.1.2-8"), func(s *session) {
				sub := heir(s)
				s.Client("testator", will(s, 0)).Leave(&mqtt.Disconnect{Code: code})
				expectWillFirst(s, sub)
			})
	}
})
