// Package guests holds what the built-in protocols' guests of a hub share, beyond [sim.Guest].
package guests

import (
	"github.com/mqdrill/mqdrill/sim"
)

// Takers returns those of a guest's subscriptions, given oldest first, that a delivery is for.
// turn counts the deliveries to the guest's shared subscriptions, of which equal ones take turns.
func Takers[S any](m sim.Message, subscriptions []S, filterOf func(S) string, turn *int) (takers []S) {
	for _, s := range subscriptions {
		if m.IsFor(filterOf(s)) {
			takers = append(takers, s)
		}
	}
	switch {
	case m.Filter == "" || len(takers) < 2:
		return takers
	case m.Retain:
		return takers[len(takers)-1:]
	}
	*turn++
	return takers[*turn%len(takers):][:1]
}

// Subscriber is a guest whose protocol can deliver only on the subscriptions that its client has made.
type Subscriber interface {
	// Wants reports whether the client has subscribed to a filter.
	Wants(filter string) bool
}

// Holder is a guest that keeps messages for its client. Those that hold the most are kicked when memory runs short.
type Holder interface {
	// Held is roughly how many bytes wait for the client.
	Held() int
}

// Dropper is a guest that drops messages when too many wait for its client.
type Dropper interface {
	// Dropped is how many it has dropped so far.
	Dropped() int
}
