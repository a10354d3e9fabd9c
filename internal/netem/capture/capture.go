// Package capture turns a pcap or pcapng file into the events of a trace, so
// that recorded traffic is judged by the same monitors as live traffic.
//
// A frame passes these stages, each of which has a file of its name:
//
//	file -> link, tunnel and IP -> fragments -> TCP or UDP -> proxy -> TLS or DTLS -> WebSocket -> sniffer -> framing -> dispatch
//
// Whatever the capture lacks becomes a [netem.Gap] event, never a damaged
// packet. Memory follows the number of flows that are open at once, not the file's size, and keeps to [Options.Memory].
package capture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/netem"
)

// Protocol is something that a flow may turn out to speak.
type Protocol struct {
	Name string
	// Family is the same for the versions of one protocol.
	Family   string
	Format   codec.Format
	Datagram bool
	// Subprotocol is set if its packets are the messages of a WebSocket. The flows that name it speak nothing else, and no others speak it.
	Subprotocol string
	// Ports are those on which weak evidence is enough. Any port will do for strong evidence.
	Ports []uint16
}

// Flow is a flow whose protocol has been recognised.
type Flow struct {
	netem.Flow
	// Protocols has one element, unless the capture lacks what tells some versions apart.
	// They frame packets alike, and the first fits best.
	Protocols []*Protocol
	// Traced is set if mqdrill wrote the file from what crossed its own socket.
	Traced bool
	// Repeats counts the datagrams that were captured a second time, and not passed on. It is set when the flow ends.
	Repeats int
}

// Options say what to look for, and where it goes.
type Options struct {
	// Protocols are in the order of preference. One that is carried by another comes after it.
	Protocols []Protocol
	// As names the protocol of a server port, whatever the content suggests.
	As   map[uint16]string
	Keys *KeyLog
	// Memory, if set, bounds what all flows hold together, with what their observers do.
	Memory *memory.Budget
	// Open is called for each recognised flow, and returns what observes its events.
	// An event and its data are valid only during the call. The calls come one at a time, and not all from one goroutine.
	Open func(*Flow) func(*netem.Event)
}

// Summary says what a file held besides the recognised flows.
type Summary struct {
	Frames int
	Start  time.Time // the time of the first frame, from which events are timed
	// Damage says why the rest of the file could not be read.
	Damage string
	// Unread counts the frames that led to neither TCP nor UDP, by what they held.
	Unread map[string]int
	// Dropped counts the times that a flow's unfinished packets were given up for want of memory.
	Dropped int
	// Evicted counts the flows that were given up because more than [MaxFlows] were open, or for want of memory.
	Evicted int
	Skipped []Skipped
}

// Skipped is the flows that could not be followed for one reason.
type Skipped struct {
	Reason string
	Flows  int
	// Examples names the first few: "TCP 10.0.0.7:50122 to 10.0.0.1:8883".
	Examples []string
}

// The reasons for skipping a flow that users can do something about.
const (
	ReasonUnknown = "no protocol that mqdrill knows"
	ReasonNoKeys  = "TLS, and no key log was given"
)

// ErrNotCapture says that the input is in no capture format.
var ErrNotCapture = errors.New("this is not a pcap or pcapng file")

// Read passes the flows of a capture, which may be compressed with gzip, to
// opts.Open. A file that is damaged part of the way is read as far as it can be.
// So is one whose reading ctx cuts short, and then its error is returned too.
func Read(ctx context.Context, in io.Reader, opts Options) (Summary, error) {
	if opts.Keys == nil {
		opts.Keys = &KeyLog{}
	}
	file, err := openFile(in, opts.Keys)
	if err != nil {
		return Summary{}, err
	}
	r := &reader{Options: opts, file: file, flows: map[flowKey]*flow{}, dispatch: dispatch{open: opts.Open, filling: new(batch)}}
	defer r.dispatch.close()
	var f frame
	for ctx.Err() == nil {
		if err = file.next(&f); err != nil {
			break
		}
		if r.Start.IsZero() {
			r.Start = f.time
		}
		r.Frames, r.now = f.number, stamp{at: max(f.time.Sub(r.Start), -maxAge), frame: f.number}
		r.link(&f)
		r.dispatch.passFull()
		r.work += len(f.data) + frameWork
		if r.work < glanceEvery {
			continue
		}
		if err := r.keepBudget(); err != nil {
			return r.Summary, fmt.Errorf("%w at frame %d", err, r.Frames)
		}
	}
	r.Unread = map[string]int{}
	for kind, frames := range r.unread {
		r.Unread[kind.String()] += frames
	}
	switch {
	case ctx.Err() != nil:
	case errors.Is(err, io.ErrUnexpectedEOF):
		r.Damage = fmt.Sprintf("the file is cut short after frame %d", r.Frames)
	case err != nil && !errors.Is(err, io.EOF):
		r.Damage = fmt.Sprintf("the file is damaged after frame %d: %v", r.Frames, err)
	}
	r.endAll()
	return r.Summary, ctx.Err()
}

// maxAge keeps differences of times within a Duration, even for frames that have no time.
const maxAge = 100 * 365 * 24 * time.Hour

// stamp is a place in the capture.
type stamp struct {
	at    time.Duration
	frame int
}

// reader is the state of one call of [Read].
type reader struct {
	Options
	Summary
	file *file
	now  stamp

	layers    decoders
	fragments defragmenter
	flows     map[flowKey]*flow
	latest    *flow                     // the one that was found last
	servers   map[netip.AddrPort]string // see [sniffer.hurry]
	dispatch  dispatch
	queues    [3]queue
	unread    map[unread]int
	work      int // since the memory was last looked at
	opened    int // flows passed to Open
	buffered  int // bytes that wait for a hole to fill, or for their protocol to be known

	// piece is reused, so that a packet costs no allocation.
	piece piece
}

// maxBuffered bounds [reader.buffered]. Past it, flows are decided on what is there.
const maxBuffered = 16 << 20

func (r *reader) skip(reason, transport string, ends [2]netip.AddrPort) {
	const examples = 3
	i := slices.IndexFunc(r.Skipped, func(s Skipped) bool { return s.Reason == reason })
	if i < 0 {
		i, r.Skipped = len(r.Skipped), append(r.Skipped, Skipped{Reason: reason})
	}
	s := &r.Skipped[i]
	if s.Flows++; s.Flows <= examples {
		s.Examples = append(s.Examples, fmt.Sprintf("%s %s to %s", transport, ends[0], ends[1]))
	}
}
