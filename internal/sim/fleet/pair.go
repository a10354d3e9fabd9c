package fleet

import (
	"cmp"
	"slices"

	"github.com/mqdrill/mqdrill/internal/sim/topics"
)

// ear is whom a message is due to once: a device, or the members of a shared subscription.
type ear struct {
	index   int
	open    bool // it has subscribed
	invited bool // its devices take part in this shard
	devices []*device
}

// pair is what one ear has heard of one stream.
type pair struct {
	ear  *ear
	open bool
	// The messages from first on are due, and next follows the highest that has come.
	first, next uint32
	past        *past // nil until one is skipped
}

// past holds the messages before next that have not come.
type past struct {
	gaps    []gap
	horizon uint32 // what came before this is no longer known
}

type gap struct{ from, to uint32 }

// arrival is what a message is to its pair.
type arrival uint8

const (
	undue arrival = iota
	inOrder
	reordered
	duplicate
	forgotten
)

// take notes a message's arrival. It remembers at most so many gaps, which bounds the memory of a long, lossy run.
func (p *pair) take(seq uint32, mostGaps int) arrival {
	switch {
	case !p.open || seq < p.first:
		return undue
	case seq >= p.next:
		if seq > p.next {
			if p.past == nil {
				p.past = new(past)
			}
			p.past.gaps = append(p.past.gaps, gap{p.next, seq})
			p.past.trim(mostGaps)
		}
		p.next = seq + 1
		return inOrder
	case p.past == nil:
		return duplicate
	}
	return p.past.fill(seq, mostGaps)
}

func (p *past) fill(seq uint32, mostGaps int) arrival {
	i, _ := slices.BinarySearchFunc(p.gaps, seq+1, func(g gap, to uint32) int { return cmp.Compare(g.to, to) })
	switch {
	case seq < p.horizon:
		return forgotten
	case i == len(p.gaps) || seq < p.gaps[i].from:
		return duplicate
	}
	rest := []gap{{p.gaps[i].from, seq}, {seq + 1, p.gaps[i].to}}
	p.gaps = slices.Replace(p.gaps, i, i+1, slices.DeleteFunc(rest, func(g gap) bool { return g.from == g.to })...)
	p.trim(mostGaps)
	return reordered
}

func (p *past) trim(mostGaps int) {
	if len(p.gaps) > mostGaps {
		p.horizon, p.gaps = p.gaps[0].to, p.gaps[1:]
	}
}

// filters finds the ears that hear a topic.
type filters struct{ root topics.Node[[]*ear] }

func (t *filters) add(filter string, e *ear) {
	n := t.root.Reach(filter)
	if len(n.Value) == 0 || n.Value[len(n.Value)-1] != e {
		n.Value = append(n.Value, e)
	}
}

// hearing returns them, once for each filter. A level of the topic that holds "+" stands for one that is not known yet.
func (t *filters) hearing(topic string) (all []*ear) {
	if t != nil {
		t.root.PossibleFilters(topic, func(ears *[]*ear) { all = append(all, *ears...) })
	}
	return all
}
