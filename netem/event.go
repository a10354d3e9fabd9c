package netem

import (
	"errors"
	"time"

	"github.com/mqdrill/mqdrill/codec"
)

// Flow is one connection, or one pair of datagram addresses, in a trace.
type Flow struct {
	ID    int // from 1
	Label string
	*Info
	// Midstream is set when a capture lacks the flow's beginning.
	Midstream bool
	// Format and PlainPort are set in a trace that mixes protocols, and take the place of the trace's own.
	Format    codec.Format
	PlainPort uint16
}

// Kind is what an event records.
type Kind uint8

// The kinds of event. A flow's first is Opened and its last is Ended.
const (
	Opened   Kind = iota
	Packet        // a whole packet, or bytes that cannot be framed
	Fragment      // the start of a packet whose end never came
	Gap           // some of From's packets were not seen, so what depends on them is unknown
	Closed        // From closed or reset its stream
	Ended         // the trace holds no more of the flow; that is no act of either side
	Injected      // a fault that we applied to From's traffic
	Remark        // a spec's note; it has no flow
)

// Event is one thing that happened at our socket, or at the point of capture.
type Event struct {
	Flow  *Flow
	Kind  Kind
	At    time.Duration
	From  codec.Side
	Data  []byte
	Frame int // the frame's number in a capture; the event's, from 1, in a live trace
	Note  string
	Text  bool // the packet came in a WebSocket text frame
	Reset bool
	// ToGroup says that the datagram was sent to its flow's multicast group.
	ToGroup bool
	// Pieces are the sizes of the segments that a packet came in, all but the last.
	Pieces []int
}

// Format returns the format of the event's flow, or else that of its trace.
func (e *Event) Format(trace codec.Format) codec.Format {
	if e.Flow != nil && e.Flow.Format != nil {
		return e.Flow.Format
	}
	return trace
}

// tap turns the bytes of one flow into events. An event and its data are valid
// only while observe runs.
type tap struct {
	flow    *Flow
	format  codec.Format
	observe func(*Event)
	event   Event
	sides   [2]tapSide
}

type tapSide struct {
	framer codec.Framer
	pieces []int
	closed bool
}

// newTap returns the tap of a flow. With no format, each chunk counts as a packet.
func newTap(flow *Flow, format codec.Format, observe func(*Event)) *tap {
	t := &tap{flow: flow, format: format, observe: observe}
	t.sides[0].framer.Format, t.sides[1].framer.Format = format, format
	return t
}

// Mark passes on an event as it is.
func (t *tap) Mark(e Event) {
	t.event = e
	t.event.Flow = t.flow
	t.observe(&t.event)
}

// Feed takes a datagram or a stream's next bytes in e.Data, and passes on a
// copy of e for each packet that they complete.
func (t *tap) Feed(e Event) {
	e.Kind = Packet
	if t.flow.Transport == UDP || t.format == nil {
		t.Mark(e)
		return
	}
	s := &t.sides[e.From]
	if s.framer.Err() != nil {
		return
	}
	before := len(s.framer.Held())
	s.framer.Feed(e.Data, func(packet []byte) {
		e.Data, e.Pieces = packet, s.pieces
		before, s.pieces = 0, nil
		t.Mark(e)
	})
	if held := len(s.framer.Held()); held > before {
		s.pieces = append(s.pieces, held-before)
	}
	if err := s.framer.Err(); err != nil {
		note := codec.Unframed
		if errors.Is(err, codec.ErrLimit) {
			note = err.Error()
		}
		t.Mark(Event{Kind: Gap, At: e.At, From: e.From, Frame: e.Frame, Note: note})
	}
}

// Close records that e.From closed its stream.
func (t *tap) Close(e Event) {
	if s := &t.sides[e.From]; !s.closed {
		s.closed = true
		t.fragment(e)
		e.Kind = Closed
		t.Mark(e)
	}
}

// End records that nothing more will be seen of the flow.
func (t *tap) End(at time.Duration) {
	t.fragment(Event{At: at, From: codec.Client})
	t.fragment(Event{At: at, From: codec.Server})
	t.Mark(Event{Kind: Ended, At: at})
}

func (t *tap) fragment(e Event) {
	s := &t.sides[e.From]
	if held := s.framer.Held(); len(held) > 0 {
		t.Mark(Event{Kind: Fragment, At: e.At, From: e.From, Frame: e.Frame, Data: held})
		s.framer, s.pieces = codec.Framer{Format: t.format}, nil
	}
}
