package capture

import (
	"bytes"
	"net/netip"
	"slices"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
)

// This is not gopacket's reassembly, which is off by one across a sequence
// wrap and does not read acknowledgements. They are what tells a segment that
// the capture missed from one that the network lost, and puts the gap before the reply to it.

const (
	// maxEarly bounds the segments of one direction that wait behind a hole.
	maxEarly = 4096
	// maxLeap is further than any window: a segment so far off belongs to a later connection.
	maxLeap = 1 << 28

	whyMissed = "missing from the capture"
)

// direction is one half of a TCP connection.
type direction struct {
	started bool // next is known
	synSeen bool
	closed  bool
	initial uint32
	next    uint32 // the first byte not yet passed on
	acked   uint32 // the other side has everything before this
	early   []segment
}

type segment struct {
	seq, ack    uint32
	hasAck, fin bool
	data        []byte
	missing     int
	frame       int
}

// after says how far a is past b, across a wrap too.
func after(a, b uint32) int { return int(int32(a - b)) }

func (d *direction) start(seq uint32) { d.started, d.next, d.acked = true, seq, seq }

func (r *reader) tcp(d *datagram) {
	tcp := &r.layers.tcp
	if tcp.DecodeFromBytes(d.data, gopacket.NilDecodeFeedback) != nil {
		r.leave(unread{layer: damaged})
		return // the next segment or acknowledgement shows the gap
	}
	src, dst := netip.AddrPortFrom(d.src, uint16(tcp.SrcPort)), netip.AddrPortFrom(d.dst, uint16(tcp.DstPort))
	s := segment{seq: tcp.Seq, ack: tcp.Ack, hasAck: tcp.ACK, fin: tcp.FIN, data: tcp.Payload, missing: d.missing, frame: r.now.frame}
	carries := len(s.data)+s.missing > 0 && !tcp.RST

	f, from := r.find(src, dst, netem.TCP)
	if f != nil && f.supersededBy(from, tcp, carries) {
		f.forget()
		f = nil
	}
	if f == nil {
		if !tcp.SYN && !carries {
			return
		}
		f, from = r.newFlow(src, dst, netem.TCP), 0
	}
	if tcp.SYN {
		f.syn(from, tcp)
		s.seq++
	}
	switch {
	case tcp.RST:
		f.reset(from, &s)
	case f.next != nil:
		f.segment(from, &s)
	case tcp.FIN:
		f.moveTo(&r.queues[closed])
	}
}

// supersededBy reports whether a segment starts a new connection on the same ports.
func (f *flow) supersededBy(from codec.Side, tcp *layers.TCP, carries bool) bool {
	d := &f.tcp[from]
	if tcp.SYN {
		if d.synSeen {
			return d.initial != tcp.Seq || !tcp.ACK && d.closed
		}
		return d.started && d.next != tcp.Seq+1
	}
	leap := after(tcp.Seq, d.next)
	return carries && d.started && f.next != nil && (leap > maxLeap || leap < -maxLeap) ||
		carries && d.closed && f.next == nil && (leap > 0 || leap < -maxLeap)
}

func (f *flow) syn(from codec.Side, tcp *layers.TCP) {
	d, other := &f.tcp[from], &f.tcp[from.Other()]
	if !d.started {
		d.start(tcp.Seq + 1)
	}
	d.synSeen, d.initial, f.midstream[from] = true, tcp.Seq, false
	if !tcp.ACK {
		f.orient(from)
		return
	}
	f.orient(from.Other())
	if !other.started {
		other.start(tcp.Ack)
		f.midstream[from.Other()] = false
	}
}

func (f *flow) segment(from codec.Side, s *segment) {
	d, other := &f.tcp[from], &f.tcp[from.Other()]
	if !d.started {
		d.start(s.seq)
	}
	if s.hasAck {
		if !other.started {
			other.start(s.ack)
		}
		if leap := after(s.ack, other.acked); leap > 0 && leap < maxLeap {
			other.acked = s.ack
			f.drain(from.Other(), false)
		}
	}
	if d.closed || len(s.data)+s.missing == 0 && !s.fin {
		return
	}
	if after(s.seq, d.next) <= 0 {
		f.deliver(from, s)
	} else {
		held := *s
		held.data = bytes.Clone(s.data)
		f.r.buffered += len(held.data)
		i, _ := slices.BinarySearchFunc(d.early, s.seq+1, func(e segment, seq uint32) int { return after(e.seq, seq) })
		d.early = slices.Insert(d.early, i, held)
	}
	f.drain(from, len(d.early) > maxEarly || f.r.buffered > maxBuffered)
	if f.tcp[0].closed && f.tcp[1].closed {
		f.end()
		f.moveTo(&f.r.queues[closed])
	}
}

// drain passes on the segments that waited. A hole that the receiver has
// acknowledged will not be filled, and with force none is waited for.
func (f *flow) drain(from codec.Side, force bool) {
	d := &f.tcp[from]
	for len(d.early) > 0 && (force || after(d.early[0].seq, d.next) <= 0 || after(d.early[0].seq, d.acked) <= 0) {
		s := d.early[0]
		d.early[0], d.early = segment{}, d.early[1:]
		f.r.buffered -= len(s.data)
		f.skipTo(from, s.seq, s.frame)
		f.deliver(from, &s)
	}
}

// skipTo gives up on the bytes before seq.
func (f *flow) skipTo(from codec.Side, seq uint32, frame int) {
	d := &f.tcp[from]
	if size := after(seq, d.next); size > 0 && size < maxLeap && !d.closed {
		d.next = seq
		f.pass(piece{stamp: stamp{frame: frame}, kind: pieceGap, from: from, size: size, why: whyMissed})
	}
}

// deliver passes on what is new in a segment that starts no later than the next byte.
func (f *flow) deliver(from codec.Side, s *segment) {
	d := &f.tcp[from]
	old, size := after(d.next, s.seq), len(s.data)+s.missing
	if d.closed || old < 0 || old > size || old == size && !s.fin {
		return
	}
	f.catchUp(from.Other(), s)
	at := stamp{frame: s.frame}
	d.next += uint32(size - old)
	if old < len(s.data) {
		f.pass(piece{stamp: at, from: from, data: s.data[old:]})
	}
	if cut := min(s.missing, size-old); cut > 0 {
		f.pass(piece{stamp: at, kind: pieceGap, from: from, size: cut, why: whySnapped})
	}
	if s.fin {
		d.closed = true
		f.pass(piece{stamp: at, kind: pieceClose, from: from})
	}
}

// catchUp marks as missed the bytes of a side that the sender of s had, and the capture has not.
func (f *flow) catchUp(side codec.Side, s *segment) {
	if d := &f.tcp[side]; s.hasAck && d.started && (len(d.early) == 0 || after(s.ack, d.early[0].seq) <= 0) {
		f.skipTo(side, s.ack, s.frame)
	}
}

func (f *flow) reset(from codec.Side, s *segment) {
	f.flush()
	if d := &f.tcp[from]; !d.closed {
		f.catchUp(from.Other(), s)
		// A reset's number is the next byte's, or one more after a FIN.
		if d.started && after(s.seq, d.next) > 1 {
			f.skipTo(from, s.seq, s.frame)
		}
		d.closed = true
		f.pass(piece{stamp: f.r.now, kind: pieceClose, from: from, reset: true})
	}
	// The flow does not end yet: the other side's last packets may still be on their way.
	f.moveTo(&f.r.queues[closed])
}

// flush stops waiting for holes to fill, and owns up to bytes that were acknowledged and never seen.
func (f *flow) flush() {
	for side := range codec.Side(2) {
		f.drain(side, true)
	}
	for side := range codec.Side(2) {
		if d := &f.tcp[side]; after(d.acked, d.next) > 1 { // one may be a FIN
			f.skipTo(side, d.acked, 0)
		}
	}
}
