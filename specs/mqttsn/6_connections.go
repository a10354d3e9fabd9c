package mqttsn

import (
	"fmt"
	"slices"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
)

// losing is about how long it takes a gateway to find one or two clients lost.
const losing = 7 * time.Second

var _ = Describe("6 Semantics kept from MQTT", func() {
	Spec("wildcards/matching", "matches + to one level and # to any", cites("6-1"), func(s *Session) {
		pub := s.publisher()
		topics := []string{"a", "a/b", "a/b/c", "x/b", "a/end"}
		filters := []struct {
			filter  string
			matches []string
		}{{"a/+", []string{"a/b", "a/end"}}, {"+/b", []string{"a/b", "x/b"}}, {"a/#", []string{"a", "a/b", "a/b/c", "a/end"}}}
		var subs []*peer
		for i, f := range filters {
			subs = append(subs, s.client(fmt.Sprint("filter", i)).subscribe(s.topic(f.filter), 1))
		}
		for _, topic := range topics {
			pub.post(topic, topic)
		}
		for i, f := range filters {
			for _, topic := range f.matches {
				subs[i].receives(s.text(topic))
			}
		}
		s.Sleep(s.Quiet())
		for i, f := range filters {
			for _, topic := range topics {
				s.Require(slices.Contains(f.matches, topic) || len(subs[i].copies(s.text(topic))) == 0, "only what "+f.filter+" matches", "the message on %s", topic)
			}
		}
	})

	Spec("order/kept", "delivers a backlog in order", cites("6-2").CleanLink(), func(s *Session) {
		sub, pub := s.route(1)
		sub.manual = is(sn.PUBLISH)
		seen := len(sub.log)
		var want, got []string
		for i := range 5 {
			want = append(want, string(pub.post("t", fmt.Sprint(i)).Data))
		}
		s.Sleep(s.Quiet())
		for sub.manual = nil; len(sub.Waiting) > 0; {
			m, _ := sub.Take(nil)
			sub.acknowledge(m)
		}
		for _, data := range want {
			sub.gets([]byte(data))
		}
		for _, l := range sub.since(seen, is(sn.PUBLISH)) {
			if data := string(l.Data); slices.Contains(want, data) && !slices.Contains(got, data) {
				got = append(got, data)
			}
		}
		s.Require(slices.Equal(got, want), "the order of publication", "%q", got)
	})

	for _, c := range []struct {
		slug, what, rule string
		spoil            func(sn.Message) []byte
	}{
		{"cut-short", "is shorter than its Length", "5.2.1-1", func(m sn.Message) []byte { b := m.Encode(); b[0] += 9; return b }},
		{"topic-id-type", "has the reserved TopicIdType", "5.3.4-4", func(m sn.Message) []byte { m.TopicIDType = 3; return m.Encode() }},
		{"minus-one-normal-id", "has QoS -1 and a normal topic id", "6.8-1", func(m sn.Message) []byte { m.QoS = sn.QoSMinusOne; return m.Encode() }},
	} {
		Spec("malformed/"+c.slug, "does not pass on a PUBLISH that "+c.what, cites("6-3").Enforces(ids(c.rule)...), func(s *Session) {
			sub, pub := s.route(1)
			seen := len(sub.log)
			pub.Send(c.spoil(pub.draft("t", 0, "malformed")))
			other := s.client("other")
			marker := other.publish(other.message(other.register(s.topic("t")), 1, "marker"))
			sub.gets(marker.Data)
			l, came := sub.hears(s.Quiet(), seen, func(m sn.Message) bool { return m.Type == sn.PUBLISH && !m.DUP && !carrying(marker.Data)(m) })
			s.Require(!came, "the message dropped or rejected", "%s", l.Message)
		})
	}

	Spec("malformed/protocol-id", "does not accept a reserved ProtocolId", cites("6-3").Enforces("MQTTSN-5.3.8-1"), func(s *Session) {
		s.client("sound")
		p := s.dial("client")
		connect := p.plan().connect
		connect.ProtocolID = 0x7f
		m, ok := p.exchangeWithin(2*s.Quiet(), connect)
		s.Require(!ok || m.Type != sn.CONNACK || m.ReturnCode != sn.Accepted, "a rejection, or silence", "%s", m)
	})

	Spec("connect/takeover", "serves a client that connects again from a new address", cites("6-4"), func(s *Session) {
		sub, pub := s.route(1, persistent)
		moved := sub.moved()
		m, ok := moved.login(persistent)
		s.Require(ok && m.Type == sn.CONNACK && m.ReturnCode <= sn.Congestion, "CONNACK", "%s", moved.seen(m, ok))
		moved.accepted(moved.plan().connect, m)
		moved.subscribe(s.topic("t"), 1)
		after := pub.post("t", "after")
		moved.receives(after.Data)
		sub.misses(after.Data, "nothing more for the old address")
	})

	Spec("session/offline-messages", "keeps a QoS 1 message for a stored session", cites("6-5"), func(s *Session) {
		sub, pub := s.route(1, persistent)
		sub.disconnect()
		m := pub.post("t", "meanwhile")
		s.Sleep(s.Quiet())
		sub.connect(persistent).receivesOn(s.topic("t"), m.Data)
	})
})

func (p *peer) search() sn.Message {
	p.s.Uses(discovery)
	m, ok := p.exchangeWithin(p.s.wait(discovery), sn.Message{Type: sn.SEARCHGW, Radius: 1})
	if !ok || m.Type != sn.GWINFO {
		p.s.unanswered(discovery, "GWINFO at the searcher's address")
	}
	return m
}

var _ = Describe("6.1 Advertisement and discovery", func() {
	Spec("discovery/searchgw", "answers SEARCHGW with GWINFO", cites("6.1-1").Also("MQTTSN-5.4.3-1"), func(s *Session) {
		s.Note("its GwId is %d", s.dial("searcher").search().GwID)
	})

	Spec("discovery/one-id", "gives every searcher the same GwId", cites("5.3.6-1"), func(s *Session) {
		first, second := s.dial("first").search(), s.dial("second").search()
		s.Require(first.GwID == second.GwID, "one GwId", "%d and %d", first.GwID, second.GwID)
	})
})

var _ = Describe("6.2 Connection set-up", func() {
	Spec("connect/no-will", "answers CONNECT without the Will flag directly", cites("6.2-3"), func(s *Session) {
		p := s.dial("client")
		p.expect(p.plan().connect)
		p.disconnect()
		p.expect(p.plan(persistent).connect)
	})

	Spec("connect/will-dialogue", "asks for the will's topic and message, and then accepts", cites("6.2-2"), func(s *Session) {
		s.client("plain")
		p := s.dial("client")
		u := p.plan(will("gone"))
		p.expect(u.connect)
		p.expect(u.topic)
		p.expect(u.message)
	})
})

var _ = Describe("6.3 Clean session", func() {
	Spec("session/subscriptions-kept", "keeps subscriptions for a client that comes back", cites("6.3-1"), func(s *Session) {
		sub, pub := s.route(1, persistent)
		sub.disconnect()
		sub.connect(persistent).receivesOn(s.topic("t"), pub.post("t", "after").Data)
	})

	Spec("session/subscriptions-deleted", "deletes subscriptions on CleanSession", cites("6.3-2"), func(s *Session) {
		sub, pub := s.route(1, persistent)
		sub.disconnect()
		sub.connect().subscribe(s.topic("new"), 1)
		old := pub.post("t", "old")
		sub.gets(pub.post("new", "marker").Data)
		sub.misses(old.Data, "nothing from the earlier subscription")
	})

	deleting := func(_ *peer, u *setUp) { u.connect.Will, u.topic.Empty = true, true }
	for _, c := range []struct {
		slug, title, rule string
		again             []option
		published         string
	}{
		{"deleted", "deletes a stored will on CleanSession", "6.3-3", nil, ""},
		{"overwritten", "replaces a stored will with a new one", "6.3-4", []option{persistent, will("new")}, "new"},
		{"kept", "keeps a stored will when CONNECT has neither flag", "6.3-5", []option{persistent}, "old"},
		{"emptied", "deletes a stored will on an empty WILLTOPIC", "5.4.7-2", []option{persistent, deleting}, ""},
	} {
		Spec("will/"+c.slug, c.title, cites(c.rule).Takes(losing).CleanLink(), func(s *Session) {
			watcher, p := s.watcher(), s.client("client", persistent, will("old"))
			p.disconnect()
			if _, early := watcher.arrives(s.Quiet(), s.text("old")); early {
				s.Inconclusive("the will was published on DISCONNECT")
			}
			p.connect(append(c.again, keepAlive(shortPeriod))...).vanish()
			watcher.outlasts()
			if c.published != "old" {
				watcher.misses(s.text("old"), "no trace of the earlier will")
			}
			if c.published != "" {
				watcher.receives(s.text(c.published))
			}
		})
	}
})

var _ = Describe("6.4 Updating the will", func() {
	updated := func(s *Session, update sn.Message) *peer {
		s.Uses(willUpdates)
		watcher := s.watcher().subscribe(s.topic("other"), 1)
		p := s.client("client", will("old"), keepAlive(shortPeriod))
		p.retry = s.Quiet()
		p.expect(update)
		p.punctual(shortTime, s.Now())
		p.vanish()
		watcher.outlasts()
		return watcher
	}
	Spec("will/update-topic", "publishes the will on its updated topic", cites("6.4-1").Takes(losing).CleanLink(), func(s *Session) {
		updated(s, sn.Message{Type: sn.WILLTOPICUPD, QoS: 1, TopicName: s.topic("other")}).receivesOn(s.topic("other"), s.text("old"))
	})

	Spec("will/update-message", "publishes the updated will message", cites("6.4-2").Takes(losing).CleanLink(), func(s *Session) {
		watcher := updated(s, sn.Message{Type: sn.WILLMSGUPD, Data: s.text("new")})
		watcher.misses(s.text("old"), "no trace of the earlier message")
		watcher.receivesOn(s.topic("will"), s.text("new"))
	})

	Spec("will/update-empty", "deletes the will on an empty WILLTOPICUPD", cites("5.4.22-1").Takes(losing).CleanLink(), func(s *Session) {
		updated(s, sn.Message{Type: sn.WILLTOPICUPD, Empty: true}).misses(s.text("old"), "no will")
	})
})

var _ = Describe("6.11 Keep-alive", func() {
	Spec("ping/answered", "answers PINGREQ", cites("6.11-2"), func(s *Session) {
		s.client("client").expect(sn.Message{Type: sn.PINGREQ})
	})
})

var _ = Describe("6.12 Disconnecting", func() {
	Spec("disconnect/acknowledged", "answers DISCONNECT with DISCONNECT", cites("6.12-1"), func(s *Session) {
		s.client("client").expect(sn.Message{Type: sn.DISCONNECT})
	})

	Spec("disconnect/not-served", "passes on nothing from a client that has disconnected", cites("6.12-2"), func(s *Session) {
		sub, pub := s.route(1)
		m := pub.draft("t", 1, "late")
		pub.disconnect()
		s.Sleep(s.Quiet() / 2)
		pub.exchangeWithin(s.Quiet(), m)
		sub.misses(m.Data, "the message dropped")
	})
})
