package specs

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/reports"
)

// Payloads matches the payloads that a receiver got, as a []string. Its failure has the impact of what went
// wrong: loss if one is missing, leak if one was not due, and corruption if one is changed, repeated or out of order.
type Payloads struct {
	Matcher[[]string]
	want              []string
	anyOrder, repeats bool
}

// HavePayloads matches exactly these payloads, in this order.
func HavePayloads(want ...string) Payloads { return Payloads{want: want}.worded() }

// InAnyOrder lets the payloads come in any order.
func (p Payloads) InAnyOrder() Payloads { p.anyOrder = true; return p.worded() }

// AtLeastOnce lets a payload come again. Only its first copy counts for the order.
func (p Payloads) AtLeastOnce() Payloads { p.repeats = true; return p.worded() }

func (p Payloads) worded() Payloads {
	p.Acceptable = show(p.want)
	switch {
	case len(p.want) == 0:
		p.Acceptable = "no message"
	case p.repeats:
		p.Acceptable += ", at least once"
	default:
		p.Acceptable += ", once"
	}
	if len(p.want) > 1 && !p.anyOrder {
		p.Acceptable += " and in that order"
	}
	p.Test = func(got []string) (bool, string) {
		impact, seen := p.compare(got)
		return impact == "", seen
	}
	p.Impact = func(got []string) reports.Impact {
		impact, _ := p.compare(got)
		return impact
	}
	return p
}

// compare returns no impact if the payloads match.
func (p Payloads) compare(got []string) (impact reports.Impact, seen string) {
	owed := map[string]int{}
	for _, payload := range p.want {
		owed[payload]++
	}
	var counted, repeated, strange []string
	for _, payload := range got {
		switch left, due := owed[payload]; {
		case !due:
			strange = append(strange, payload)
		case left == 0:
			repeated = append(repeated, payload)
		default:
			owed[payload]--
			counted = append(counted, payload)
		}
	}
	missing := slices.DeleteFunc(slices.Clone(p.want), func(payload string) bool { return owed[payload] == 0 })
	switch {
	case len(missing) > 0 && len(strange) > 0:
		return reports.Corruption, show(strange) + " came in the place of " + show(missing)
	case len(missing) > 0:
		return reports.Loss, "lost: " + show(missing)
	case len(strange) > 0:
		return reports.Leak, show(strange) + " came, and was not due"
	case len(repeated) > 0 && !p.repeats:
		return reports.Corruption, codec.Brief(repeated[0]) + " came more than once"
	case !p.anyOrder && !slices.Equal(counted, p.want):
		return reports.Corruption, "the order " + show(counted)
	}
	return "", show(got)
}
