// Package histories has MQTT's histories: their words, the player that takes their steps with reference
// clients, the fixed set that `run` holds, and the generator from which `explore` draws.
package histories

import (
	"errors"
	"maps"
	"net/url"
	"regexp"
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/specs"
)

// Of returns the histories of one version.
func Of(v mqtt.Version) *specs.Histories {
	return &specs.Histories{Vocabulary: vocabulary(v), Cites: routed, Draw: drawFor(v), Play: func(s *specs.Session, h history.History) { play(s, v, h) }}
}

// The verbs. A client that connects while it is connected takes its own session over.
const (
	connects     = "connects"
	subscribes   = "subscribes"
	unsubscribes = "unsubscribes"
	publishes    = "publishes"
	withholds    = "withholds"    // it stops acknowledging what it gets
	acknowledges = "acknowledges" // it catches up, with all or with some
	pings        = "pings"
	disconnects  = "disconnects"
	isCut        = "is-cut"
	isReset      = "is-reset"
)

// The packets of a publisher's handshake that a cut can swallow. "ack" is PUBACK or PUBREC.
var cuts = []string{"publish", "ack", "pubrel", "pubcomp"}

const (
	mostMessages = 100_000
	longest      = 8 << 20
)

func vocabulary(v mqtt.Version) history.Vocabulary {
	flag, qos, count := history.Flag, history.Between(0, 2), history.Between(1, mostMessages)
	words := history.Vocabulary{
		connects:     {"lasting": flag, "will": topicName, "will-qos": qos, "will-retain": flag, "silent": flag, "ids": history.OneOf("reused", "high")},
		subscribes:   {"filter": topicFilter, "qos": qos, "count": history.Between(1, 10_000), "first": topicFilter},
		unsubscribes: {"filter": topicFilter, "first": topicFilter},
		pings:        {},
		publishes: {
			"topic": topicName, "qos": qos, "retain": flag, "empty": flag, "length": history.Between(1, longest),
			"count": count, "spread": flag, "split": flag, "cut": history.OneOf(cuts...),
		},
		withholds:    {"only": history.OneOf("pubcomp")},
		acknowledges: {"count": count},
		disconnects:  {},
		isCut:        {},
		isReset:      {},
	}
	words.Allow(mannersOf(v))
	if v != mqtt.V5 {
		return words
	}
	interval, group := history.Between(1, sessionLife), history.OneOf("g", "h")
	for verb, options := range (history.Vocabulary{
		connects: {
			"fresh": flag, "expiry": history.Between(0, sessionLife), "will-delay": interval, "will-properties": flag, "uses-aliases": flag, "spells-out": flag,
			"receive-maximum": history.Between(1, 65535), "packet-size": history.Between(150, longest), "aliases": history.Between(1, 65535),
		},
		subscribes:   {"share": group, "no-local": flag, "as-published": flag, "handling": history.Between(0, 2), "id": history.Between(1, 1<<28-1)},
		unsubscribes: {"share": group},
		publishes:    {"properties": flag, "expiry": interval},
		disconnects:  {"with-will": flag, "expiry": history.Between(0, sessionLife)},
	}) {
		maps.Copy(words[verb], options)
	}
	return words
}

// mannersOf returns the ways in which a version lets a history's packets differ.
func mannersOf(v mqtt.Version) []history.Manner {
	manners := []history.Manner{
		{Verb: connects, Key: "client-id", Values: []string{"longest", "upper-case", "empty"}},
		{Verb: connects, Key: "merges"},
		{Verb: connects, Key: "insists"},
		{Verb: connects, Key: "will-empty"},
		{Verb: connects, Key: "pipelines"},
		{Verb: subscribes, Key: "asks-for-more"},
		{Verb: disconnects, Key: "lingers"},
		{Verb: publishes, Key: "releases-late", Timed: true},
	}
	if v != mqtt.V5 {
		return manners
	}
	return append(manners,
		history.Manner{Verb: connects, Key: "refuses"},
		history.Manner{Verb: connects, Key: "authenticates"},
		history.Manner{Verb: connects, Key: "version", Values: []string{"3.1.1"}},
		history.Manner{Verb: publishes, Key: "long-properties"})
}

// plainTopic keeps to the characters that every broker takes, and a few that must not be taken for others. A space and U+FEFF are written as in a URL.
var plainTopic = regexp.MustCompile(`^([A-Za-z0-9/+#.éê]|%20|%EF%BB%BF){1,64}$`)

// topicOf returns the topic or filter that a step writes.
func (p *player) topicOf(written string) string {
	plain, _ := url.PathUnescape(written) // the vocabulary has checked it
	return p.root + plain
}

// isUnusual reports whether our part of a topic has a character that a broker may refuse.
func (p *player) isUnusual(topic string) bool {
	return strings.ContainsAny(strings.TrimPrefix(topic, p.root), ". éê\ufeff")
}

func topicName(text string) error {
	if !plainTopic.MatchString(text) || mqtt.HasWildcard(text) {
		return errors.New("up to 64 letters, digits and slashes")
	}
	return nil
}

func topicFilter(text string) error {
	if !plainTopic.MatchString(text) || mqtt.V311.CheckFilter(text) != nil {
		return errors.New("a filter of up to 64 letters, digits, slashes and wildcards")
	}
	return nil
}

// The profile's keys for the features that a broker may lack.
const (
	featureQoS1      = "qos1"
	featureQoS2      = "qos2"
	featureRetain    = "retain"
	featureWildcards = "wildcards"
	featureShared    = "shared_subscriptions"
	featureIDs       = "subscription_identifiers"
	featureAuth      = "enhanced_authentication"

	fixtureAuthMethod = "auth_method"
)

// featureOf returns the feature that an option needs, or "". A 3.1.1 broker has to retain.
func featureOf(v mqtt.Version, o history.Option) string {
	switch o.Key {
	case "qos", "will-qos":
		return map[string]string{"1": featureQoS1, "2": featureQoS2}[o.Value]
	case "retain", "will-retain":
		if v == mqtt.V5 {
			return featureRetain
		}
	case "filter", "first":
		if mqtt.HasWildcard(o.Value) {
			return featureWildcards
		}
	case "share":
		return featureShared
	case "id":
		return featureIDs
	case "authenticates":
		return featureAuth
	}
	return ""
}
