package coap

import (
	"maps"
	"slices"

	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/coap/internal/checker"
)

// The verbs of a history.
const (
	puts         = "puts"
	gets         = "gets"
	posts        = "posts"
	deletes      = "deletes"
	continues    = "continues" // it goes on with the transfers that it has paused
	observes     = "observes"
	deregisters  = "deregisters"
	rejects      = "rejects"   // it forgets an observation, and resets what still comes
	withholds    = "withholds" // it stops acknowledging what it gets
	acknowledges = "acknowledges"
	discovers    = "discovers"
	browses      = "browses" // it reads a resource that the server lists
	misses       = "misses"  // the next Confirmable message to it is lost
	strays       = "strays"  // it sends a reply that matches nothing
	pings        = "pings"
	idles        = "idles"  // on a stream, it sends an Empty message
	greets       = "greets" // it sends another CSM
	disconnects  = "disconnects"
	isReset      = "is-reset"
	changes      = "changes" // a resource of the origin behind a proxy changes by itself
)

// Options and values that several files know.
const (
	proxied     = "proxied" // the step is about a resource of our origin, and uses the target as its proxy
	slow        = "slow"    // the resource that answers separately
	early, late = "early", "late"
)

const largestState = 128 << 10

var blockSizes = []string{"16", "32", "64", "128", "256", "512", "1024"}

func newHistories() *specs.Histories {
	resource, block, flag := history.OneOf("a", "b", "c"), history.OneOf(blockSizes...), history.Flag
	bytes, index := history.Between(0, largestState), history.Between(0, 1000)
	vocabulary := history.Vocabulary{
		puts: {
			"resource": resource, "size": bytes, "count": history.Between(1, 2000), "block": block, "pause": flag, "twice": flag,
			"if": history.OneOf(conditions...), proxied: flag,
		},
		gets: {
			"resource": history.OneOf("a", "b", "c", slow), "block": block, "from": bytes, "shrinks": block, "pause": flag, "twice": flag,
			proxied: flag, "query": flag,
		},
		posts:        {"to": index, "twice": flag, proxied: flag, "resource": resource},
		deletes:      {"resource": resource, "twice": flag, proxied: flag},
		observes:     {"resource": resource, "block": block, "twice": flag, proxied: flag},
		deregisters:  {"resource": resource, proxied: flag},
		rejects:      {"resource": resource, proxied: flag},
		changes:      {"resource": resource, "max-age": history.Between(0, 3600), "unknown-code": flag},
		continues:    {},
		withholds:    {strays: history.OneOf("id", "port")},
		acknowledges: {},
		misses:       {"count": history.Between(1, 20)},
		strays:       {"reset": flag},
		discovers:    {"filter": history.OneOf(filterNames...), "link": index},
		browses:      {"link": index, "absent": flag, "itself": flag},
		pings:        {"custody": flag},
		idles:        {},
		greets:       {"size": history.Between(256, 1<<20)},
		disconnects:  {},
		isReset:      {},
	}
	vocabulary.Allow(manners)
	return &specs.Histories{Cites: checker.Updated, Draw: draw, Play: play, Vocabulary: vocabulary}
}

var (
	conditions  = []string{"absent", "present", "unchanged", "changed"}
	filterNames = slices.Sorted(maps.Keys(filters))
)

// manners are the ways in which a step may differ on the wire.
var manners = []history.Manner{
	{Verb: gets, Key: "non-confirmable"},
	{Verb: gets, Key: "elective"},
	{Verb: gets, Key: "padded"},
	{Verb: gets, Key: "validates"},
	{Verb: gets, Key: "by-scheme"},
	{Verb: gets, Key: "token", Values: []string{"0", "1", "8"}},
	{Verb: gets, Key: "repeated", Values: []string{early, late}, Slow: true},
	{Verb: gets, Key: "split", Slow: true},
	{Verb: posts, Key: "repeated", Values: []string{early, late}, Slow: true},
	{Verb: pings, Key: "elective"},
	{Verb: pings, Key: "split"},
}
