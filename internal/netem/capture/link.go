package capture

import (
	"encoding/binary"
	"net/netip"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

// The link types that are read, as tcpdump.org numbers them.
const (
	linkNull       = 0
	linkEthernet   = 1
	linkRawBSD     = 12
	linkRawOpenBSD = 14
	linkRaw        = 101
	linkLoop       = 108
	linkCooked     = 113
	linkIPv4       = 228
	linkIPv6       = 229
	linkCooked2    = 276
)

// decoders are reused for every frame, so that decoding allocates nothing.
type decoders struct {
	ip4 layers.IPv4
	tcp layers.TCP
	udp layers.UDP
}

// datagram is the payload of an IP packet.
type datagram struct {
	src, dst netip.Addr
	protocol layers.IPProtocol
	data     []byte
	missing  int // bytes that the snap length cut off
	sighting sighting
}

// sighting tells a packet that was captured at two places from one that was sent twice.
type sighting struct {
	iface int
	link  [20]byte // the start of the link header
	ttl   uint8
	depth uint8  // how many headers have been passed
	id    uint16 // IPv4's, which many senders leave at 0
}

func (r *reader) link(f *frame) {
	var size, typeAt int // the header's length, and where its EtherType is
	switch f.linkType {
	case linkEthernet:
		size, typeAt = 14, 12
	case linkCooked:
		size, typeAt = 16, 14
	case linkCooked2:
		size, typeAt = 20, 0
	case linkNull, linkLoop:
		size, typeAt = 4, -1
	case linkRaw, linkRawBSD, linkRawOpenBSD, linkIPv4, linkIPv6:
		size, typeAt = 0, -1
	default:
		r.leave(unread{linkType, f.linkType})
		return
	}
	if len(f.data) <= size {
		r.leave(unread{layer: damaged})
		return
	}
	d := datagram{sighting: sighting{iface: f.iface}}
	copy(d.sighting.link[:], f.data[:size])
	if typeAt < 0 {
		r.network(&d, etherAnyIP, f.data[size:])
	} else {
		r.network(&d, etherTypeAt(f.data, typeAt), f.data[size:])
	}
}

func (r *reader) ip(d *datagram, packet []byte) {
	switch packet[0] >> 4 {
	case 4:
		r.ipv4(d, packet)
	case 6:
		r.ipv6(d, packet)
	default:
		r.leave(unread{layer: damaged})
	}
}

func (r *reader) ipv4(d *datagram, packet []byte) {
	ip := &r.layers.ip4
	if ip.DecodeFromBytes(packet, gopacket.NilDecodeFeedback) != nil {
		r.leave(unread{layer: damaged})
		return
	}
	d.src, d.dst = netip.AddrFrom4([4]byte(ip.SrcIP)), netip.AddrFrom4([4]byte(ip.DstIP))
	d.protocol, d.data, d.missing = ip.Protocol, ip.Payload, max(int(ip.Length)-len(packet), 0)
	if binary.BigEndian.Uint16(packet[2:]) == 0 { // left to the network card, and perhaps past 64 KiB
		d.data = packet[len(ip.Contents):]
	}
	d.sighting.ttl, d.sighting.id = ip.TTL, ip.Id
	more := ip.Flags&layers.IPv4MoreFragments != 0
	if (more || ip.FragOffset > 0) && !r.fragments.add(d, uint32(ip.Id), int(ip.FragOffset)*8, more, r.now.at) {
		return
	}
	r.transport(d)
}

// ipv6 walks the headers itself: gopacket counts a hop-by-hop header twice, and
// its fragment header cannot be decoded in place.
func (r *reader) ipv6(d *datagram, packet []byte) {
	const headerSize = 40
	if len(packet) < headerSize {
		r.leave(unread{layer: damaged})
		return
	}
	d.src, d.dst = netip.AddrFrom16([16]byte(packet[8:])), netip.AddrFrom16([16]byte(packet[24:]))
	d.protocol, d.sighting.ttl, d.data = layers.IPProtocol(packet[6]), packet[7], packet[headerSize:]
	d.missing, d.sighting.id = 0, 0 // they may be a tunnel's
	if size := int(binary.BigEndian.Uint16(packet[4:])); size > len(d.data) {
		d.missing = size - len(d.data)
	} else if size > 0 {
		d.data = d.data[:size]
	}
	for len(d.data) >= 8 {
		header := d.data
		switch d.protocol {
		case layers.IPProtocolIPv6HopByHop, layers.IPProtocolIPv6Routing, layers.IPProtocolIPv6Destination:
			d.protocol, d.data = layers.IPProtocol(header[0]), header[min(8+8*int(header[1]), len(header)):]
		case layers.IPProtocolIPv6Fragment:
			d.protocol, d.data = layers.IPProtocol(header[0]), header[8:]
			place := binary.BigEndian.Uint16(header[2:])
			if !r.fragments.add(d, binary.BigEndian.Uint32(header[4:]), int(place&^7), place&1 != 0, r.now.at) {
				return
			}
		default:
			r.transport(d)
			return
		}
	}
	r.leave(unread{ipProtocol, uint16(d.protocol)})
}

func (r *reader) transport(d *datagram) {
	switch d.protocol {
	case layers.IPProtocolTCP:
		r.tcp(d)
	case layers.IPProtocolUDP:
		r.udp(d)
	case layers.IPProtocolIPv4, layers.IPProtocolIPv6:
		r.network(d, etherAnyIP, d.data)
	case layers.IPProtocolMPLSInIP:
		r.network(d, layers.EthernetTypeMPLSUnicast, d.data)
	case layers.IPProtocolGRE:
		r.gre(d)
	default:
		r.leave(unread{ipProtocol, uint16(d.protocol)})
	}
}
