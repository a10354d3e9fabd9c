package capture

import (
	"hash/crc32"
	"net/netip"
	"time"

	"github.com/gopacket/gopacket"

	"github.com/mqdrill/mqdrill/netem"
)

const whySnapped = "cut off by the capture's snap length"

func (r *reader) udp(d *datagram) {
	udp := &r.layers.udp
	if udp.DecodeFromBytes(d.data, gopacket.NilDecodeFeedback) != nil {
		r.leave(unread{layer: damaged})
		return
	}
	if r.udpTunnel(d, uint16(udp.DstPort), udp.Payload) {
		return
	}
	src, dst := netip.AddrPortFrom(d.src, uint16(udp.SrcPort)), netip.AddrPortFrom(d.dst, uint16(udp.DstPort))
	f, from := r.find(src, dst, netem.UDP)
	if f == nil {
		f = r.newFlow(src, dst, netem.UDP)
		f.recent = new([2]recentDatagrams)
	}
	switch {
	case f.next == nil:
	case f.recent[from].repeats(udp.Payload, d.sighting, r.now.at):
		f.repeats++
	case int(udp.Length) > len(d.data):
		f.pass(piece{stamp: r.now, kind: pieceGap, from: from, why: whySnapped})
	case isProxyHeader(udp.Payload):
		if data := skip(udp.Payload, proxyHeaderSize(udp.Payload)); len(data) > 0 {
			f.pass(piece{stamp: r.now, from: from, data: data})
		}
	default:
		f.pass(piece{stamp: r.now, from: from, data: udp.Payload})
	}
}

// recentDatagrams finds the second sighting of one datagram, as `tcpdump -i any`
// makes on a bridge or a router. It would look like a retransmission that came far too soon.
type recentDatagrams struct {
	seen [4]struct {
		sum uint32
		at  time.Duration
		sighting
	}
	count int
}

func (r *recentDatagrams) repeats(data []byte, where sighting, now time.Duration) bool {
	const within = 50 * time.Millisecond
	sum := crc32.ChecksumIEEE(data)
	for _, s := range r.seen[:min(r.count, len(r.seen))] {
		if s.sum == sum && (now-s.at).Abs() < within && s.id == where.id && (s.id != 0 || s.sighting != where) {
			return true
		}
	}
	s := &r.seen[r.count%len(r.seen)]
	s.sum, s.at, s.sighting = sum, now, where
	r.count++
	return false
}
