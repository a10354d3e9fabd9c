package sparkplug

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// host is a host application under test, once it has published its birth.
type host struct {
	*caller
	birth *heard
}

func online(h *heard) bool  { return h.state != nil && h.state.Online }
func offline(h *heard) bool { return h.state != nil && !h.state.Online }

func (s *session) host() *host { return s.client().announced() }

func (c *caller) announced() *host { return &host{c, c.did("published an online STATE", online)} }

// will returns the STATE in the connection's will, or skips the spec.
func (c *caller) will() sp.State {
	if c.connect.Will != nil {
		if state, err := sp.UnmarshalState(c.connect.Will.Payload); err == nil {
			return state
		}
	}
	c.s.Idle("put a STATE in its will")
	return sp.State{}
}

// contradicts delivers an offline STATE of the host's own, and requires its birth again.
func (h *host) contradicts(rule *sp.Rule, timestamp uint64) {
	s := h.s
	// A host that did not wait for its SUBACK may not have subscribed yet.
	if !s.Wait(s.Quiet(), func() bool { follows, _ := following(h.subscriptions, h.birth.Topic); return follows }) {
		s.Idle("subscribed to its own STATE")
	}
	h.next = len(h.heard)
	h.state(h.birth.Host, false, timestamp)
	again := h.within(s.Patience(), online)
	s.require(sp.HostContradicts, again != nil, "%s", h.silence())
	s.require(rule, again.state.Timestamp == h.will().Timestamp, "the timestamp %d, where the will has %d", again.state.Timestamp, h.will().Timestamp)
}

// hostWatch adds a spec of the host's will or birth that leaves the judging to the monitor.
func hostWatch(slug, title string, rules ...*sp.Rule) {
	hostSpec(slug, title, cites(rules...), func(s *session) {
		c := s.client()
		s.Wait(s.Initiative(), func() bool { return s.witnessed(rules...) || c.ended() })
		s.judged("sent a STATE that could be read", rules...)
	})
}

var _ = clients.Describe("5.3 Host application session establishment", func() {
	versioned(func(suffix string, v mqtt.Version, traits specs.Traits) {
		hostSpec("connect/clean"+suffix, "asks for a session that ends with its connection", traits, func(s *session) { s.client().speaking(v) })
	}, []*sp.Rule{sp.HostClean311}, []*sp.Rule{sp.HostClean5})

	hostWatch("will/state", "registers its offline STATE as its will", sp.HostWill, sp.HostWillTopic, sp.HostWillBody, sp.NamespaceName)
	hostWatch("will/flags", "registers its will at QoS 1, retained", sp.HostWillQoS, sp.HostWillRetain)

	hostSpec("will/time", "stamps each will with the time of its CONNECT", cites(sp.HostWillTime), func(s *session) {
		current := func(c *caller) uint64 {
			t := c.will().Timestamp
			s.require(sp.HostWillTime, !skewed(s.Session, t, c.connectedAt), "it says %s", offset(t, c.connectedAt))
			return t
		}
		first := s.host()
		old := current(first.caller)
		s.Sleep(s.Quiet()) // so that a clock of whole seconds has moved on
		first.conn.Cut()
		s.require(sp.HostWillTime, current(s.again()) != old, "the next CONNECT had the same timestamp")
	})

	hostSpec("birth/published", "publishes its online STATE once it has connected", cites(sp.HostBorn), func(s *session) {
		c := s.client()
		s.require(sp.HostBorn, c.within(s.Patience(), func(h *heard) bool { return h.Type == sp.STATE && !offline(h) }) != nil, "%s", c.silence())
	})
	hostWatch("birth/first", "publishes its birth before anything else", sp.HostBirthFirst)
	hostWatch("birth/subscribed", "subscribes to its own STATE and to the edge nodes before its birth", sp.HostFollowsSelf, sp.HostFollowsNodes)
	hostWatch("birth/state", "publishes its birth on its STATE topic, at QoS 1, retained", sp.HostBirthTopic, sp.HostBirthQoS, sp.HostBirthRetain, sp.HostBirthBody)
	hostWatch("birth/time", "gives its birth the timestamp of its will", sp.HostBirthTime)

	hostSpec("birth/lost-puback", "is born anew, with its new will's timestamp, after a cut that took its PUBACK", cites(sp.HostBirthFirst, sp.HostBirthTime), func(s *session) {
		c := s.client(netem.CutBefore(netem.From(codec.Server, "PUBACK")))
		if !s.Wait(s.Initiative(), c.ended) {
			s.Idle("published at QoS 1")
		}
		s.again().announced().will()
	})

	for _, c := range []struct {
		slug, whose string
		age         uint64
	}{{"own-will", "this session", 0}, {"late-will", "an earlier session", 60_000}} {
		hostSpec("state/"+c.slug, "publishes its birth again when it is sent the will of "+c.whose, cites(sp.HostContradicts), func(s *session) {
			h := s.host()
			h.contradicts(sp.HostContradicts, h.will().Timestamp-c.age)
		})
	}
})

var _ = clients.Describe("5.13 Host application connection", func() {
	hostSpec("servers/own-timestamps", "keeps its timestamp on one server when it reconnects to another",
		cites(sp.HostTimeEach).Also(sp.HostContradicts.IDs...).Does(actConnectTwice), func(s *session) {
			first := s.host()
			second := s.accept(3 * s.Quiet())
			if second == nil {
				s.NA("it connects to one server; give it our address twice to show otherwise")
			}
			second.announced()
			s.Sleep(s.Quiet())
			second.conn.Cut()
			s.again().announced()
			first.contradicts(sp.HostTimeEach, first.will().Timestamp)
		})
})

var _ = clients.Describe("5.14 Host application session termination", func() {
	// leaves waits for the host to end its session by itself, and returns its death, or nil.
	leaves := func(s *session) (*host, *heard) {
		h := s.host()
		if !s.Wait(s.Initiative(), h.left) {
			s.Idle("disconnected")
		}
		if i := slices.IndexFunc(h.heard, func(m *heard) bool { return m.Type == sp.STATE && !online(m) }); i >= 0 {
			return h, h.heard[i]
		}
		return h, nil
	}
	death := []*sp.Rule{sp.HostDeathTopic, sp.HostDeathQoS, sp.HostDeathRetain, sp.HostDeathBody}
	hostSpec("leave/death", "publishes its offline STATE, at QoS 1 and retained, before it leaves", cites(append(death, sp.HostDies)...).Does(actLeave), func(s *session) {
		_, died := leaves(s)
		s.require(sp.HostDies, died != nil, "it left without one")
		s.judged("sent an offline STATE that could be read", death...)
	})

	for _, c := range []struct {
		slug, how  string
		rule       *sp.Rule
		disconnect bool
		variants   []string
	}{
		{"with-disconnect", "sends DISCONNECT", sp.HostDeathCleanly, true, nil},
		{"without-disconnect", "closes without a DISCONNECT", sp.HostDeathClosing, false, []string{"leaves-without-disconnect"}},
	} {
		hostSpec("leave/"+c.slug, "stamps its death with the present time before it "+c.how, cites(c.rule).Does(actLeave).Against(c.variants...), func(s *session) {
			h, died := leaves(s)
			if (h.disconnect != nil) != c.disconnect {
				s.NA("it never %s", c.how)
			}
			s.require(c.rule, died != nil && died.state != nil, "it left without an offline STATE that could be read")
			t := died.state.Timestamp
			s.require(c.rule, !skewed(s.Session, t, died.when), "it says %s", offset(t, died.when))
			// Within the skew, the will's timestamp could pass for the present one.
			s.require(c.rule, t != h.will().Timestamp || died.at-h.birth.at <= s.Quiet()+s.Slack(), "it has the timestamp of the will")
		})
	}
})
