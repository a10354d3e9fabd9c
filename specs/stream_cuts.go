package specs

import (
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/streams"
	"github.com/mqdrill/mqdrill/netem"
)

// cutPlace is where a connection is cut: after some bytes of our next packet of a kind.
type cutPlace struct {
	kind   string
	offset int
}

func (p cutPlace) String() string { return fmt.Sprintf("a cut after byte %d of %s", p.offset, p.kind) }

// cutter is a conversation that is cut in mid-packet.
type cutter struct {
	*conversation
	// whole holds the first packet of each kind that we have sent, with its size as the offset.
	whole []cutPlace
	armed *cutPlace
}

// ExpectRecovery cuts a stream inside each kind of packet that we send, and requires that the device goes through the whole
// conversation on its next connection, if it does so after a cut just before that packet. Each kind is cut
// in its middle, and then at every other byte for as long as timing.cut_time lasts.
func (s *Session) ExpectRecovery(stream streams.Stream) {
	c := &cutter{}
	c.conversation = s.converse(stream, c.divert)
	c.exchange()
	s.Step("a cut between packets")
	c.exchangeAgain()

	deadline, places := s.Now()+s.Values.Duration(profiles.CutTime), c.places()
	var survived int
	for i, place := range places {
		if i >= len(c.whole) && s.Now() >= deadline {
			break
		}
		cut, missed := c.try(place)
		if missed != nil {
			cut, missed = c.confirm(place)
		}
		if missed != nil && !cut {
			if survived == 0 || s.device.launch == nil {
				s.endAs(missed)
			}
			s.Note("the cuts ended at %s: also after a cut before that packet, %v", place.kind, missed)
			break
		}
		s.Require(missed == nil, "a new connection that works, as after a cut before that packet", "after %v, %v", place, missed)
		if cut {
			survived++
		}
	}
	s.Assume(survived > 0, "a packet to cut", "none")
	s.Note("it came through cuts at %d of %d places; timing.%s bounds them", survived, len(places), profiles.CutTime.Key)
}

func (c *cutter) divert(conn *netem.Conn, packet []byte, send func([]byte)) {
	kind := c.s.Target.Scheme.Format.Type(codec.Server, packet)
	if len(packet) > 1 && !slices.ContainsFunc(c.whole, func(p cutPlace) bool { return p.kind == kind }) {
		c.whole = append(c.whole, cutPlace{kind, len(packet)})
	}
	if c.armed == nil || c.armed.kind != kind {
		send(packet)
		return
	}
	if c.armed.offset > 0 {
		send(packet[:min(c.armed.offset, len(packet)-1)])
	}
	c.armed = nil
	conn.Cut()
}

// places returns the places to cut, the likeliest to show a fault first. The packets of the login come
// last in each round, as a device may rightly give up on a server that fails there.
func (c *cutter) places() (places []cutPlace) {
	add := func(offset func(size int) int) {
		for _, whole := range slices.Backward(c.whole) {
			place := cutPlace{whole.kind, offset(whole.offset)}
			if place.offset < whole.offset && !slices.Contains(places, place) {
				places = append(places, place)
			}
		}
	}
	add(func(size int) int { return size / 2 })
	add(func(int) int { return 1 })
	add(func(size int) int { return size - 1 })
	longest := slices.MaxFunc(c.whole, func(a, b cutPlace) int { return a.offset - b.offset })
	for offset := 2; offset < longest.offset; offset++ {
		add(func(int) int { return offset })
	}
	return places
}

// try cuts at a place, and takes the next connection through the exchange. It reports whether the cut met its packet.
func (c *cutter) try(place cutPlace) (cut bool, missed *miss) {
	s := c.s
	s.Step("%v", place)
	c.armed = &place
	defer func() { c.armed = nil }()
	missed = s.attempt(c.promptEach)
	if c.armed != nil && missed == nil { // it is a packet of the login
		missed = s.attempt(c.exchangeAgain)
	}
	if c.armed != nil {
		return false, missed
	}
	if missed == nil && !c.conn.Ending() { // the login has gone on to the next connection by itself
		return true, nil
	}
	return true, s.attempt(c.exchangeAgain)
}

// confirm tries a place again with a fresh client, once that has come through a cut just before the packet. If it does not, no cut is reported.
func (c *cutter) confirm(place cutPlace) (cut bool, missed *miss) {
	c.s.Step("to see whether the device comes through a cut before that packet")
	missed = c.s.attempt(c.exchangeAfresh)
	if missed == nil {
		_, missed = c.try(cutPlace{kind: place.kind})
	}
	if missed != nil {
		return false, missed
	}
	return c.try(place)
}
