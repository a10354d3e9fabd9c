package queues

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/covering"
)

// plot is a way by which a message arrives, with the dimensions in which its histories differ.
type plot struct {
	name, promise string
	// cites returns the rule that it puts to the test. A protocol that has no such rule has no such histories.
	cites      func(*Protocol) string
	dimensions []history.Dimension
	write      func(*story)
}

func dimension(name string, values ...string) history.Dimension {
	return history.Dimension{Name: name, Values: values}
}

var (
	prefetch = dimension("prefetch", "", "prefetch=2")
	sending  = dimension("sending", "", "confirms", "presettled")
	load     = dimension("load", "", "header durable")
	anyMode  = dimension("mode", "", "auto", "cumulative")
	ackMode  = dimension("mode", "", "cumulative")
)

var plots = []plot{
	{"live", "shares a queue's messages among its consumers", func(p *Protocol) string { return p.Rules.Delivered }, []history.Dimension{
		anyMode, prefetch, sending, load, dimension("publisher", "other", "self"), dimension("rival", "none", "stays", unsubscribes),
	}, (*story).live},
	{"queued", "keeps messages until a consumer comes", func(p *Protocol) string { return pick(p.Stores, p.Rules.Delivered, "") }, []history.Dimension{
		anyMode, prefetch, sending, load, dimension("earlier", "nobody", unsubscribes, isCut), dimension("publisher", "stays", disconnects, isCut),
		dimension("taker", subscribes, gets),
	}, (*story).queued},
	{"unsettled", "tells what a consumer had acknowledged from what it had not", func(p *Protocol) string { return p.Rules.Acknowledged }, []history.Dimension{
		ackMode, prefetch, load, dimension("acknowledged", "count=2", "newest"), dimension("first", "nothing", rejects),
		dimension("holder", disconnects, isCut, unsubscribes, recovers), dimension("successor", "waiting", "later"),
	}, (*story).unsettled},
	{"rejected", "applies a rejection to just the messages that it names", func(p *Protocol) string { return p.Rules.Discarded }, []history.Dimension{
		ackMode, prefetch, load, dimension("rejected", "count=2", "newest"), dimension("fate", "", "discard"),
		dimension("holder", acknowledges, disconnects, isReset), dimension("successor", "waiting", "later"),
	}, (*story).rejected},
	{"transacted", "gives a transaction its whole effect or none", func(p *Protocol) string { return p.Rules.Committed }, []history.Dimension{
		dimension("ending", commits, aborts, isCut, "commit-and-cut"), dimension("work", "sends", "sends-and-acknowledges"),
		ackMode, prefetch, dimension("earlier", "nothing", aborts), dimension("queues", "one", "two"),
	}, (*story).transacted},
	{"routed", "routes by the bindings of the moment", func(p *Protocol) string { return p.Rules.Unbound }, []history.Dimension{
		dimension("exchange", "direct", "fanout", "topic"), dimension("change", "none", unbinds, "rebinds", purges),
		dimension("bindings", "one", "two"), dimension("sending", "", "confirms", "transacted"), anyMode, dimension("successor", "waiting", "later"),
	}, (*story).routed},
	{"dead-lettered", "delivers a message or its dead letter, and never both", func(p *Protocol) string { return p.Rules.DeadLetter }, []history.Dimension{
		dimension("cause", "rejection", "message-ttl", "queue-ttl", "length"), dimension("sending", "", "confirms", "transacted"),
		ackMode, load, dimension("route", "", "exchange=fanout"), dimension("successor", "waiting", "later"),
	}, (*story).deadLettered},
}

// plots returns the protocol's plots, with only the values that it has words for.
func (p *Protocol) plots() (own []plot) {
	for _, plot := range plots {
		if plot.cites(p) == "" {
			continue
		}
		plot.dimensions = slices.Clone(plot.dimensions)
		for i, d := range plot.dimensions {
			plot.dimensions[i].Values = slices.DeleteFunc(slices.Clone(d.Values), func(value string) bool {
				word, _, _ := strings.Cut(strings.ReplaceAll(value, " ", "="), "=")
				return p.lacks(word)
			})
		}
		own = append(own, plot)
	}
	return own
}

func (p *Protocol) history(plot plot, choice history.Choice) history.History {
	s := &story{is: choice}
	plot.write(s)
	return without(s.History, p.lacks)
}

// cited returns the rules that a plot's history puts to the test.
func (p *Protocol) cited(plot plot, h history.History) []string {
	cited := []string{plot.cites(p)}
	cite := func(rule string, tested bool) {
		if tested && !slices.Contains(cited, rule) {
			cited = append(cited, rule)
		}
	}
	cite(p.Rules.Delivered, true)
	for _, step := range h {
		cite(p.Rules.Answered, step.Verb == unsubscribes)
		cite(p.Rules.Fetched, step.Verb == gets)
		cite(p.Rules.Purged, step.Verb == purges)
		cite(p.Rules.Expired, step.Has("ttl"))
		cite(p.Rules.Overflowed, step.Has("limit"))
	}
	return cited
}

// Fixed returns the histories that `run` holds. For each plot, every pair of its dimensions' values occurs in one.
func (p *Protocol) Fixed() (fixed []covering.History) {
	add := func(slug, title string, traits specs.Traits, h history.History) {
		if p.Dialect != "" && p.featuresOf(h) != nil {
			traits = traits.When(protocols.Dialect, p.Dialect)
		}
		fixed = append(fixed, covering.History{Slug: slug, Title: title, Traits: traits, Steps: h.Lines()})
	}
	for _, plot := range p.plots() {
		for i, choice := range history.Cover(plot.dimensions) {
			h, title := p.history(plot, choice), plot.promise+" ("+history.Describe(plot.dimensions, choice)+")"
			add(fmt.Sprintf("history/%s/%02d", plot.name, i+1), title, specs.Cites(p.cited(plot, h)...).Takes(h.Waiting()+time.Second), h)
		}
	}
	for _, v := range volumes {
		if (p.Stores || !v.stores) && (p.has("spread") || v.slug != "subscriptions") {
			s := &story{}
			s.tell(strings.Split(v.steps, "\n")...)
			traits := specs.Cites(pick(strings.Contains(v.steps, commits), p.Rules.Committed, p.Rules.Delivered))
			add("volume/"+v.slug, v.title, traits.Heavy().Takes(2*time.Second), without(s.History, p.lacks))
		}
	}
	return fixed
}

var volumes = []struct {
	slug, title string
	stores      bool
	steps       string
}{
	{"stream", "delivers each of thousands of messages to one of two consumers", false, `ann connects prefetch=50
		ann subscribes
		bob connects
		bob subscribes auto
		pub connects confirms
		pub publishes count=3000`},
	{"backlog", "delivers a backlog of thousands, of which a lost consumer held some", true, `pub connects confirms
		pub publishes durable count=2000
		sub connects prefetch=500
		sub withholds
		sub subscribes
		sub acknowledges count=250
		sub is-cut`},
	{"slow-consumer", "serves a quick consumer beside one whose window is full", true, `slow connects prefetch=5
		slow withholds
		slow subscribes
		quick connects
		quick subscribes
		pub connects
		pub publishes count=1000`},
	{"subscriptions", "serves each of a thousand consumers", false, `ann connects
		ann subscribes consumers=250
		bob connects
		bob subscribes consumers=250
		cat connects
		cat subscribes consumers=250
		dan connects
		dan subscribes consumers=250
		pub connects
		pub publishes spread`},
	{"transaction", "commits a transaction of a thousand messages", false, `sub connects
		sub subscribes
		pub connects
		pub begins
		pub publishes count=1000
		pub commits`},
	{"lengths", "delivers bodies on both sides of 64 KiB and of 128 KiB, and one of a million bytes", false, `sub connects
		sub subscribes
		pub connects
		pub publishes length=65535
		pub publishes length=65537
		pub publishes length=131064
		pub publishes length=131073
		pub publishes length=1000000`},
	{"length-3-mib", "delivers a body of 3 MiB", false, `sub connects
		sub subscribes
		pub connects
		pub publishes length=3145728`},
}
