package mqtt

import (
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
)

const (
	noWildcardInName = "mqtt311:MQTT-4.7.1-1 mqtt5:MQTT-4.7.0-1"
	multiLevel       = "mqtt311:MQTT-4.7.1-2 mqtt5:MQTT-4.7.1-1"
	singleLevel      = "mqtt311:MQTT-4.7.1-3 mqtt5:MQTT-4.7.1-2"
	noNormalising    = "MQTT-4.7.3-4"
)

var _ = describe("4.7 Topic Names and Topic Filters", func() {
	type topics = []string

	// Each filter and topic lies under the spec's own topic, and "" is that topic itself.
	for _, c := range []struct {
		slug, title, rule string
		filter            string
		matches, others   topics
		mayBeRefused      bool // a broker may keep such characters out of its topics
	}{
		{"topic/literal", "matches a plain filter with its own topic only", "MQTT-3.3.2-3", "a/b", topics{"a/b"}, topics{"a", "a/b/c", "a/bc", "b/b"}, false},
		{"topic/multi-level", "matches # with any number of levels", multiLevel, "a/#", topics{"a/b", "a/b/c/d", "a/"}, topics{"", "ab", "b/a"}, false},
		{"topic/multi-level-parent", "matches # with its parent level", multiLevel, "a/#", topics{"a"}, nil, false},
		{"topic/single-level", "matches + with exactly one level", singleLevel, "a/+", topics{"a/b", "a/long"}, topics{"a", "a/b/c", "b/b"}, false},
		{"topic/single-level-empty", "matches + with an empty level", singleLevel, "+/b/+", topics{"/b/c", "a/b/", "/b/"}, nil, false},
		{"topic/mixed-wildcards", "matches a filter that has both wildcards", singleLevel, "+/b/+/#", topics{"a/b/c/d", "x/b/y/z/z"}, topics{"a/b", "a/a/b/c/d", "a/c/c/d"}, false},
		{"topic/case", "tells upper from lower case", noNormalising, "Room", topics{"Room"}, topics{"room", "ROOM"}, false},
		{"topic/spaces", "keeps the spaces in a topic", noNormalising, "a b ", topics{"a b "}, topics{"a b", "ab", "a  b "}, true},
		{"topic/slashes", "tells topics apart by their empty levels", noNormalising, "a/b", topics{"a/b"}, topics{"a//b", "a/b/", "/a/b"}, true},
		{"topic/unicode", "does not normalise Unicode", noNormalising, "caf\u00e9\U0002A6D4", topics{"caf\u00e9\U0002A6D4"}, topics{"cafe\u0301\U0002A6D4", "caf\u00e8\U0002A6D4"}, true},
		{"topic/punctuation", "gives . and * no meaning", noNormalising, "a.b/*", topics{"a.b/*"}, topics{"a/b/*", "a.b/c"}, true},
	} {
		spec(c.slug, c.title, cites(c.rule), func(s *Session) {
			filter, matches, others := s.Topic(c.filter), s.topics(c.matches), s.topics(c.others)
			if c.mayBeRefused {
				s.usesTopics(filter, slices.Concat(matches, others)...)
			}
			s.expectMatching(filter, matches, others)
		})
	}

	spec("topic/every-match", "delivers to every filter that matches, whatever other clients' filters do", cites(routes), func(s *Session) {
		var subs []*Peer
		for i, filter := range []string{"a/b", "a/+", "+/b", "a/b/#", "a/#", "+/#", "#"} {
			subs = append(subs, s.Subscriber("sub"+itoa(i), s.Topic(filter), mqtt.QoS0))
		}
		s.Client("pub").Publish(s.Topic("a", "b"), mqtt.QoS0, "for all")
		for _, sub := range subs {
			sub.ExpectMessage("for all")
		}
	})

	for _, c := range []struct{ slug, filter, broken string }{
		{"topic/hash-not-last", "TalTech/#/Temperature", multiLevel},
		{"topic/hash-in-level", "sport#", multiLevel},
		{"topic/plus-in-level", "sport+/tennis", singleLevel},
	} {
		refusesTopic(c.slug, "a filter that ends in "+c.filter, c.broken, func(s *Session) mqtt.Packet { return subscribeTo(s.Topic(c.filter)) })
	}
	refusesTopic("topic/empty-name", "a PUBLISH with an empty topic", "MQTT-4.7.3-1", func(*Session) mqtt.Packet { return publishTo("") })
	refusesTopic("topic/empty-filter", "an empty filter", "MQTT-4.7.3-1", func(*Session) mqtt.Packet { return subscribeTo("") })

	// The later levels keep other clients' messages away from a filter that starts with +.
	spec("topic/dollar-plus", "does not match a leading + with a topic that starts with $", cites("MQTT-4.7.2-1").Also(routes), func(s *Session) {
		s.expectDollarHidden(s.withFirstLevel("+"))
	})

	spec("topic/dollar-hash", "does not match # with a topic that starts with $", cites("MQTT-4.7.2-1").Also(routes).Alone(), func(s *Session) {
		s.Need(rootWildcard)
		s.expectDollarHidden("#")
	})
})

// topics puts each of some topics under the spec's own.
func (s *Session) topics(under []string) (topics []string) {
	for _, rest := range under {
		if rest == "" {
			topics = append(topics, s.Topic())
		} else {
			topics = append(topics, s.Topic(rest))
		}
	}
	return topics
}

// expectMatching publishes on each topic, with the topic as the payload, and requires a filter to bring the matches and no others.
func (s *Session) expectMatching(filter string, matches, others []string) {
	sub := s.Subscriber("sub", filter, mqtt.QoS0)
	pub := s.servedClient("pub")
	for _, topic := range slices.Concat(others, matches) {
		pub.Publish(topic, mqtt.QoS0, topic)
	}
	for _, topic := range matches {
		s.Expect(sub.ExpectMessage(topic)).To(haveTopic(topic))
	}
	if len(others) > 0 {
		sub.expectNoMessage("only messages that match "+codec.Brief(filter), others...)
	}
}

// withFirstLevel returns a topic of the spec's own, with its first level replaced.
func (s *Session) withFirstLevel(level string) string {
	_, rest, _ := strings.Cut(s.Topic(s.Name("")), "/")
	return level + "/" + rest
}

func (s *Session) expectDollarHidden(filter string) {
	s.Uses(profiles.FeatureWildcards)
	dollar := s.withFirstLevel("$mqdrill")
	sub := s.Client("sub")
	pub := s.selfSubscriber(s.Topic())
	pub.echo(s.Topic(), "routed")
	if _, granted := sub.TrySubscribe(filter, mqtt.QoS0); !granted {
		s.NA("the broker does not let us subscribe to %s", codec.Brief(filter))
	}
	if _, granted := pub.TrySubscribe(dollar, mqtt.QoS0); !granted {
		s.NA("the broker does not let us subscribe to a topic that starts with $")
	}
	pub.Publish(dollar, mqtt.QoS0, "hidden")
	if _, routed := pub.Within(2*s.Quiet(), carries("hidden")); !routed {
		s.NA("the broker routes no client's message on a topic that starts with $")
	}
	pub.Publish(s.Topic(s.Name("")), mqtt.QoS0, "control")
	sub.expectRouted("control")
	sub.expectNoMessage("nothing on a topic that starts with $", "hidden")
}
