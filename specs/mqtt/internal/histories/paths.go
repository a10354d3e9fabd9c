package histories

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/history"
)

// The duties to deliver.
const (
	routed        = "MQTT-4.5.0-1"
	storedOffline = "mqtt311:MQTT-3.1.2-5"
	retainedSent  = "mqtt311:MQTT-3.3.1-6 mqtt5:MQTT-3.3.1-9"
)

// path is one way by which a message reaches a subscriber. Its histories vary everything else around it.
type path struct {
	name    string
	promise string // it completes "the broker ..."
	cites   string
	only5   bool
	// narrow is set for a path whose fixed histories pair only its own dimensions, and take the others' values in turn.
	narrow bool
	// dimensions are its own, beside those of every path.
	dimensions []history.Dimension
	write      func(*story)
}

func dimension(name string, values ...string) history.Dimension {
	return history.Dimension{Name: name, Values: values}
}

var (
	anyQoS       = []history.Dimension{dimension("published", "1", "2", "0"), dimension("granted", "1", "2", "0")}
	acknowledged = []history.Dimension{dimension("published", "1", "2"), dimension("granted", "1", "2")}

	everyPath = []history.Dimension{
		dimension("topic", "a/b", "a//b", "a/"),
		dimension("filter", "exact", "plus", "hash", "parent"),
		// How both clients pick packet identifiers, and whether the subscription is the second of its SUBSCRIBE.
		dimension("ids", "", "ids=reused", "ids=high"),
		dimension("request", "", "first=b/c"),
		dimension("session", "clean", "lasting"),
		// What came before in the subscriber's session.
		dimension("before", "nothing", "renewed", "resumed", "restarted"),
		// What another client does with the same filter, or one near it.
		dimension("bystander", "near", "stays", "unsubscribes", "leaves"),
		// How a connection ends, wherever one does.
		dimension("ending", "disconnect", "cut", "reset", "takeover"),
	}
	everyPath5 = []history.Dimension{
		dimension("options", "", "no-local", "as-published", "id=7"),
		dimension("limits", "", "receive-maximum=1", "receive-maximum=2", "aliases=2"),
		dimension("properties", "", "properties"),
		dimension("habits", "", "uses-aliases", "spells-out"),
	}
	load = dimension("load", "", "count=6", "length=200", "length=20000")
)

var paths = []path{
	{name: "live", promise: "delivers to a connected subscriber", cites: routed, write: (*story).live,
		dimensions: slices.Concat(anyQoS, []history.Dimension{load, dimension("publisher", "other", "self"), dimension("pace", "prompt", "withheld")})},
	{name: "queued", promise: "keeps messages for a subscriber that is away", cites: storedOffline + " " + routed, write: (*story).queued,
		dimensions: slices.Concat(acknowledged, []history.Dimension{load, dimension("returns", "once", "twice")})},
	{name: "resent", promise: "finishes deliveries that a connection's end interrupted", cites: "MQTT-4.4.0-1 " + routed, write: (*story).resent,
		dimensions: slices.Concat(acknowledged, []history.Dimension{load, dimension("withheld", "all", "some", "pubcomp"), dimension("returns", "once", "twice")})},
	{name: "republished", promise: "delivers what a publisher sends again after a cut", cites: routed, write: (*story).republished,
		dimensions: slices.Concat(acknowledged, []history.Dimension{dimension("cut", cuts...), dimension("load", "", "count=3"), dimension("away", "no", "yes")})},
	{name: "retained", promise: "gives a new subscription what is retained", cites: retainedSent + " " + routed, write: (*story).retained,
		dimensions: []history.Dimension{
			dimension("published", "1", "2"), dimension("granted", "1", "2", "0"), dimension("load", "", "length=200", "length=20000"),
			dimension("earlier", "nothing", "replaced", "cleared", "unretained"),
		}},
	{name: "will", promise: "publishes a will", cites: "MQTT-3.1.2-8 " + routed, write: (*story).will,
		dimensions: slices.Concat(anyQoS, []history.Dimension{
			dimension("owner", "clean", "lasting", "resumed"), dimension("death", "cut", "reset", "takeover", "clean-takeover"),
			dimension("retain", "", "will-retain"), dimension("away", "no", "yes"),
		})},
	{name: "delayed-will", promise: "publishes a delayed will when it is due", cites: "MQTT-3.1.2-8 " + routed, only5: true, narrow: true, write: (*story).delayedWill,
		dimensions: slices.Concat(acknowledged, []history.Dimension{
			dimension("due", "delay", "session-end", "second-try", "never"), dimension("retain", "", "will-retain"), dimension("away", "no", "yes"),
			dimension("timers", "alone", "behind-longer"),
		})},
	{name: "shared", promise: "gives a shared subscription's messages to one member", cites: routed, only5: true, write: (*story).shared,
		dimensions: slices.Concat(anyQoS, []history.Dimension{dimension("member", "stays", "unsubscribes", "leaves", "returns", "is-cut"), dimension("groups", "one", "two")})},
	{name: "expiring", promise: "delivers what has not expired, and nothing that has", cites: "MQTT-3.3.2-5 " + routed, only5: true, narrow: true, write: (*story).expiring,
		dimensions: slices.Concat(acknowledged, []history.Dimension{dimension("store", "queue", "retained")})},
	{name: "oversized", promise: "drops a message that is too large for the subscriber, and goes on", cites: "MQTT-3.1.2-24 " + routed, only5: true, narrow: true, write: (*story).oversized,
		dimensions: slices.Concat(anyQoS, []history.Dimension{dimension("store", "none", "queue", "flight", "retained")})},
}

func pathsOf(v mqtt.Version) []path {
	return slices.DeleteFunc(slices.Clone(paths), func(p path) bool { return p.only5 && v != mqtt.V5 })
}

func (p path) allDimensions(v mqtt.Version) []history.Dimension {
	if v == mqtt.V5 {
		return slices.Concat(p.dimensions, everyPath, everyPath5)
	}
	return slices.Concat(p.dimensions, everyPath)
}

// history returns the path's history for one choice of values.
func (p path) history(v mqtt.Version, choice history.Choice) history.History {
	s := &story{version: v, is: choice, lasting: choice["session"] == "lasting"}
	p.write(s)
	s.Add("idle", connects) // it never subscribes, and so must get nothing
	s.Add("pub", publishes, "topic=old qos=1")
	return s.History
}
