package capture

import (
	"encoding/binary"
	"net/netip"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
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
		if r.Unread == nil {
			r.Unread = map[uint16]int{}
		}
		r.Unread[f.linkType]++
		return
	}
	if len(f.data) <= size {
		return
	}
	packet := f.data[size:]
	if typeAt >= 0 {
		packet = untag(layers.EthernetType(binary.BigEndian.Uint16(f.data[typeAt:])), packet)
	}
	d := datagram{sighting: sighting{iface: f.iface}}
	copy(d.sighting.link[:], f.data[:size])
	switch {
	case len(packet) == 0:
	case packet[0]>>4 == 4:
		r.ipv4(&d, packet)
	case packet[0]>>4 == 6:
		r.ipv6(&d, packet)
	}
}

// untag returns the IP packet beneath any VLAN tags, or nil.
func untag(kind layers.EthernetType, data []byte) []byte {
	const oldQinQ = 0x9100
	for len(data) >= 4 {
		switch kind {
		case layers.EthernetTypeIPv4, layers.EthernetTypeIPv6:
			return data
		case layers.EthernetTypeDot1Q, layers.EthernetTypeQinQ, oldQinQ:
			kind, data = layers.EthernetType(binary.BigEndian.Uint16(data[2:])), data[4:]
		default:
			return nil
		}
	}
	return nil
}

func (r *reader) ipv4(d *datagram, packet []byte) {
	ip := &r.layers.ip4
	if ip.DecodeFromBytes(packet, gopacket.NilDecodeFeedback) != nil {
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
		return
	}
	d.src, d.dst = netip.AddrFrom16([16]byte(packet[8:])), netip.AddrFrom16([16]byte(packet[24:]))
	d.protocol, d.sighting.ttl, d.data = layers.IPProtocol(packet[6]), packet[7], packet[headerSize:]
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
}

func (r *reader) transport(d *datagram) {
	switch d.protocol {
	case layers.IPProtocolTCP:
		r.tcp(d)
	case layers.IPProtocolUDP:
		r.udp(d)
	default:
	}
}
