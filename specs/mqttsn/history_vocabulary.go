package mqttsn

import (
	"errors"
	"regexp"

	topics "github.com/mqdrill/mqdrill/codec/mqtt"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/mqttsn/internal/checker"
)

// The verbs of a history.
const (
	verbSearches     = "searches"
	verbConnects     = "connects"
	verbSubscribes   = "subscribes"
	verbUnsubscribes = "unsubscribes"
	verbPublishes    = "publishes"
	verbClears       = "clears" // it removes a retained message
	verbUpdatesWill  = "updates-will"
	verbDeletesWill  = "deletes-will"
	verbWithholds    = "withholds" // it stops acknowledging what it gets
	verbAcknowledges = "acknowledges"
	verbRejects      = "rejects" // it turns down the REGISTER of a topic
	verbForgets      = "forgets" // it loses its topic ids
	verbSleeps       = "sleeps"
	verbWakes        = "wakes"
	verbOversleeps   = "oversleeps" // it sleeps briefly, and is lost
	verbStays        = "stays"      // it keeps itself alive for two of its periods
	verbFallsSilent  = "falls-silent"
	verbPings        = "pings"
	verbDisconnects  = "disconnects"
)

// shortRun is how many messages or topics of one step any gateway is taken to have room for.
const shortRun = 20

func newHistories() *specs.Histories {
	qos, period, count, flag := history.Between(0, 2), history.Between(shortPeriod, 9), history.Between(1, many), history.Flag
	lent := history.OneOf(sn.Short.String(), sn.Predefined.String())
	vocabulary := history.Vocabulary{
		verbSearches: {"in-group": flag},
		verbConnects: {
			"lasting": flag, "keep-alive": period, "will": topicName, "will-qos": qos, "will-retain": flag, "empty-will": flag,
			"again": flag, "forwarded": flag, "long-id": flag,
		},
		verbSubscribes:   {"filter": topicFilter, "on": lent, "qos": qos, "count": count},
		verbUnsubscribes: {"filter": topicFilter, "on": lent},
		verbPublishes:    {"topic": topicName, "on": lent, "qos": history.Between(-1, 2), "retain": flag, "count": count, "spread": flag, "insists": flag},
		verbClears:       {"topic": topicName},
		verbUpdatesWill:  {"will": topicName, "will-qos": qos, "will-retain": flag},
		verbWithholds:    {"only": history.OneOf("REGISTER", "PUBLISH", "PUBREL")},
		verbRejects:      {"topic": topicName},
		verbSleeps:       {"duration": period},
		verbStays:        {"by": history.OneOf(verbPings, verbPublishes, verbSubscribes)},
		verbDeletesWill:  {}, verbAcknowledges: {}, verbForgets: {}, verbWakes: {}, verbOversleeps: {}, verbFallsSilent: {}, verbDisconnects: {}, verbPings: {},
	}
	vocabulary.Allow(manners)
	return &specs.Histories{Cites: checker.Routed, Draw: draw, Play: play, Vocabulary: vocabulary}
}

// manners are the ways in which a history's datagrams may differ, or go astray.
var manners = []history.Manner{
	{Verb: verbPublishes, Key: "form", Values: []string{"long-length", "unused-flags", "binary", "dup"}},
	{Verb: verbPublishes, Key: "msgid", Values: []string{"reused", "wraps"}},
	{Verb: verbPublishes, Key: "length", Values: []string{"247", "248", "249", "250"}, Slow: true}, // the header has 7 octets, or 9 in the long form
	{Verb: verbPublishes, Key: "repeats", Values: []string{"PUBLISH", "PUBREL"}, Slow: true},
	{Verb: verbPublishes, Key: "loses", Values: []string{"PUBLISH", "PUBREL"}, Slow: true},
	{Verb: verbPublishes, Key: "misses", Values: []string{"PUBACK", "PUBREC", "PUBCOMP"}, Slow: true},
	{Verb: verbSubscribes, Key: "misses", Values: []string{"PUBLISH", "PUBREL", "REGISTER", "SUBACK"}, Slow: true},
	{Verb: verbConnects, Key: "misses", Values: []string{"CONNACK"}, Slow: true},
	{Verb: verbConnects, Key: "moved", Slow: true},
	{Verb: verbWakes, Key: "moved", Slow: true},
}

// plainTopic keeps to the characters and the length that every gateway takes.
var plainTopic = regexp.MustCompile(`^[A-Za-z0-9/+#]{1,16}$`)

func topicName(text string) error {
	if !plainTopic.MatchString(text) || sn.HasWildcard(text) {
		return errors.New("up to 16 letters, digits and slashes")
	}
	return nil
}

func topicFilter(text string) error {
	if !plainTopic.MatchString(text) || topics.V311.CheckFilter(text) != nil {
		return errors.New("a filter of up to 16 letters, digits, slashes and wildcards")
	}
	return nil
}
