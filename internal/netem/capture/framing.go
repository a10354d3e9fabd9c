package capture

import (
	"errors"
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
)

// trial is how many legal packets in a row prove that a stream's framing has been found again.
const trial = 8

// framing is the last stage. It cuts a flow into packets, and finds their edges again after a gap.
type framing struct {
	flow   *flow
	out    *Flow // apart, so that those who keep it do not keep this
	outlet *outlet
	sides  [2]framingSide
}

type framingSide struct {
	framer codec.Framer
	lost   bool // where the next packet starts is unknown
	misses int  // segments in which it has not been found
	skip   int  // bytes that remain of a packet with a gap in it
	// doubt counts down the packets that must be legal before an illegal one is
	// put down to its sender, and not to our having started in the wrong place.
	doubt  int
	closed bool
}

func newFraming(f *flow, protocols []*Protocol, samples []sample) *framing {
	r := f.r
	r.opened++
	info := f.info
	info.Client, info.Server = f.ends[f.client], f.ends[f.client.Other()]
	s := &framing{flow: f, out: &Flow{Flow: netem.Flow{ID: r.opened, Info: &info}, Protocols: protocols, Traced: r.file.suite != ""}}
	for side := range codec.Side(2) {
		s.sides[side].framer.Format = protocols[0].Format
		s.sides[side].lost = f.midstream[side^f.client]
	}
	s.out.Midstream = f.midstream[0] || f.midstream[1]
	if info.Transport == netem.UDP {
		// Datagrams have no handshake to show that these are the first.
		first := samples[0]
		s.out.Midstream = r.file.suite == "" && protocols[0].Format.Recognise(first.from^f.client, first.data) != codec.Certain
	}
	f.framing = s
	if f.queue != &r.queues[closed] {
		f.moveTo(&r.queues[recognised])
	}
	return s
}

func (s *framing) emit(kind netem.Kind, p *piece, data []byte, note string) {
	r := s.flow.r
	r.dispatch.add(s.outlet, &netem.Event{
		Flow: &s.out.Flow, Kind: kind, At: p.at, From: p.from ^ s.flow.client,
		Data: data, Frame: p.frame, Note: note, Text: p.text, Reset: p.reset,
	}, r.now.frame)
}

func (s *framing) take(p *piece) {
	if s.outlet == nil {
		s.outlet = s.flow.r.dispatch.newOutlet(s.out)
		s.emit(netem.Opened, &piece{stamp: s.flow.first, from: s.flow.client}, nil, "")
	}
	side := &s.sides[p.from^s.flow.client]
	switch {
	case p.kind == pieceEnd:
		for from := range codec.Side(2) {
			s.fragment(&s.sides[from^s.flow.client], &piece{stamp: p.stamp, from: from})
		}
		s.out.Repeats = s.flow.repeats
		s.emit(netem.Ended, &piece{stamp: p.stamp, from: s.flow.client}, nil, "")
	case side.closed:
	case p.kind == pieceGap:
		s.gap(side, p)
	case p.kind == pieceClose:
		side.closed = true
		s.fragment(side, p)
		s.emit(netem.Closed, p, nil, "")
	case s.out.Transport == netem.UDP || s.out.WholeMessages:
		s.emit(netem.Packet, p, p.data, "")
	default:
		s.data(side, p)
	}
}

func (s *framing) fragment(side *framingSide, p *piece) {
	switch held := side.framer.Held(); {
	case len(held) == 0:
	case side.doubt > 0:
		s.emit(netem.Gap, p, nil, "the last bytes are no whole packet")
	default:
		s.emit(netem.Fragment, p, held, "")
	}
	side.restart()
}

func (side *framingSide) restart() { side.framer = codec.Framer{Format: side.framer.Format} }

func (s *framing) gap(side *framingSide, p *piece) {
	// If the gap lies within a packet of known length, the next packet's start is known too.
	rest := side.skip + side.framer.Missing()
	if p.size > 0 && p.size <= rest {
		side.skip = rest - p.size
	} else {
		side.skip, side.lost = 0, true
	}
	side.restart()
	note := p.why
	if p.size > 0 {
		note = fmt.Sprintf("%d bytes %s", p.size, p.why)
	}
	s.emit(netem.Gap, p, nil, note)
}

func (s *framing) data(side *framingSide, p *piece) {
	from, data := p.from^s.flow.client, p.data
	skipped := min(side.skip, len(data))
	side.skip, data = side.skip-skipped, data[skipped:]
	if side.lost && len(data) > 0 {
		// Noise would cost a search of every segment, so searches thin out while they fail.
		side.misses++
		start := s.findPacket(from, data, side.misses <= 8 || side.misses%32 == 0)
		if start != 0 {
			s.emit(netem.Gap, p, nil, "bytes from the middle of a packet")
		}
		if start < 0 {
			return
		}
		side.lost, side.doubt, side.misses, data = false, trial, 0, data[start:]
		if side.framer.Format.Recognise(from, data) == codec.Certain {
			side.doubt = 0
		}
	}
	if side.framer.Err() != nil {
		return
	}
	side.framer.Feed(data, func(packet []byte) {
		if side.doubt > 0 {
			if side.lost = side.lost || !s.legal(from, packet); side.lost {
				return
			}
			side.doubt--
		}
		s.emit(netem.Packet, p, packet, "")
	})
	switch err := side.framer.Err(); {
	case side.lost && len(data) > 0, err != nil && side.doubt > 0:
		s.gap(side, p.gap("bytes that may be from the middle of a packet"))
	case errors.Is(err, codec.ErrLimit):
		s.gap(side, p.gap(err.Error()))
	case err != nil:
		s.emit(netem.Gap, p, nil, codec.Unframed)
	}
}

func (s *framing) legal(from codec.Side, packet []byte) bool {
	return slices.ContainsFunc(s.out.Protocols, func(p *Protocol) bool { return legal(p.Format, from, packet) })
}

func (s *framing) findPacket(from codec.Side, data []byte, search bool) int {
	for _, search := range slices.Compact([]bool{false, search}) {
		for _, p := range s.out.Protocols {
			if start := findPacket(p.Format, from, data, search); start >= 0 {
				return start
			}
		}
	}
	return -1
}

func legal(format codec.Format, from codec.Side, packet []byte) bool {
	_, err := format.Recode(from, packet)
	return err == nil
}

// findPacket returns where the first packet starts in a segment from the middle
// of a stream, or -1. Most segments start with one. With search it also looks
// further in, and there it asks for a longer run of legal packets.
func findPacket(format codec.Format, from codec.Side, data []byte, search bool) int {
	const reach, run = 1500, 4
	whole, rest := legalRun(format, from, data, trial)
	if whole > 0 && len(rest) == 0 || whole >= 2 || whole >= 0 && format.Recognise(from, data) >= codec.Likely {
		return 0
	}
	for start := 1; search && start < min(len(data), reach); start++ {
		window := data[start:min(len(data), start+8*reach)]
		if !splits(format, window, run) {
			continue
		}
		if whole, _ := legalRun(format, from, window, run); whole == run {
			return start
		}
	}
	return -1
}

// splits reports whether data starts with n whole packets, legal or not. That is far cheaper than decoding them.
func splits(format codec.Format, data []byte, n int) bool {
	for range n {
		size, err := format.Split(data, 0)
		if err != nil || size == 0 || size > len(data) {
			return false
		}
		data = data[size:]
	}
	return true
}

// legalRun counts the whole packets at the start of data, up to most. It returns -1 if one is illegal.
func legalRun(format codec.Format, from codec.Side, data []byte, most int) (whole int, rest []byte) {
	for ; whole < most && len(data) > 0; whole++ {
		size, err := format.Split(data, 0)
		if err == nil && (size == 0 || size > len(data)) {
			break
		}
		if err != nil || !legal(format, from, data[:size]) {
			return -1, nil
		}
		data = data[size:]
	}
	return whole, data
}
