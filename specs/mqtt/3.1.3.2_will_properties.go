package mqtt

import (
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

func willDelay(seconds uint32) mqtt.Property { return mqtt.Num(mqtt.WillDelay, seconds) }

var _ = describe("3.1.3.2 Will properties", func() {
	due := cites("MQTT-3.1.2-8").In("5")

	spec("will-delay/waits", "publishes a will after its delay, and not before", due.Takes(4*time.Second), func(s *Session) {
		const delay = 3
		sub := s.willSubscriber()
		c := s.persistentClient("client", WithWill(s.will("will", willDelay(delay))))
		lost := s.Now()
		c.Vanish()
		s.Wait(seconds(delay), func() bool { return sub.Has(carries("will")) })
		sub.ExpectMessage("will")
		waited := (sub.TakenAt - lost).Round(time.Millisecond)
		s.Expect(waited).To(BeNumerically(">=", seconds(delay)-tick), "the will after its delay of %d s", delay)
		s.Note("the will came after %v", waited.Round(100*time.Millisecond))
	})

	for expiry := range uint32(2) {
		spec("will-delay/session-ends-first/"+itoa(expiry)+"s", "publishes a delayed will as soon as its session ends", due.Takes(2*time.Second), func(s *Session) {
			pastOurPatience := uint32(2*s.Patience()/time.Second) + 10
			sub := s.willSubscriber()
			c := s.Client("client", stating(mqtt.SessionExpiry, expiry), WithWill(s.will("will", willDelay(pastOurPatience))))
			interval := c.sessionExpiry(0, 10)
			c.Vanish()
			s.Sleep(interval)
			sub.ExpectMessage("will")
		})
	}

	for _, how := range []string{"reconnect", "takeover"} {
		spec("will-delay/cancelled-by-"+how, "drops a will if the session is resumed within its delay",
			cites("MQTT-3.1.3-9").In("5").Takes(6*time.Second).CleanLink(), func(s *Session) {
				const delay = 4
				sub := s.willSubscriber()
				c := s.persistentClient("client", WithWill(s.will("will", willDelay(delay))))
				control := s.persistentClient("later", WithWill(s.will("later will", willDelay(delay))))
				lost := s.Now()
				if how == "reconnect" {
					c.Vanish()
					s.settle()
				}
				c.expectReconnect(WithWill(nil))
				s.Assume(s.Now()-lost <= seconds(delay)-tick, "the session to be resumed within the will's delay", "it took %v", s.Now()-lost)

				s.Step("a later will shows when the first would have come, however late the broker is")
				control.Vanish()
				sub.getMessage("later will")
				s.Sleep(lost + seconds(delay) - s.Now())
				sub.expectNoMessage("no will, as the session was resumed in time", "will")
			})
	}

	for _, c := range []struct {
		slug string
		code mqtt.Code
	}{{"will/disconnect-with-will", mqtt.DisconnectWithWill}, {"will/disconnect-with-error", mqtt.UnspecifiedError}} {
		spec(c.slug, "publishes the will after a DISCONNECT with "+c.code.String(), due, func(s *Session) {
			sub := s.willSubscriber()
			client := s.Client("client", WithWill(s.will("will")))
			client.disconnectWith(&mqtt.Disconnect{Code: c.code})
			sub.ExpectMessage("will")
		})
	}
})
