package queues

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"

	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/specs"
)

// The verbs.
const (
	connects     = "connects"
	declares     = "declares" // a queue that no step declares is a plain one
	binds        = "binds"
	unbinds      = "unbinds"
	purges       = "purges"
	counts       = "counts" // it asks how many messages and consumers a queue has
	deletes      = "deletes"
	pauses       = "pauses"
	resumes      = "resumes"
	subscribes   = "subscribes"
	unsubscribes = "unsubscribes"
	gets         = "gets"
	publishes    = "publishes"
	withholds    = "withholds"    // it stops acknowledging what it gets
	acknowledges = "acknowledges" // it catches up, with all or with some
	rejects      = "rejects"
	recovers     = "recovers"
	begins       = "begins"
	commits      = "commits"
	aborts       = "aborts"
	disconnects  = "disconnects"
	isCut        = "is-cut"
	isReset      = "is-reset"
)

// common are the words that every protocol has.
var common = []string{
	connects, subscribes, unsubscribes, publishes, withholds, acknowledges, begins, commits, aborts, disconnects, isCut, isReset,
	"queue", "auto", "count", "length", "header",
}

// HeartBeats is the manner of connecting, in any protocol, by which both sides owe signs of life.
const HeartBeats = "heart-beats"

// deadSuffix makes the name of a queue's dead-letter queue.
const deadSuffix = "-dead"

// everyWord is the vocabulary of a protocol that has everything.
var everyWord = func() history.Vocabulary {
	flag, count, ttl := history.Flag, history.Between(1, 100_000), history.Between(1, 3600)
	queue, source := history.OneOf("a", "b", "c"), history.OneOf("a", "b", "c", "a"+deadSuffix, "b"+deadSuffix, "c"+deadSuffix)
	exchange := history.OneOf("direct", "fanout", "topic", Headers, Nameless)
	binding := map[string]history.Value{"queue": queue, "exchange": exchange, "key": words(`[A-Za-z]+|\*|#`, "words, * or #"), "any": flag}
	return history.Vocabulary{
		connects:     {"prefetch": history.Between(1, 1000), "prefetch-size": count, "confirms": flag, "notified": flag, "on": clientName},
		declares:     {"queue": queue, "ttl": ttl, "limit": count, "dead-letters": flag, "priorities": flag, "server-named": flag},
		counts:       {"queue": source},
		deletes:      {"queue": queue, "exchange": history.OneOf("direct", "fanout", "topic", Headers)},
		binds:        binding,
		unbinds:      binding,
		purges:       {"queue": queue},
		subscribes:   {"queue": source, "auto": flag, "cumulative": flag, "no-local": flag, "consumers": history.Between(1, 1000)},
		unsubscribes: {"queue": source},
		gets:         {"queue": source, "auto": flag},
		publishes: {
			"queue": queue, "exchange": exchange, "key": words(`[A-Za-z]+`, "words"), "count": count,
			"length": history.Between(1, 8<<20), "header": flag, "binary": flag, "durable": flag, "presettled": flag, "ttl": ttl, "spread": flag,
			"urgent": flag, "mandatory": flag,
		},
		acknowledges: {"count": count, "newest": flag},
		rejects:      {"count": count, "newest": flag, "discard": flag, "failed": flag},
		recovers:     {"resend": flag},
		withholds:    {}, pauses: {}, resumes: {}, begins: {}, commits: {}, aborts: {}, disconnects: {}, isCut: {}, isReset: {},
	}
}()

// clientName takes any text: a client that is not connected is no carrier.
func clientName(text string) error {
	if text == "" {
		return errors.New("a client's name")
	}
	return nil
}

// words is a routing key of up to eight words.
func words(word, wanted string) history.Value {
	pattern := regexp.MustCompile(`^(` + word + `)(\.(` + word + `)){0,7}$`)
	return func(text string) error {
		if len(text) > 64 || !pattern.MatchString(text) {
			return errors.New("up to 8 " + wanted + ", with dots between them")
		}
		return nil
	}
}

func (p *Protocol) has(word string) bool {
	return slices.Contains(common, word) || slices.Contains(p.Words, word)
}

// lacks reports whether a word is one that only other protocols have.
func (p *Protocol) lacks(word string) bool {
	return isWord[word] && !p.has(word)
}

// isWord holds the verbs and options of all the protocols.
var isWord = func() map[string]bool {
	words := map[string]bool{}
	for verb, options := range everyWord {
		words[verb] = true
		for key := range options {
			words[key] = true
		}
	}
	return words
}()

func (p *Protocol) vocabulary() history.Vocabulary {
	vocabulary := history.Vocabulary{}
	for verb, options := range everyWord {
		if p.has(verb) {
			vocabulary[verb] = maps.Clone(options)
			maps.DeleteFunc(vocabulary[verb], func(key string, _ history.Value) bool { return !p.has(key) })
		}
	}
	vocabulary.Allow(p.manners())
	return vocabulary
}

// manners returns those of every protocol, and the protocol's own.
func (p *Protocol) manners() []history.Manner {
	return append([]history.Manner{
		{Verb: connects, Key: "merges"},
		{Verb: publishes, Key: "split", Values: []string{"2", "9", "30"}, Slow: true},
		{Verb: isCut, Key: "while-publishing"},
	}, p.Manners...)
}

// featuresOf returns the features that a history needs.
func (p *Protocol) featuresOf(h history.History) (features []*specs.Setting) {
	use := func(word string) {
		if feature := p.Features[word]; feature != nil && !slices.Contains(features, feature) {
			features = append(features, feature)
		}
	}
	for _, step := range h {
		use(step.Verb)
		for _, o := range step.Options {
			use(o.Key)
		}
	}
	return features
}

// extends reports whether a target is held to a dialect that has the features.
func (p *Protocol) extends(t *specs.Target) bool {
	return p.Dialect == "" || cmp.Or(t.Params[protocols.Dialect], p.Dialect) == p.Dialect
}

// without returns a history that has none of some verbs and options.
func without(h history.History, unwanted func(word string) bool) history.History {
	h = slices.DeleteFunc(h, func(s history.Step) bool { return unwanted(s.Verb) })
	for i := range h {
		h[i].Options = slices.DeleteFunc(h[i].Options, func(o history.Option) bool { return unwanted(o.Key) })
	}
	return h
}
