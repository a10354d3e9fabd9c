package stomp

import (
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	peers "github.com/mqdrill/mqdrill/sim/stomp"
	"github.com/mqdrill/mqdrill/specs"
)

// witnessed skips the spec unless the monitor has judged these requirements. what completes "the device never ...".
func (s *Session) witnessed(what string, ids ...string) {
	for _, id := range within(s.Target.Suite.Catalogue, ids) {
		if !s.Witnessed(id) {
			s.Idle("%s", what)
		}
	}
}

func clientConnectingSpecs() {
	opening := []string{"STOMP-connecting-1", "STOMP-frames-1", "STOMP-frames-7", "STOMP-connect-3", "STOMP-protocol-negotiation-1"}
	every.ClientSpec("connect/headers", "starts with a CONNECT that has the required headers", specs.Cites(opening...), func(s *Session) {
		s.Device()
		s.witnessed("sent a CONNECT of version "+string(s.V), opening...)
	})

	for _, c := range []struct{ slug, title, id string }{
		{"connect/command", "opens with CONNECT rather than STOMP", "STOMP-connect-2"},
		{"connect/versions", "lists its versions in rising order", "STOMP-protocol-negotiation-2"},
	} {
		every.ClientSpec(c.slug, c.title, specs.Cites(c.id), func(s *Session) {
			s.Arrival()
			s.witnessed("offered a version", c.id)
		})
	}
}

// clientBeats returns what the device's CONNECT says of heart-beats.
func (d *Device) clientBeats() stomp.HeartBeat {
	beats, ok := d.Connect.HeartBeat()
	if !ok {
		d.s.Inconclusive("the device's heart-beat header cannot be read")
	}
	return beats
}

// wantingBeats returns a consuming device that wants heart-beats, and how often. We answer with the header that ours makes of that.
func (s *Session) wantingBeats(ours func(wants time.Duration) []string) (*Device, time.Duration) {
	d := s.Arrival()
	wants := d.clientBeats().Wants
	if wants == 0 {
		s.NA("the device wants no heart-beats")
	}
	wants = max(wants, quickBeat)
	s.bearable(wants)
	return d.Welcome(ours(wants)...).Consumes(), wants
}

func canBeatEvery(intervals time.Duration) func(time.Duration) []string {
	return func(wants time.Duration) []string {
		return []string{stomp.HeaderHeartBeat, stomp.HeartBeat{Can: intervals * wants}.String()}
	}
}

// stillConsumes fails the spec if the device has given the connection up.
func (d *Device) stillConsumes() {
	if d.Ended() {
		d.s.Wait(d.s.Quiet()/2, d.s.Exited)
	}
	if d.Left || d.s.Exited() {
		d.s.Idle("stayed for several heart-beat intervals")
	}
	d.s.Require(!d.Ended(), "the session going on", "%s", d.Silence())
	d.Reads("last", unchanged)
}

func clientHeartBeatSpecs() {
	every.ClientSpec("heart-beats/header", "writes its heart-beat header as two numbers", specs.Cites("STOMP-heart-beating-1"), func(s *Session) {
		connect := s.Arrival().Connect
		if !connect.Has(stomp.HeaderHeartBeat) {
			s.NA("CONNECT has no heart-beat header")
		}
		_, ok := connect.HeartBeat()
		s.Require(ok, "two numbers and a comma", "%s", codec.Brief(connect.Get(stomp.HeaderHeartBeat)))
	})

	every.ClientSpec("heart-beats/sent", "sends a line end in each idle interval", timed("STOMP-heart-beating-4").Also("STOMP-heart-beating-5"), func(s *Session) {
		d := s.Arrival()
		ours := stomp.HeartBeat{Wants: quickBeat}
		interval := d.clientBeats().To(ours)
		if interval == 0 {
			s.NA("the device cannot send heart-beats")
		}
		s.bearable(interval)
		d.Welcome(stomp.HeaderHeartBeat, ours.String()).listensToBeats(interval)
		s.witnessed("was idle for an interval", "STOMP-heart-beating-4")
	})

	waits := func(id string) specs.Traits { return timed(id).Does(peers.ActionAcknowledge) }
	every.ClientSpec("heart-beats/missing", "keeps a silent server whose CONNECTED has no heart-beat header", waits("STOMP-heart-beating-2"), func(s *Session) {
		d, wants := s.wantingBeats(func(time.Duration) []string { return nil })
		s.Wait(3*wants, d.Ended)
		d.stillConsumes()
	})

	every.ClientSpec("heart-beats/slower-rate", "expects heart-beats no more often than the server can send them", waits("STOMP-heart-beating-3"), func(s *Session) {
		d, wants := s.wantingBeats(canBeatEvery(4))
		d.keepsAlive(1, 3*wants, 4*wants, d.beat)
		d.stillConsumes()
	})

	every.ClientSpec("heart-beats/frames-count", "keeps a server that sends frames in the place of line ends", waits("STOMP-heart-beating-6"), func(s *Session) {
		d, wants := s.wantingBeats(canBeatEvery(1))
		d.keepsAlive(10, wants/2, wants, func() {
			d.Write(d.Delivery(s.next("beat")))
			d.Acknowledged(wants / 4)
		})
		for more := true; more; {
			_, more = d.Acknowledged(wants / 4)
		}
		d.stillConsumes()
	})

	every.ClientSpec("heart-beats/margin", "keeps a server whose heart-beats are a tenth late", waits("STOMP-heart-beating-7"), func(s *Session) {
		d, wants := s.wantingBeats(canBeatEvery(1))
		d.keepsAlive(4, wants*11/10, wants*5/4, d.beat)
		d.stillConsumes()
	})
}

func clientFrameSpecs() {
	// These only have the device act. The monitor judges its frames.
	for _, c := range []struct {
		slug, title, action, never string
		last                       stomp.Command
		ids                        []string
	}{
		{"send/frame", "writes a sound SEND", peers.ActionPublish, "sent a sound SEND", stomp.Send, []string{"STOMP-send-1", "STOMP-client-frames-1"}},
		{"send/content-length", "gives a body its length in bytes", peers.ActionPublish, "sent a body", stomp.Send, []string{"STOMP-content-length-3", "STOMP-content-length-2"}},
		{"send/content-type", "gives a body a MIME type", peers.ActionPublish, "sent a body", stomp.Send, []string{"STOMP-content-type-1", "STOMP-content-type-2"}},
		{"subscribe/frame", "writes a sound SUBSCRIBE", peers.ActionAcknowledge, "named an ack mode", stomp.Subscribe,
			[]string{"STOMP-subscribe-1", "STOMP-subscribe-id-1", "STOMP-subscribe-ack-1"}},
		{"unsubscribe/frame", "names a subscription of its own in UNSUBSCRIBE", peers.ActionUnsubscribe, "sent a sound UNSUBSCRIBE", stomp.Unsubscribe,
			[]string{"STOMP-unsubscribe-1", "STOMP-unsubscribe-2"}},
		{"transaction/commit", "commits a transaction that it has begun", peers.ActionTransact, "sent a sound COMMIT", stomp.Commit,
			[]string{"STOMP-commit-1", "STOMP-commit-2", "STOMP-begin-1"}},
		{"transaction/abort", "aborts a transaction that it has begun", peers.ActionTransact, "sent a sound ABORT", stomp.Abort, []string{"STOMP-abort-1", "STOMP-abort-2"}},
	} {
		every.ClientSpec(c.slug, c.title, specs.Cites(c.ids...).Does(c.action), func(s *Session) {
			d := s.Device()
			d.Sends(c.last)
			s.Wait(s.Quiet()/2, d.Ended) // for any more of the kind
			s.witnessed(c.never, c.ids...)
		})
	}

	for _, c := range []struct {
		slug, action string
		command      stomp.Command
		ids          []string
	}{
		{"ack/frame", peers.ActionAcknowledge, stomp.Ack, []string{"STOMP-ack-1", "STOMP-ack-2"}},
		{"nack/frame", peers.ActionReject, stomp.Nack, []string{"STOMP-nack-1", "STOMP-nack-2"}},
	} {
		every.ClientSpec(c.slug, "names the message in "+c.command.String()+" as the version requires", specs.Cites(c.ids...).Does(c.action), func(s *Session) {
			d := s.Device().Subscribes()
			d.Write(d.Delivery("one"))
			if f, _ := d.Within(s.Initiative(), is(stomp.Ack, stomp.Nack, stomp.Disconnect)); f.Command != c.command {
				s.Idle("sent %s", c.command)
			}
			s.witnessed("sent a sound "+c.command.String(), c.ids...)
		})
	}

	every.ClientSpec("disconnect/graceful", "asks for the receipt of its DISCONNECT, waits for it, and sends nothing more",
		specs.Cites("STOMP-disconnect-2", "STOMP-disconnect-1").Does(peers.ActionDisconnect).CleanLink(), func(s *Session) {
			d := s.Arrival()
			d.ReceiptDelay = 500 * time.Millisecond
			d.Welcome().Sends(stomp.Disconnect)
			// A client may leave the close to the server.
			if !s.Wait(d.ReceiptDelay+s.Quiet(), d.Ended) {
				d.Close()
			}
		})
}
