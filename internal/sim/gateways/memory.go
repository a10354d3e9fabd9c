package gateways

import (
	"cmp"
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
)

const (
	// farBehind is what a client has to hold to be ended for the memory that it takes.
	farBehind = 64 << 10
	// fewClients is how many connections and sessions a gateway takes although the budget is
	// spent, so that somebody can still come and empty a queue.
	fewClients = 1000
)

// holder is a client, or a connection on which nobody has logged in.
type holder struct {
	*Client
	bytes int
}

// Relieve ends the clients that hold the most memory, as many as the shortage calls for, and returns how many.
func (s *Server) Relieve(shortage memory.Shortage) (ended int) {
	var holders []holder
	for _, g := range s.gateways {
		holders = append(holders, g.holders()...)
	}
	slices.SortStableFunc(holders, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })
	for excess := shortage.Excess; excess > 0 && ended < len(holders) && holders[ended].bytes >= farBehind; ended++ {
		excess -= holders[ended].bytes
		holders[ended].end()
	}
	if ended > 0 || !shortage.Dire {
		return ended
	}
	// The memory is in some state of a protocol's own, such as an unfinished upload. That came with the bytes of the busiest.
	slices.SortStableFunc(holders, func(a, b holder) int { return cmp.Compare(b.Counts.BytesIn, a.Counts.BytesIn) })
	for ; ended < (len(holders)+7)/8; ended++ {
		holders[ended].end()
	}
	return ended
}

func (g *Gateway) holders() (holders []holder) {
	for _, c := range g.Clients() {
		holders = append(holders, holder{c, c.held()})
	}
	for _, c := range g.connections() {
		if g.front != nil && c.client.session == nil {
			holders = append(holders, holder{c.client, c.client.held()})
		}
	}
	return holders
}

func (c *Client) held() (bytes int) {
	if c.session != nil {
		bytes += c.session.Held()
	}
	if c.conn != nil {
		bytes += c.conn.Held()
	}
	if c.holder != nil {
		bytes += c.holder.Held()
	}
	return bytes
}

func (h holder) end() {
	conn := h.conn
	h.evict(wire.QuotaExceeded)
	if conn != nil && conn.Held() > farBehind { // the goodbye would wait behind all that
		conn.Abort()
	}
}

// full reports whether the memory's budget leaves no room for another connection.
func (g *Gateway) full() bool {
	return g.server.loop.Memory.Spent() && max(len(g.conns), g.ClientCount()) >= fewClients
}
