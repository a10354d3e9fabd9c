package histories

import (
	"fmt"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/covering"
)

// Fixed returns the histories that `run` holds. For each path, every pair of the other dimensions' values occurs in one.
func Fixed(v mqtt.Version) (fixed []covering.History) {
	for _, p := range pathsOf(v) {
		dimensions := p.allDimensions(v)
		for i, choice := range p.choices(dimensions) {
			h, cites := p.history(v, choice), p.cites
			if p.name == "republished" && choice["away"] == "yes" {
				cites += " " + storedOffline
			} else if choice["due"] == "never" {
				cites += " MQTT-3.1.3-9"
			} else if p.name == "expiring" && choice["store"] == "retained" {
				cites += " " + retainedSent
			}
			fixed = append(fixed, covering.History{
				Slug: fmt.Sprintf("history/%s/%02d", p.name, i+1), Title: p.promise + " (" + history.Describe(dimensions, choice) + ")",
				Traits: specs.Cites(cites).Takes(h.Waiting() + time.Second), Steps: h.Lines(),
			})
		}
	}
	for _, c := range volumes {
		steps := strings.Split(strings.TrimSpace(c.steps), "\n")
		fixed = append(fixed, covering.History{Slug: "volume/" + c.slug, Title: c.title, Traits: c.traits, Steps: steps})
	}
	return fixed
}

func (p path) choices(dimensions []history.Dimension) []history.Choice {
	if !p.narrow {
		return history.Cover(dimensions)
	}
	choices := history.Cover(p.dimensions)
	for i, choice := range choices {
		for j, d := range dimensions[len(p.dimensions):] {
			choice[d.Name] = d.Values[(i+j)%len(d.Values)]
		}
	}
	return choices
}

var heavy = specs.Cites(routed).Heavy().Takes(2 * time.Second)

var volumes = []struct {
	slug, title string
	traits      specs.Traits
	steps       string
}{
	{"identifiers-wrap", "delivers more QoS 1 messages to one connection than there are identifiers",
		specs.Cites("mqtt311:MQTT-2.3.1-1 mqtt5:MQTT-2.2.1-4", routed).Heavy().Takes(10 * time.Second), `
		sub connects
		sub subscribes qos=1
		pub connects
		pub publishes qos=1 count=65600`},
	{"backlog", "delivers a backlog of thousands in order, up to any limit of its own", specs.Cites(storedOffline, routed).Heavy().Takes(2 * time.Second), `
		sub connects lasting
		sub subscribes qos=1
		sub disconnects
		pub connects
		pub publishes qos=1 count=3000`},
	{"slow-consumer", "serves a quick subscriber beside one that acknowledges nothing", heavy, `
		slow connects
		slow subscribes qos=1
		slow withholds
		quick connects
		quick subscribes qos=1
		pub connects
		pub publishes qos=1 count=2000`},
	{"subscriptions", "serves each of a thousand subscriptions", heavy, `
		sub connects
		sub subscribes qos=1 count=1000
		pub connects
		pub publishes qos=1 count=1000 spread`},
	{"retained", "gives a new subscription each of a thousand retained messages", specs.Cites(retainedSent).Heavy().Takes(2 * time.Second), `
		pub connects
		pub publishes qos=1 count=1000 spread retain
		sub connects
		sub subscribes filter=a/+ qos=1`},
	{"length-2-bytes", "delivers packets on both sides of a Remaining Length of 128", specs.Cites(routed), lengths(126, 127, 128, 129)},
	{"length-3-bytes", "delivers packets on both sides of a Remaining Length of 16,384", specs.Cites(routed), lengths(16383, 16384, 16385, 65535, 65536, 70000)},
	{"length-4-bytes", "delivers packets on both sides of a Remaining Length of 2 MiB", heavy, lengths(2<<20-1, 2<<20, 3<<20)},
}

func lengths(all ...int) string {
	steps := "sub connects\nsub subscribes qos=1\npub connects"
	for _, length := range all {
		steps += fmt.Sprintf("\npub publishes qos=1 length=%d", length)
	}
	return steps
}
