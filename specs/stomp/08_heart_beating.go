package stomp

import (
	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	peers "github.com/mqdrill/mqdrill/internal/sim/stomp"
)

var _ = describe("Heart-beating", func() {
	spec("heart-beats/missing", "keeps a silent client whose CONNECT has no heart-beat header", cites("STOMP-heart-beating-2").CleanLink().Takes(severalBeats), func(s *session) {
		s.login("client").expectServingAfterSilence()
	})

	spec("heart-beats/cannot-send", "keeps a silent client that said that it cannot send heart-beats", cites("STOMP-heart-beating-3").CleanLink().Takes(severalBeats), func(s *session) {
		s.login("client", stomp.HeaderHeartBeat, stomp.HeartBeat{Wants: quickBeat}.String()).expectServingAfterSilence()
	})

	spec("heart-beats/slower-rate", "expects heart-beats no more often than the client can send them", cites("STOMP-heart-beating-3").CleanLink().Takes(severalBeats), func(s *session) {
		c, up, _ := s.loginWithBeats(stomp.HeartBeat{Can: 3 * quickBeat})
		c.keepAlive(2, up*3/4, up, c.beat)
		c.expectServing("the session going on")
	})

	spec("heart-beats/sent", "sends a line end in each idle interval", cites("STOMP-heart-beating-4").CleanLink().Takes(severalBeats).Also("STOMP-heart-beating-5"), func(s *session) {
		c, _, down := s.loginWithBeats(stomp.HeartBeat{Wants: quickBeat})
		c.checkBeats(down)
	})

	spec("heart-beats/eols-count", "keeps a client that sends only line ends", cites("STOMP-heart-beating-6").CleanLink().Takes(severalBeats), func(s *session) {
		c, up, _ := s.loginWithBeats(stomp.HeartBeat{Can: quickBeat})
		c.keepAlive(10, up/2, up, c.beat)
		c.expectServing("the session going on")
	})

	spec("heart-beats/frames-count", "keeps a client that sends frames in the place of line ends", cites("STOMP-heart-beating-6").CleanLink().Takes(severalBeats), func(s *session) {
		c, up, _ := s.loginWithBeats(stomp.HeartBeat{Can: quickBeat})
		c.keepAlive(10, up/2, up, func() {
			id := s.newID("t")
			c.send(begin(id), abort(id))
		})
		c.expectServing("the session going on")
	})

	spec("heart-beats/margin", "keeps a client whose heart-beats are a tenth late", cites("STOMP-heart-beating-7").CleanLink().Takes(severalBeats), func(s *session) {
		c, up, _ := s.loginWithBeats(stomp.HeartBeat{Can: quickBeat})
		c.keepAlive(4, up*11/10, up*5/4, c.beat)
		c.expectServing("the session going on")
	})

	clientSpec("client/heart-beats/header", "writes its heart-beat header as two numbers", cites("STOMP-heart-beating-1"), func(s *session) {
		connect := s.accept().connect
		if !connect.Has(stomp.HeaderHeartBeat) {
			s.NA("CONNECT has no heart-beat header")
		}
		_, ok := connect.HeartBeat()
		s.Require(ok, "two numbers and a comma", "%s", codec.Brief(connect.Get(stomp.HeaderHeartBeat)))
	})

	sendsBeats := cites("STOMP-heart-beating-4").CleanLink().Takes(severalBeats).Also("STOMP-heart-beating-5")

	clientSpec("client/heart-beats/sent", "sends a line end in each idle interval", sendsBeats, func(s *session) {
		d, interval := s.deviceSendingBeats()
		d.checkBeats(interval)
		s.witnessedOrSkip("was idle for an interval", "STOMP-heart-beating-4")
	})

	clientSpec("client/heart-beats/only-receiving", "sends a line end in each idle interval while ours keep coming", sendsBeats, func(s *session) {
		d, interval := s.deviceSendingBeats()
		defer s.Chatter(interval, d.beat)()
		d.checkBeats(interval)
		s.witnessedOrSkip("was idle for an interval", "STOMP-heart-beating-4")
	})

	clientSpec("client/heart-beats/missing", "keeps a silent server whose CONNECTED has no heart-beat header", cites("STOMP-heart-beating-2").CleanLink().Takes(severalBeats).Does(peers.ActionAcknowledge), func(s *session) {
		d, wants := s.deviceWantingBeats(0)
		s.Wait(3*wants, d.Ended)
		d.expectConsuming()
	})

	clientSpec("client/heart-beats/slower-rate", "expects heart-beats no more often than the server can send them", cites("STOMP-heart-beating-3").CleanLink().Takes(severalBeats).Does(peers.ActionAcknowledge), func(s *session) {
		d, wants := s.deviceWantingBeats(4)
		d.keepAlive(1, 3*wants, 4*wants, d.beat)
		d.expectConsuming()
	})

	clientSpec("client/heart-beats/frames-count", "keeps a server that sends frames in the place of line ends", cites("STOMP-heart-beating-6").CleanLink().Takes(severalBeats).Does(peers.ActionAcknowledge), func(s *session) {
		d, wants := s.deviceWantingBeats(1)
		d.keepAlive(10, wants/2, wants, func() {
			d.send(d.messageFrame(s.newID("beat")))
			d.tryAcknowledgement(wants / 4)
		})
		for more := true; more; {
			_, more = d.tryAcknowledgement(wants / 4)
		}
		d.expectConsuming()
	})

	clientSpec("client/heart-beats/margin", "keeps a server whose heart-beats are a tenth late", cites("STOMP-heart-beating-7").CleanLink().Takes(severalBeats).Does(peers.ActionAcknowledge), func(s *session) {
		d, wants := s.deviceWantingBeats(1)
		d.keepAlive(4, wants*11/10, wants*5/4, d.beat)
		d.expectConsuming()
	})
})
