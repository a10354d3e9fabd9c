package capture

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"strings"

	"github.com/gopacket/gopacket/layers"
)

// The headers of tunnels are measured here. gopacket's decoders for them panic on a frame
// that is cut short or refuse it, and that for GTP prints to standard output.

const (
	// maxDepth bounds the headers of one frame.
	maxDepth = 16
	// smallestHeader is the size of a VLAN tag, an MPLS label and GRE's fixed part.
	smallestHeader = 4
)

// The EtherTypes that gopacket has no name for.
const (
	etherOldQinQ = 0x9100
	etherERSPAN3 = 0x22eb
	etherAnyIP   = 0xffff // reserved, and here for a header that does not say which version follows
)

// skip returns what follows a header of n bytes, or nothing if the frame ends within it.
func skip(data []byte, n int) []byte { return data[min(n, len(data)):] }

// ethernet reads a frame that a tunnel carries.
func (r *reader) ethernet(d *datagram, frame []byte) {
	const typeAt, size = 12, 14
	if len(frame) < size {
		r.leave(unread{layer: damaged})
		return
	}
	copy(d.sighting.link[:], frame[:size])
	r.network(d, etherTypeAt(frame, typeAt), frame[size:])
}

func etherTypeAt(data []byte, at int) layers.EthernetType {
	return layers.EthernetType(binary.BigEndian.Uint16(data[at:]))
}

// network reads what a link or a tunnel carries, down to the IP packet.
func (r *reader) network(d *datagram, kind layers.EthernetType, data []byte) {
	d.sighting.depth++
	if len(data) < smallestHeader || d.sighting.depth > maxDepth {
		r.leave(unread{layer: damaged})
		return
	}
	switch kind {
	case layers.EthernetTypeIPv4, layers.EthernetTypeIPv6, etherAnyIP:
		r.ip(d, data)
	case layers.EthernetTypeDot1Q, layers.EthernetTypeQinQ, etherOldQinQ:
		r.network(d, etherTypeAt(data, 2), data[4:])
	case layers.EthernetTypeTransparentEthernetBridging:
		r.ethernet(d, data)
	case layers.EthernetTypeMPLSUnicast, layers.EthernetTypeMPLSMulticast:
		r.mpls(d, data)
	case layers.EthernetTypePPPoESession:
		r.network(d, layers.EthernetTypePPP, skip(data, 6))
	case layers.EthernetTypePPP:
		r.ppp(d, data)
	case layers.EthernetTypeERSPAN:
		r.ethernet(d, skip(data, 8))
	case etherERSPAN3:
		const size, subheader = 12, 8
		if len(data) >= size && data[size-1]&1 != 0 {
			data = skip(data, subheader)
		}
		r.ethernet(d, skip(data, size))
	default:
		const longestLLC = 1500 // up to here the field is IEEE 802.3's length
		if kind <= longestLLC {
			kind = layers.EthernetTypeLLC
		}
		r.leave(unread{etherType, uint16(kind)})
	}
}

// mpls passes a label (RFC 3032). Nothing says what follows the last: IP, or a pseudowire's control word (RFC 4385) and Ethernet.
func (r *reader) mpls(d *datagram, data []byte) {
	last, rest := data[2]&1 != 0, data[4:]
	switch {
	case !last:
		r.network(d, layers.EthernetTypeMPLSUnicast, rest)
	case len(rest) > 0 && rest[0]>>4 == 0:
		r.ethernet(d, skip(rest, 4))
	default:
		r.network(d, etherAnyIP, rest)
	}
}

// ppp reads RFC 1661's frame, whose address and control may be left out, and whose protocol may take one byte.
func (r *reader) ppp(d *datagram, data []byte) {
	if data[0] == 0xff && data[1] == 0x03 {
		data = data[2:]
	}
	protocol, rest := layers.PPPType(binary.BigEndian.Uint16(data)), data[2:]
	if data[0]&1 != 0 {
		protocol, rest = layers.PPPType(data[0]), data[1:]
	}
	if protocol == layers.PPPTypeIPv4 || protocol == layers.PPPTypeIPv6 {
		r.network(d, etherAnyIP, rest)
	} else {
		r.leave(unread{etherType, uint16(layers.EthernetTypePPP)})
	}
}

// gre reads the header of RFC 2784 and RFC 2890, and PPTP's.
func (r *reader) gre(d *datagram) {
	const checksum, key, sequence, routing, acknowledgement = 0x8000, 0x2000, 0x1000, 0x4000, 0x0080
	if len(d.data) < smallestHeader || binary.BigEndian.Uint16(d.data)&routing != 0 {
		r.leave(unread{ipProtocol, uint16(d.protocol)})
		return
	}
	flags, kind := binary.BigEndian.Uint16(d.data), etherTypeAt(d.data, 2)
	if kind == layers.EthernetTypeERSPAN && flags&sequence == 0 { // its first type has no header of its own
		kind = layers.EthernetTypeTransparentEthernetBridging
	}
	r.network(d, kind, skip(d.data, 4+4*bits.OnesCount16(flags&(checksum|key|sequence|acknowledgement))))
}

// udpTunnel reads a datagram to a tunnel's port, and reports whether it was one. A client may have that port by chance.
func (r *reader) udpTunnel(d *datagram, port uint16, data []byte) bool {
	const (
		portGTP, portVXLAN, portGeneve, portLinuxVXLAN = 2152, 4789, 6081, 8472
		size                                           = 8
		bridged                                        = layers.EthernetTypeTransparentEthernetBridging
	)
	switch {
	case len(data) <= size:
		return false
	case (port == portVXLAN || port == portLinuxVXLAN) && data[0]&0x7f == 0x08 && data[7] == 0:
		r.network(d, bridged, data[size:])
	case port == portGeneve && data[0]>>6 == 0 && etherTypeAt(data, 2) == bridged:
		r.network(d, bridged, skip(data, size+4*int(data[0])))
	case port == portGTP && data[0]>>4 == 3 && data[1] == 0xff:
		r.network(d, etherAnyIP, gtpPayload(data))
	default:
		return false
	}
	return true
}

// gtpPayload returns the packet in a G-PDU (3GPP TS 29.281 section 5).
func gtpPayload(data []byte) []byte {
	const hasExtension, hasOptions = 0x04, 0x07
	if data[0]&hasOptions == 0 {
		return data[8:]
	}
	end := 12 // the last byte of the header, and of each extension, gives the next one's type
	for data[0]&hasExtension != 0 && end < len(data) && data[end-1] != 0 {
		if data[end] == 0 {
			return nil
		}
		end += 4 * int(data[end])
	}
	return skip(data, end)
}

// unread is a kind of frame that leads to neither TCP nor UDP.
type unread struct {
	layer  layer
	number uint16
}

type layer uint8

const (
	linkType layer = iota
	etherType
	ipProtocol
	damaged
)

func (r *reader) leave(u unread) {
	if r.unread == nil {
		r.unread = map[unread]int{}
	}
	r.unread[u]++
}

func (u unread) String() string {
	switch u.layer {
	case linkType:
		return fmt.Sprint("link type ", u.number)
	case etherType:
		return named(layers.EthernetTypeMetadata[u.number].Name, fmt.Sprintf("EtherType %#04x", u.number))
	case ipProtocol:
		return named(layers.IPProtocolMetadata[u.number].Name, fmt.Sprint("IP protocol ", u.number))
	default:
		return "a header that is cut short or damaged"
	}
}

func named(name, number string) string {
	if name == "" || strings.HasPrefix(name, "Unknown") {
		return number
	}
	return name
}
