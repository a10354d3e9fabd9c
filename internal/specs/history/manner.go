package history

import (
	"math/rand/v2"
	"slices"
)

// Manner is an option that changes how a step is put on the wire, or what else it carries, and not what it does.
type Manner struct {
	Verb, Key string
	// Values are those that it may have. With none, it is only there or not.
	Values []string
	// Timed is set if it shows only while a history waits, and Slow if it makes a step take long.
	Timed, Slow bool
}

// Allow adds manners to the verbs that they are for.
func (v Vocabulary) Allow(manners []Manner) {
	for _, m := range manners {
		v[m.Verb][m.Key] = Flag
		if m.Values != nil {
			v[m.Verb][m.Key] = OneOf(m.Values...)
		}
	}
}

// Adorn picks a few manners, and gives each to about half of the steps that can have it.
// As most histories lack any one manner, a target's fault in that one does not hide the rest.
func (h History) Adorn(r *rand.Rand, manners []Manner) {
	waits := h.Waiting() > 0
	for _, m := range manners {
		oneIn := 6
		switch {
		case m.Timed && !waits:
			continue
		case m.Timed:
			oneIn = 2
		case m.Slow:
			oneIn = 25
		}
		if r.IntN(oneIn) > 0 {
			continue
		}
		option := Option{Key: m.Key}
		if m.Values != nil {
			option.Value = Pick(r, m.Values...)
		}
		for i, step := range h {
			if step.Verb == m.Verb && !step.Has(m.Key) && r.IntN(2) == 0 {
				h[i].Options = append(slices.Clip(step.Options), option)
			}
		}
	}
}

// Enlarge now and then gives one step of a verb hundreds of messages, or one of over a MiB.
func (h History) Enlarge(r *rand.Rand, verb string) {
	const oneIn = 30
	i := r.IntN(len(h))
	if h[i].Verb != verb || r.IntN(oneIn) > 0 {
		return
	}
	sized := func(o Option) bool { return o.Key == "count" || o.Key == "length" }
	h[i].Options = append(slices.DeleteFunc(slices.Clone(h[i].Options), sized), Pick(r, Option{"count", "320"}, Option{"length", "1100000"}))
}

// Costly reports whether a history waits for a timer, or has been enlarged.
func (h History) Costly() bool {
	return h.Waiting() > 0 || slices.ContainsFunc(h, func(s Step) bool { return s.Int("count", 0) > 100 || s.Int("length", 0) > 100_000 })
}
