package mqttsn

import (
	"fmt"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/specs"
)

const shortTime = shortPeriod * time.Second

// lostAfter fails the spec unless a silent client's will comes, and not before its period is over.
func (p *peer) lostAfter(since, period time.Duration) {
	l, ok := p.arrives(period+p.s.Patience(), p.s.text("gone"))
	p.s.Require(ok, fmt.Sprint("the will some time after ", period), "it did not come")
	p.s.Require(l.at-since >= period-p.s.Slack(), fmt.Sprint("no will within ", period), "it came after %v", (l.at - since).Round(time.Millisecond))
	p.s.Note("with a period of %v, the will came after %v", period, (l.at - since).Round(100*time.Millisecond))
}

// keepsAlive has a client do something several times a period, for three periods, and fails the spec on its will.
func (p *peer) keepsAlive(watcher *peer, act func()) {
	const step = shortTime / 3
	for range 9 {
		act()
		if l, lost := watcher.arrives(step, p.s.text("gone")); lost {
			p.punctual(shortTime, l.at)
			p.s.Fail("no will while the client is heard from within each period", "%s", l.Message)
		}
	}
}

// sleeper returns a subscriber that is asleep, and a publisher on its topic.
func (s *Session) sleeper() (*peer, publisher) {
	sub, pub := s.route(1, persistent)
	sub.sleep(longPeriod)
	return sub, pub
}

// wakes fails the spec unless the client gets these messages on waking, and then PINGRESP.
func (p *peer) wakes(buffered ...sn.Message) {
	seen := len(p.log)
	p.expect(p.waking())
	var before []letter
	for _, l := range p.log[seen:] {
		if l.Type == sn.PINGRESP {
			break
		}
		before = append(before, l)
	}
	for _, m := range buffered {
		var found bool
		for _, l := range before {
			found = found || carrying(m.Data)(l.Message)
		}
		p.s.Require(found, "every buffered message, and then PINGRESP", "PINGRESP came before the message %q", m.Data)
	}
}

// undisturbed fails the spec if anything is delivered to a sleeping client.
func (p *peer) undisturbed(m sn.Message) {
	p.s.Sleep(p.s.Quiet())
	p.misses(m.Data, "nothing while the client is asleep")
}

var _ = Describe("6.14 Supervision and sleeping clients", func() {
	timed := func(rule string) specs.Traits { return cites(rule).Takes(losing).CleanLink() }
	Spec("keep-alive/lost", "publishes the will of a client that falls silent", timed("6.14-1"), func(s *Session) {
		watcher := s.watcher()
		s.client("client", will("gone"), keepAlive(shortPeriod)).vanish()
		watcher.receivesOn(s.topic("will"), s.text("gone"))
	})

	Spec("keep-alive/full-period", "lets the whole keep-alive period pass", timed("6.14-2"), func(s *Session) {
		watcher, since := s.watcher(), s.Now()
		s.client("client", will("gone"), keepAlive(2*shortPeriod)).vanish()
		watcher.gets(s.text("gone"))
		watcher.lostAfter(since, 2*shortTime)
	})

	Spec("keep-alive/any-message", "takes any message for a sign of life", timed("6.14-2"), func(s *Session) {
		watcher, p := s.watcher(), s.client("client", will("gone"), keepAlive(shortPeriod))
		address := p.register(s.topic("t"))
		p.keepsAlive(watcher, func() { p.send(p.message(address, 0, "alive")) })
		p.vanish()
		watcher.gets(s.text("gone"))
	})

	Spec("will/not-after-disconnect", "publishes no will for a client that has disconnected", timed("6.14-3"), func(s *Session) {
		watcher, p := s.watcher(), s.client("client", will("gone"), keepAlive(shortPeriod))
		p.disconnect()
		p.punctual(shortTime, s.Now())
		p.vanish()
		watcher.outlasts()
		watcher.misses(s.text("gone"), "no will")
	})

	Spec("sleep/acknowledged", "answers a request to sleep with DISCONNECT", cites("6.14-4").Also("MQTTSN-5.4.21-1"), func(s *Session) {
		s.Uses(sleeping)
		s.client("client").expect(dozing(longPeriod))
	})

	for _, c := range []struct {
		slug, title      string
		keepAlive, sleep uint16
	}{
		{"lost", "publishes the will of a client that oversleeps", longPeriod, shortPeriod},
		{"outlasts-keep-alive", "lets a client sleep for longer than its keep-alive", shortPeriod, 3 * shortPeriod},
	} {
		Spec("sleep/"+c.slug, c.title, timed("6.14-5"), func(s *Session) {
			watcher, p := s.watcher(), s.client("client", will("gone"), keepAlive(c.keepAlive))
			since := s.Now()
			p.sleep(c.sleep)
			p.punctual(time.Duration(c.keepAlive)*time.Second, s.Now())
			p.vanish()
			watcher.lostAfter(since, time.Duration(c.sleep)*time.Second)
		})
	}

	Spec("sleep/buffered", "keeps messages of each QoS until the client wakes", cites("6.14-6").CleanLink(), func(s *Session) {
		sub, pub := s.sleeper()
		plain := pub.draft("t", 0, "qos0")
		pub.send(plain)
		pub.send(plain) // either may be lost
		acknowledged := pub.post("t", "qos1")
		sub.undisturbed(acknowledged)
		sub.misses(plain.Data, "nothing while the client is asleep")
		sub.prepare(sub.waking())
		sub.receives(acknowledged.Data)
		sub.receives(plain.Data)
	})

	Spec("sleep/pingresp-last", "sends the buffered messages before PINGRESP", cites("6.14-7").CleanLink(), func(s *Session) {
		sub, pub := s.sleeper()
		buffered := []sn.Message{pub.post("t", "one"), pub.post("t", "two"), pub.post("t", "three")}
		sub.undisturbed(buffered[0])
		sub.wakes(buffered...)
	})

	Spec("sleep/new-topic", "announces a new topic and delivers its message before PINGRESP", cites("6.14-7").CleanLink(), func(s *Session) {
		sub, pub := s.subscriber("w/#", 1, persistent), s.publisher()
		sub.gets(pub.post("w/a", "first").Data)
		sub.sleep(longPeriod)
		m := pub.post("w/b", "new")
		sub.undisturbed(m)
		sub.wakes(m)
		sub.receivesOn(s.topic("w/b"), m.Data)
	})

	Spec("sleep/asleep-again", "buffers again after PINGRESP", cites("6.14-8").CleanLink(), func(s *Session) {
		sub, pub := s.sleeper()
		sub.prepare(sub.waking())
		m := pub.post("t", "later")
		sub.undisturbed(m)
		sub.prepare(sub.waking())
		sub.gets(m.Data)
	})

	Spec("sleep/timer-restarts", "starts the sleep timer anew at each waking", timed("6.14-8"), func(s *Session) {
		watcher, p := s.watcher(), s.client("client", will("gone"))
		p.sleep(shortPeriod)
		p.keepsAlive(watcher, func() { p.send(p.waking()) })
		p.vanish()
		watcher.receives(s.text("gone"))
	})

	Spec("sleep/nothing-buffered", "answers a waking client with PINGRESP when it has nothing for it", cites("6.14-9"), func(s *Session) {
		p := s.client("client")
		p.sleep(longPeriod)
		p.wakes()
	})

	Spec("sleep/connect", "makes a sleeping client active on CONNECT", cites("6.14-11"), func(s *Session) {
		sub, pub := s.sleeper()
		m := pub.post("t", "buffered")
		s.Sleep(s.Quiet())
		sub.expect(sub.plan(persistent).connect)
		sub.receives(m.Data)
		sub.receives(pub.post("t", "live").Data)
	})

	Spec("sleep/disconnect", "stops supervising a sleeping client on DISCONNECT", timed("6.14-12"), func(s *Session) {
		watcher, p := s.watcher(), s.client("client", will("gone"))
		p.sleep(shortPeriod)
		p.expect(sn.Message{Type: sn.DISCONNECT})
		p.punctual(shortTime, s.Now())
		p.vanish()
		watcher.outlasts()
		watcher.misses(s.text("gone"), "no will")
	})

	Spec("sleep/new-duration", "takes a new sleep duration", timed("6.14-13"), func(s *Session) {
		watcher, p := s.watcher(), s.client("client", will("gone"))
		p.sleep(shortPeriod)
		since := s.Now()
		p.expect(dozing(3 * shortPeriod))
		p.punctual(shortTime, s.Now())
		p.vanish()
		watcher.lostAfter(since, 3*shortTime)
	})

	Spec("sleep/new-address", "finds a waking client by its id after NAT has moved it", cites("6.14-14").CleanLink(), func(s *Session) {
		sub, pub := s.sleeper()
		m := pub.post("t", "buffered")
		sub.undisturbed(m)
		moved := sub.moved()
		moved.expect(moved.waking())
		moved.receives(m.Data)
	})
})
