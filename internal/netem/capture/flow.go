package capture

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
)

// MaxFlows is how many recognised flows are followed at once. Past it, the one
// that has been quiet longest is ended, and if it speaks again it is a new flow that lacks its start.
const MaxFlows = 50_000

// stream is a stage that the bytes of a flow pass. Until the sniffer has told
// the client from the server, a side is an index into [flow.ends].
type stream interface {
	// take is given the flow's next piece, which is valid during the call only.
	take(p *piece)
}

type pieceKind uint8

const (
	pieceData pieceKind = iota
	pieceGap
	pieceClose
	pieceEnd
)

// piece is something that happened on a flow.
type piece struct {
	stamp
	kind  pieceKind
	from  codec.Side
	data  []byte
	size  int    // of a gap, in bytes; 0 if that is unknown
	why   string // of a gap
	text  bool   // the data came in a WebSocket text frame
	reset bool
}

// with returns a piece of other data at the same place.
func (p *piece) with(data []byte) *piece {
	return &piece{stamp: p.stamp, from: p.from, data: data, text: p.text}
}

// gap returns a gap of unknown size at the same place.
func (p *piece) gap(why string) *piece {
	return &piece{stamp: p.stamp, kind: pieceGap, from: p.from, why: why}
}

// endpoint is a [netip.AddrPort] without pointers, which hashes much faster.
type endpoint struct {
	addr [16]byte
	port uint16
}

type flowKey struct {
	a, b endpoint
	udp  uint16
}

// flow is a TCP connection or a pair of UDP addresses, recognised or not.
type flow struct {
	r    *reader
	key  flowKey
	ends [2]netip.AddrPort // the sender of the first packet, then its receiver
	info netem.Info
	// oriented is set once ends[client] is known to be the client.
	oriented bool
	client   codec.Side
	// midstream is set for a side whose first bytes are not in the capture.
	midstream [2]bool
	// proxied is set once a PROXY protocol header has been met.
	proxied bool
	first   stamp
	latest  time.Duration
	next    stream // nil once nothing more is wanted of the flow
	// These are the stages that may hold much, if the flow has them.
	webSocket *webSocket
	framing   *framing

	tcp     [2]direction
	recent  *[2]recentDatagrams
	repeats int

	queue        *queue
	older, newer *flow
}

// The queues, each in the order of last activity.
const (
	recognised = iota
	unrecognised
	closed // kept for a while, so that late segments do not look like a new connection
)

var queueLimits = [...]int{recognised: MaxFlows, unrecognised: 10_000, closed: 2_000}

type queue struct {
	oldest, newest *flow
	length         int
}

func (f *flow) unlink() {
	q := f.queue
	if q == nil {
		return
	}
	if f.older != nil {
		f.older.newer = f.newer
	} else {
		q.oldest = f.newer
	}
	if f.newer != nil {
		f.newer.older = f.older
	} else {
		q.newest = f.older
	}
	f.queue, f.older, f.newer = nil, nil, nil
	q.length--
}

// moveTo makes the flow the newest of a queue.
func (f *flow) moveTo(q *queue) {
	if q.newest == f {
		return
	}
	f.unlink()
	if f.older = q.newest; f.older != nil {
		f.older.newer = f
	} else {
		q.oldest = f
	}
	f.queue, q.newest = q, f
	q.length++
}

// find returns the flow of a packet, or nil, and the packet's side in it.
func (r *reader) find(src, dst netip.AddrPort, transport netem.Transport) (*flow, codec.Side) {
	f := r.latest
	if f == nil || f.key.udp != uint16(transport) || (f.ends[0] != src || f.ends[1] != dst) && (f.ends[1] != src || f.ends[0] != dst) {
		f = r.flows[keyOf(src, dst, transport)]
	}
	r.latest = f
	if f == nil {
		return nil, 0
	}
	// A clock that was set back, or files that were joined, would falsify every interval.
	if back := f.latest - r.now.at; back > time.Second || transport == netem.UDP && back > 100*time.Millisecond {
		f.forget()
		return nil, 0
	}
	f.latest = max(f.latest, r.now.at)
	f.moveTo(f.queue)
	if f.ends[0] == src {
		return f, 0
	}
	return f, 1
}

func keyOf(src, dst netip.AddrPort, transport netem.Transport) flowKey {
	if src.Compare(dst) > 0 {
		src, dst = dst, src
	}
	return flowKey{endpoint{src.Addr().As16(), src.Port()}, endpoint{dst.Addr().As16(), dst.Port()}, uint16(transport)}
}

func (r *reader) newFlow(src, dst netip.AddrPort, transport netem.Transport) *flow {
	for kind := range r.queues {
		for q := &r.queues[kind]; q.length >= queueLimits[kind]; {
			if kind == recognised {
				r.Evicted++
			}
			q.oldest.forget()
		}
	}
	f := &flow{
		r: r, key: keyOf(src, dst, transport), ends: [2]netip.AddrPort{src, dst},
		info: netem.Info{Transport: transport}, midstream: [2]bool{true, true}, first: r.now, latest: r.now.at,
	}
	newSniffer(f, &f.next)
	r.flows[f.key] = f
	f.moveTo(&r.queues[unrecognised])
	return f
}

// pass hands a piece to the first stage. Within a flow, time never goes back.
func (f *flow) pass(p piece) {
	if f.next != nil {
		p.at = f.latest
		f.r.piece = p
		f.next.take(&f.r.piece)
	}
}

// end passes on all that is held back, and then the end.
func (f *flow) end() {
	f.flush()
	f.pass(piece{kind: pieceEnd})
	f.next, f.webSocket, f.framing = nil, nil, nil
}

func (f *flow) forget() {
	f.end()
	f.unlink()
	delete(f.r.flows, f.key)
	f.r.latest = nil
}

// abandon counts the flow as skipped, and drops the rest of it.
func (f *flow) abandon(reason string) {
	transport := "TCP"
	if f.info.Transport == netem.UDP {
		transport, reason = "UDP", strings.Replace(reason, "TLS", "DTLS", 1)
	}
	client := f.likelyClient()
	f.r.skip(reason, transport, [2]netip.AddrPort{f.ends[client], f.ends[client.Other()]})
	f.next, f.webSocket, f.framing = nil, nil, nil
}

// likelyClient guesses from the ports, if nothing better is known.
func (f *flow) likelyClient() codec.Side {
	const firstEphemeral = 32768
	first, second := f.ends[0].Port(), f.ends[1].Port()
	switch {
	case f.oriented:
		return f.client
	case f.info.Transport == netem.UDP && (first >= firstEphemeral || second < firstEphemeral), first >= second:
		return 0
	}
	return 1
}

func (f *flow) orient(client codec.Side) { f.oriented, f.client = true, client }

func (r *reader) endAll() {
	for _, f := range slices.SortedFunc(maps.Values(r.flows), func(a, b *flow) int { return cmp.Compare(a.first.frame, b.first.frame) }) {
		f.end()
	}
}
