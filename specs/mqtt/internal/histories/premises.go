package histories

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/history"
)

// probe is the client that finds out, before a history, whether the broker has what that needs.
const probe = "probe"

// useFeatures makes the history na if the broker lacks a feature that it needs.
func (p *player) useFeatures(h history.History) {
	var needed []string
	for _, step := range h {
		for _, o := range step.Options {
			if key := featureOf(p.version, o); key != "" && !slices.Contains(needed, key) {
				p.Uses(p.feature(key))
				needed = append(needed, key)
			}
		}
	}
	// A 3.1.1 broker shows only in a SUBACK that it has no QoS 2. One of 5.0 must say so in each CONNACK.
	if p.version != mqtt.V5 && slices.Contains(needed, featureQoS2) && p.Fact(featureQoS2) == "" {
		var steps history.History
		steps.Add(probe, subscribes, "filter=probe qos=2")
		p.try(steps)
	}
}

// useTopics makes the history na if the broker refuses one of its unusual topics where we can see it: in an
// acknowledgement, or by a close. A topic that it has taken is like any other, so a message that is dropped there is lost.
func (p *player) useTopics(h history.History) {
	qos := "qos=1" // only a message that is acknowledged can be refused in words
	if p.Target.KnownToLack(featureQoS1) {
		qos = ""
	}
	var publications, subscriptions history.History
	for _, topic := range p.unusualIn(h) {
		if !mqtt.HasWildcard(topic) {
			publications.Add(probe, publishes, "topic="+topic, qos)
		}
		subscriptions.Add(probe, subscribes, "filter="+topic)
	}
	if subscriptions != nil {
		p.tryingTopics = true
		p.try(slices.Concat(publications, subscriptions))
		p.tryingTopics = false
	}
}

// unusualIn returns a history's topics and filters that a broker may refuse, as its steps write them.
func (p *player) unusualIn(h history.History) (topics []string) {
	for _, step := range h {
		for _, key := range []string{"topic", "will", "filter", "first"} {
			if topic := step.Text(key); p.isUnusual(p.topicOf(topic)) && !slices.Contains(topics, topic) {
				topics = append(topics, topic)
			}
		}
	}
	return topics
}

// try has the probe take some steps, on a connection of its own.
func (p *player) try(steps history.History) {
	p.take(history.Step{Client: probe, Verb: connects})
	for _, step := range steps {
		p.take(step)
	}
	p.take(history.Step{Client: probe, Verb: disconnects})
}
