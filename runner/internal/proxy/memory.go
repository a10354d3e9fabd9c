package proxy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/netem"
)

// relieve acts when the proxy is over its budget. Reading less, which the loop then does, loses
// nothing of a stream. But a packet is passed on only whole, so long unfinished ones have to be cut.
func (p *Proxy) relieve(shortage memory.Shortage) {
	const long = 256 << 10
	if !p.short {
		p.short = true
		p.trouble(fmt.Errorf("the proxy has reached its memory budget of %d MiB, so it slows senders down, loses datagrams, "+
			"and turns away or resets connections; raise --memory", p.Memory>>20))
	}
	if !shortage.Dire {
		return
	}
	excess := shortage.Excess
	for _, c := range slices.SortedFunc(maps.Keys(p.open), func(a, b *netem.Conn) int { return cmp.Compare(b.Held(), a.Held()) }) {
		if excess <= 0 || c.Held() < long {
			return
		}
		excess -= c.Held()
		c.Abort()
	}
}

// turnedAway is the handler of a connection that there was no room for.
type turnedAway struct{}

func (turnedAway) Receive([]byte) {}
func (turnedAway) Closed(error)   {}
