package capture

import (
	"bytes"
	"cmp"
	"net/netip"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
)

// How much of a flow is looked at before its protocol is decided on weak evidence.
const (
	sniffPieces = 12
	sniffBytes  = 256 << 10
	// searchedSamples is how many segments are searched for a packet that does not start them.
	searchedSamples = 3
)

// sniffer holds a flow's first pieces until it knows what they are. Then it
// puts the right stage in its own place, and gives it the pieces.
type sniffer struct {
	flow  *flow
	place *stream
	held  []piece
	bytes int
	data  int // how many of the pieces hold data
}

func newSniffer(f *flow, place *stream) { *place = &sniffer{flow: f, place: place} }

func (s *sniffer) take(p *piece) {
	if last := len(s.held) - 1; p.kind == pieceGap && last >= 0 && s.held[last].kind == pieceGap && s.held[last].from == p.from {
		s.held[last].size = 0 // one gap of unknown size stands for a run of them
		return
	}
	s.held = append(s.held, *p)
	r := s.flow.r
	if p.kind == pieceData {
		s.held[len(s.held)-1].data = bytes.Clone(p.data)
		s.data++
		s.bytes += len(p.data)
		r.buffered += len(p.data)
	}
	// A stream that is sent a byte at a time needs many pieces to show anything.
	enough := s.data >= sniffPieces && (s.bytes >= 16*sniffPieces || s.flow.info.Transport == netem.UDP)
	final := p.kind == pieceEnd || enough || s.bytes >= sniffBytes || len(s.held) >= 32*sniffPieces || r.buffered > maxBuffered
	if !final && p.kind != pieceData {
		return
	}
	next, reason := s.choose(final)
	if next == nil && reason == "" && !final {
		s.hurry()
		return
	}
	s.release(next, reason)
	if p.kind != pieceEnd {
		s.noteServer(next, final)
	}
}

// release puts the next stage in the sniffer's place, or gives the flow up.
func (s *sniffer) release(next stream, reason string) {
	s.flow.r.buffered -= s.bytes
	*s.place = next
	if next == nil {
		if s.data > 0 || s.snapped() {
			s.flow.abandon(cmp.Or(reason, ReasonUnknown))
		}
		s.flow.next = nil
		return
	}
	for i := range s.held {
		if *s.place != nil && s.flow.next != nil {
			(*s.place).take(&s.held[i])
		}
	}
}

// hurry decides at once on datagrams to a server whose other flows have shown their protocol, and never a certain sign of any.
// A short flow would otherwise be held to the end of the file, long after the flows that it bears on.
func (s *sniffer) hurry() {
	f := s.flow
	if f.info.Transport != netem.UDP {
		return
	}
	family := cmp.Or(f.r.servers[f.ends[0]], f.r.servers[f.ends[1]])
	if family == "" {
		return
	}
	samples := s.samples()
	if protocols, client := s.recognise(samples, true); len(protocols) > 0 && protocols[0].Family == family {
		f.orient(client)
		s.release(newFraming(f, protocols, samples), "")
	}
}

// noteServer remembers what a server of datagrams has turned out to speak, and hurries the flows to it that are still held.
func (s *sniffer) noteServer(next stream, weakly bool) {
	const most = 4096
	r := s.flow.r
	decided, ok := next.(*framing)
	if !ok || decided.out.Transport != netem.UDP || len(r.servers) >= most {
		return
	}
	if r.servers == nil {
		r.servers = map[netip.AddrPort]string{}
	}
	server := decided.out.Server
	if !weakly {
		r.servers[server] = ""
	}
	if _, known := r.servers[server]; known {
		return
	}
	r.servers[server] = decided.out.Protocols[0].Family
	var held []*sniffer
	for f := r.queues[unrecognised].oldest; f != nil; f = f.newer {
		if other, waits := f.next.(*sniffer); waits && slices.Contains(f.ends[:], server) {
			held = append(held, other)
		}
	}
	for _, other := range held {
		other.hurry()
	}
}

func (s *sniffer) snapped() bool {
	return slices.ContainsFunc(s.held, func(p piece) bool { return p.why == whySnapped })
}

// sample is bytes that may start with a packet.
type sample struct {
	from    codec.Side
	data    []byte
	opening bool // they are the first that their side sent
	latest  bool // they hold the piece that has just come
}

// samples joins what follows a side's known start. Elsewhere, each segment may be the start of a packet.
func (s *sniffer) samples() []sample {
	var out []sample
	datagrams := s.flow.info.Transport == netem.UDP || s.flow.info.WholeMessages
	lost, opening := s.flow.midstream, [2]int{-1, -1}
	for n, p := range s.held {
		switch i, latest := opening[p.from], n == len(s.held)-1; {
		case p.kind == pieceGap:
			lost[p.from] = true
		case p.kind != pieceData:
		case datagrams || lost[p.from]:
			out = append(out, sample{p.from, p.data, false, latest})
		case i >= 0:
			out[i].data, out[i].latest = append(slices.Clip(out[i].data), p.data...), latest
		default:
			opening[p.from], out = len(out), append(out, sample{p.from, p.data, true, latest})
		}
	}
	return out
}

// choose returns the next stage, or why there is none, or neither if it cannot tell yet.
func (s *sniffer) choose(final bool) (stream, string) {
	f, samples := s.flow, s.samples()
	for i, sample := range samples {
		switch transport := f.info.Transport; {
		case transport == netem.UDP && !f.info.Secure && dtlsRecordSize(sample.data) > 0:
			return newDTLS(f), ""
		case transport != netem.TCP:
		case !f.proxied && isProxyHeader(sample.data) && (i == 0 || sample.opening):
			f.orient(sample.from)
			return newProxyHeader(f), ""
		case !f.info.Secure && isClientHello(sample.data):
			f.orient(sample.from)
			return newTLS(f), ""
		case !f.info.Secure && !sample.opening && isTLSRecords(sample.data):
			return nil, reasonNoHandshake
		case bytes.HasPrefix(sample.data, []byte("GET ")):
			f.orient(sample.from)
			return newWebSocket(f, true), ""
		case !sample.opening && isWebSocketFrames(sample.data, true):
			f.orient(sample.from)
			return newWebSocket(f, false), ""
		}
	}
	if protocols, client := s.recognise(samples, final); len(protocols) > 0 {
		f.orient(client)
		return newFraming(f, protocols, samples), ""
	}
	if final && s.snapped() {
		return nil, "too little to recognise, as it is " + whySnapped
	}
	return nil, ""
}

// guess is the case for one protocol, with one end as the client.
type guess struct {
	protocol *Protocol
	client   codec.Side
	named    bool // by the user, or by the file
	onPort   bool
	best     codec.Confidence
	fits     int // samples that are not foreign
	refuted  bool
}

func (g guess) convincing(samples int) bool {
	switch {
	case g.named, g.best == codec.Certain:
		return true
	case g.refuted, g.fits == 0:
		return false
	case g.onPort:
		return true
	case g.best == codec.Likely:
		return 2*g.fits > samples
	}
	return g.fits == samples && samples >= 4
}

func boolRank(b bool) int {
	if b {
		return 1
	}
	return 0
}

// recognise returns the protocols that the samples fit, the best first, and the client's end.
func (s *sniffer) recognise(samples []sample, final bool) ([]*Protocol, codec.Side) {
	f := s.flow
	var guesses []guess
	for _, client := range [2]codec.Side{f.likelyClient(), f.likelyClient().Other()} {
		if f.oriented && client != f.client {
			continue
		}
		for i := range f.r.Protocols {
			if p := &f.r.Protocols[i]; p.Datagram == (f.info.Transport == netem.UDP) && p.Subprotocol == f.messageSubprotocol() {
				if g := s.weigh(p, client, samples, final); g.convincing(len(samples)) {
					guesses = append(guesses, g)
				}
			}
		}
	}
	if len(guesses) == 0 || len(samples) == 0 {
		return nil, 0
	}
	slices.SortStableFunc(guesses, func(a, b guess) int {
		if a.best == codec.Certain && b.best == codec.Certain && a.named == b.named && a.client == b.client {
			// Only a protocol and one that it carries can both be certain, and the carried one is listed later.
			return cmp.Compare(s.rank(b.protocol), s.rank(a.protocol))
		}
		return cmp.Or(boolRank(b.named)-boolRank(a.named), boolRank(b.best == codec.Certain)-boolRank(a.best == codec.Certain),
			boolRank(b.onPort)-boolRank(a.onPort), b.fits-a.fits, int(b.best)-int(a.best))
	})
	best := guesses[0]
	if best.named || best.best == codec.Certain {
		return []*Protocol{best.protocol}, best.client
	}
	if !final {
		return nil, 0
	}
	var protocols []*Protocol
	for _, g := range guesses {
		if g.client == best.client && g.protocol.Family == best.protocol.Family {
			protocols = append(protocols, g.protocol)
		}
	}
	return protocols, best.client
}

func (s *sniffer) rank(p *Protocol) int {
	return slices.IndexFunc(s.flow.r.Protocols, func(q Protocol) bool { return q.Name == p.Name })
}

func (s *sniffer) weigh(p *Protocol, client codec.Side, samples []sample, final bool) guess {
	r, port := s.flow.r, s.flow.ends[client.Other()].Port()
	g := guess{protocol: p, client: client, onPort: slices.Contains(p.Ports, port)}
	if name, ok := r.As[port]; ok {
		g.named = name == p.Name
	} else {
		g.named = r.file.suite == p.Name && (s.flow.oriented || g.onPort)
	}
	if !final { // only certainty counts yet, and earlier samples have not given it
		samples = slices.DeleteFunc(slices.Clone(samples), func(x sample) bool { return !x.latest })
	}
	for i, sample := range samples {
		from := sample.from ^ client
		confidence := p.Format.Recognise(from, sample.data)
		if confidence == codec.Foreign && sample.opening && from == codec.Client {
			g.refuted = true
		}
		if !p.Datagram && !sample.opening && confidence != codec.Certain {
			// In the middle of a stream, bytes count only if whole packets follow one another.
			if !final || findPacket(p.Format, from, sample.data, g.onPort && i < searchedSamples) < 0 {
				continue
			}
			confidence = max(confidence, codec.Plausible)
		}
		g.best = max(g.best, confidence)
		g.fits += boolRank(confidence != codec.Foreign)
	}
	return g
}
