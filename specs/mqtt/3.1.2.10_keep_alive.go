package mqtt

import (
	"fmt"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/netem"
)

const dropsSilentClient = "mqtt311:MQTT-3.1.2-24 mqtt5:MQTT-3.1.2-22"

var _ = describe("3.1.2.10 Keep Alive", func() {
	timed := cites(dropsSilentClient).Takes(7 * time.Second).CleanLink()

	spec("keepalive/silence", "drops a client that stays silent", timed, func(s *Session) {
		c := s.briefClient("client", silent)
		c.ping()
		began := s.Now()
		s.Wait(c.longestSilence(), c.Ended)
		c.expectDropped(began)
	})

	spec("keepalive/half-open", "publishes the will of a client whose link has gone silent", timed, func(s *Session) {
		sub := s.willSubscriber()
		c := s.briefClient("client", WithWill(s.will("will")))
		c.Partition()
		began := s.Now()
		s.Wait(c.longestSilence(), func() bool { return sub.Has(carries("will")) })
		if !sub.Has(carries("will")) { // the will may be slow, if the close is not
			c.expectDropped(began)
		}
		sub.ExpectMessage("will")
	})

	spec("keepalive/only-sending", "drops a silent client although it is sending messages to it", timed, func(s *Session) {
		pub := s.Client("pub")
		c := s.briefClient("client", silent)
		c.subscribe(s.Topic(), mqtt.QoS0)
		began := s.Now()
		for !c.Ended() && s.Now() < began+c.longestSilence() {
			pub.Publish(s.Topic(), mqtt.QoS0, "news")
			s.Wait(min(c.keepAlive()/2, time.Second), c.Ended)
		}
		if len(c.sent(mqtt.PUBLISH)) == 0 {
			s.NA("the broker sent the client no message before its time was up")
		}
		c.expectDropped(began)
	})

	clientSpec("client/keepalive/pings", "is never silent for longer than its Keep Alive",
		cites("mqtt311:MQTT-3.1.2-23 mqtt5:MQTT-3.1.2-20").Does(actConnect).Takes(time.Minute).CleanLink(), func(s *Session) {
			s.device().expectKeptAlive()
		})

	clientSpec("client/keepalive/only-receiving", "keeps to its Keep Alive while messages that need no answer keep coming",
		cites("mqtt311:MQTT-3.1.2-23 mqtt5:MQTT-3.1.2-20").Does(actConnect).Takes(time.Minute).CleanLink(), func(s *Session) {
			d := s.device()
			defer s.Chatter(d.watchableKeepAlive(), func() { d.write(&mqtt.Publish{Topic: unsolicited, Payload: []byte("news")}) })()
			d.expectKeptAlive()
		})

	clientSpec("client/keepalive/unanswered", "closes when its PINGREQ is never answered",
		cites("MQTT-pingresp-1").Does(actConnect).Takes(time.Minute).CleanLink(), func(s *Session) {
			d := s.device(withFault(netem.Drop(netem.From(codec.Server, "PINGRESP").Every())))
			period := d.watchableKeepAlive()
			_, pinged := d.Within(2*period+s.Slack(), is(mqtt.PINGREQ))
			if !pinged {
				s.Idle("sent PINGREQ")
			}
			// The standard says only "a reasonable amount of time". Most clients wait for one more Keep Alive.
			asked, reasonable := s.Now(), 2*period+s.Patience()
			s.Wait(reasonable, d.Ended)
			s.Require(d.Ended(), "a close within a reasonable time", "the connection was still open after %v, with a Keep Alive of %v", reasonable, period)
			s.Note("it closed %v after its PINGREQ", (d.EndedAt - asked).Round(100*time.Millisecond))
		})
})

// longestSilence is how long the broker may let the client be silent: one and a half times the Keep Alive, and the grace of one that sweeps now and then.
func (p *Peer) longestSilence() time.Duration {
	period := p.keepAlive()
	if period == 0 {
		p.s.NA("the broker turns Keep Alive off")
	}
	if period > 2*p.s.Patience() {
		p.s.Skip("the broker imposes a Keep Alive of %v: set timing.patience in a profile to half that", period)
	}
	return period*3/2 + p.s.Values.Duration(profiles.KeepAliveGrace) + p.s.Slack()
}

// expectDropped requires that the broker has closed the connection of a client which has been silent since some time.
func (p *Peer) expectDropped(since time.Duration) {
	s := p.s
	s.Wait(s.Slack(), p.Finished)
	silence := (s.Now() - since).Round(100 * time.Millisecond)
	acceptable := fmt.Sprintf("a close after one and a half times the Keep Alive of %v, at most %v late (timing.%s)",
		p.keepAlive(), s.Values.Duration(profiles.KeepAliveGrace), profiles.KeepAliveGrace.Key)
	s.Require(p.Finished(), acceptable, "the connection was still open after %v", silence)
	s.Note("it had closed %v into the silence, with a Keep Alive of %v", silence, p.keepAlive())
}

// watchableKeepAlive returns the device's Keep Alive, and ends the spec if that is too long to wait for.
func (p *Peer) watchableKeepAlive() time.Duration {
	s, period := p.s, p.keepAlive()
	if period == 0 {
		s.NA("the device has no Keep Alive")
	}
	if period > s.Values.Duration(profiles.DeviceWait) {
		s.Skip("the device's Keep Alive is %v: shorten it, or raise timing.device_wait in a profile", period)
	}
	return period
}

// expectKeptAlive watches the device until it sends PINGREQ, or has talked through two periods of its Keep Alive.
func (p *Peer) expectKeptAlive() {
	s, period := p.s, p.watchableKeepAlive()
	// Keep Alive is counted in whole seconds, and many clients read their clocks no finer.
	limit := period + min(time.Second, period/2)
	for began, last := s.Now(), s.Now(); last-began < 2*period; last = p.TakenAt {
		packet, came := p.Within(last+limit-s.Now(), nil)
		if !came {
			packet, came = p.Within(s.Slack(), nil)
		}
		if !came && p.Ended() {
			s.Idle("stayed connected for as long as its Keep Alive")
		}
		s.Require(came, "a packet at least every "+period.String(), "silence for %v", (s.Now() - last).Round(10*time.Millisecond))
		if packet.Type() == mqtt.PINGREQ {
			s.Note("its PINGREQ came after %v of silence, with a Keep Alive of %v", (p.TakenAt - last).Round(10*time.Millisecond), period)
			return
		}
	}
}
