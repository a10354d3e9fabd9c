package mqtt

import (
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// matches adds a spec of which topics, under the spec's own, a filter takes and which it leaves. "^" is that topic itself.
func (b *Book) matches(slug, title string, rules Rules, filter string, takes, leaves []string) {
	b.Spec(slug, title, b.Cites(rules), func(s *Session) {
		under := func(rest string) string { return strings.TrimSuffix(s.Topic(rest), "/^") }
		s.expectMatches(under(filter), mapped(takes, under), mapped(leaves, under))
	})
}

func mapped(list []string, f func(string) string) []string {
	out := make([]string, len(list))
	for i, item := range list {
		out[i] = f(item)
	}
	return out
}

// expectMatches publishes on each topic, with its place as the payload.
func (s *Session) expectMatches(filter string, takes, leaves []string) {
	sub, pub := s.Subscriber("sub", filter, mqtt.QoS0), s.Client("pub")
	topics := slices.Concat(leaves, takes)
	for i, topic := range topics {
		pub.Publish(topic, mqtt.QoS0, itoa(i))
	}
	pub.Ping()
	for i := len(leaves); i < len(topics); i++ {
		m := sub.Expect("the message on "+codec.Brief(topics[i])+" to reach "+codec.Brief(filter), Carries(itoa(i))).(*mqtt.Publish)
		s.Require(mqtt.Match(filter, m.Topic), "a topic that matches "+codec.Brief(filter), "%s", codec.Brief(m.Topic))
	}
	var strays []string
	for i := range leaves {
		strays = append(strays, itoa(i))
	}
	if len(strays) > 0 {
		if m, came := sub.Within(s.Quiet(), Carries(strays...)); came {
			topic := leaves[slices.Index(strays, string(m.(*mqtt.Publish).Payload))]
			s.Fail("only messages that match "+codec.Brief(filter), "the one published on %s", codec.Brief(topic))
		}
	}
}

// Topics judges names, filters and their matching.
func Topics(b *Book) {
	const multi, single, literal Rules = "4.7.1-2 | 4.7.1-1", "4.7.1-3 | 4.7.1-2", "4.7.3-4"
	type list = []string
	b.matches("topic/literal", "matches a plain filter with its own topic only", "3.3.2-3",
		"a/b", list{"a/b"}, list{"a", "a/b/c", "a/bc", "b/b"})
	b.matches("topic/multi-level", "matches # with any number of levels", multi,
		"a/#", list{"a/b", "a/b/c/d", "a/"}, list{"^", "ab", "b/a"})
	b.matches("topic/multi-level-parent", "matches # with its parent level", multi, "a/#", list{"a"}, nil)
	b.matches("topic/single-level", "matches + with exactly one level", single,
		"a/+", list{"a/b", "a/long"}, list{"a", "a/b/c", "b/b"})
	b.matches("topic/single-level-empty", "matches + with an empty level", single, "+/b/+", list{"/b/c", "a/b/", "/b/"}, nil)
	b.matches("topic/mixed-wildcards", "matches a filter that has both wildcards", single,
		"+/b/+/#", list{"a/b/c/d", "x/b/y/z/z"}, list{"a/b", "a/a/b/c/d", "a/c/c/d"})
	b.matches("topic/case", "tells upper from lower case", literal, "Room", list{"Room"}, list{"room", "ROOM"})
	b.matches("topic/spaces", "keeps the spaces in a topic", literal, "a b ", list{"a b "}, list{"a b", "ab", "a  b "})
	b.matches("topic/slashes", "tells topics apart by their empty levels", literal, "a/b", list{"a/b"}, list{"a//b", "a/b/", "/a/b"})
	b.matches("topic/unicode", "does not normalise Unicode", literal,
		"caf\u00e9\U0002A6D4", list{"caf\u00e9\U0002A6D4"}, list{"cafe\u0301\U0002A6D4", "caf\u00e8\U0002A6D4"})
	b.matches("topic/punctuation", "gives . and * no meaning", literal, "a.b/*", list{"a.b/*"}, list{"a/b/*", "a.b/c"})

	for _, c := range []struct {
		slug, filter string
		broken       Rules
	}{
		{"hash-not-last", "TalTech/#/Temperature", multi},
		{"hash-in-level", "sport#", multi},
		{"plus-in-level", "sport+/tennis", single},
	} {
		b.declinesTopic("topic/"+c.slug, "a filter that ends in "+c.filter, c.broken, func(s *Session) mqtt.Packet { return subscribeTo(s.Topic(c.filter)) })
	}
	b.declinesTopic("topic/empty-name", "a PUBLISH with an empty topic", "4.7.3-1", func(*Session) mqtt.Packet { return publishTo("") })
	b.declinesTopic("topic/empty-filter", "an empty filter", "4.7.3-1", func(*Session) mqtt.Packet { return subscribeTo("") })

	// The later levels keep other clients' messages away from a filter that starts with +.
	b.Spec("topic/dollar-plus", "does not match a leading + with a topic that starts with $", b.Cites("4.7.2-1"), func(s *Session) {
		s.expectDollarHidden(s.withFirstLevel("+"))
	})
	b.Spec("topic/dollar-hash", "does not match # with a topic that starts with $", b.Cites("4.7.2-1").Alone(), func(s *Session) {
		s.Need(rootWildcard)
		s.expectDollarHidden("#")
	})
}

// withFirstLevel returns a topic of the spec's own, with its first level replaced.
func (s *Session) withFirstLevel(level string) string {
	_, rest, _ := strings.Cut(s.Topic(s.Name("")), "/")
	return level + "/" + rest
}

func (s *Session) expectDollarHidden(filter string) {
	s.Uses(FeatureWildcards)
	topic := s.withFirstLevel("$mqdrill")
	sub, pub := s.Client("sub"), s.witness(s.Topic())
	pub.echo(s.Topic(), "routed")
	granted := func(p *Peer, filter string) bool {
		p.Send(&mqtt.Subscribe{ID: p.NextID(), Filters: []mqtt.Subscription{{Filter: filter}}})
		ack, ok := p.Await(Is(mqtt.SUBACK))
		return ok && !declines(ack)
	}
	if !granted(sub, filter) || !granted(pub, topic) {
		s.NA("the broker does not let us subscribe to both %s and a topic that starts with $", codec.Brief(filter))
	}
	pub.Publish(topic, mqtt.QoS0, "hidden")
	if _, routed := pub.Within(2*s.Quiet(), Carries("hidden")); !routed {
		s.NA("the broker routes no client's message on a topic that starts with $")
	}
	pub.Publish(s.Topic(s.Name("")), mqtt.QoS0, "control")
	sub.GetMessage("control")
	sub.ExpectNone("nothing on a topic that starts with $", "hidden")
}
