// Package pcap writes the events of a trace as a capture that Wireshark reads.
package pcap

import (
	"cmp"
	"io"
	"net/netip"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
)

// maxSegment keeps a segment within an IP packet.
const maxSegment = 65000

// Writer writes events as a pcapng file. Every flow becomes plain TCP or
// UDP on the protocol's registered port, so that Wireshark dissects it unasked.
type Writer struct {
	// KeepWebSockets writes them with their upgrade and frames, for rules that are about those.
	// Wireshark 4.0 does not dissect MQTT within one.
	KeepWebSockets bool

	out    *pcapgo.NgWriter
	epoch  time.Time
	port   uint16
	next   map[*netem.Flow]*[2]uint32 // each side's sequence number
	buf    gopacket.SerializeBuffer
	frames int
	err    error
}

// NewWriter starts a capture whose times count from epoch. Its comment
// names the suite, which a malformed first packet would not show.
func NewWriter(w io.Writer, epoch time.Time, suite string, port uint16) *Writer {
	c := &Writer{epoch: epoch, port: port, next: map[*netem.Flow]*[2]uint32{}, buf: gopacket.NewSerializeBuffer()}
	c.out, c.err = pcapgo.NewNgWriterInterface(w,
		pcapgo.NgInterface{Name: "mqdrill", LinkType: layers.LinkTypeRaw, TimestampResolution: 9},
		pcapgo.NgWriterOptions{SectionInfo: pcapgo.NgSectionInfo{Application: "mqdrill", Comment: "suite=" + suite}})
	return c
}

// Add writes an event, which must have had its secrets overwritten.
func (c *Writer) Add(e *netem.Event) {
	switch {
	case e.Flow == nil || !e.Flow.Client.IsValid():
	case e.Kind == netem.Ended:
		delete(c.next, e.Flow)
	case e.Flow.Transport == netem.UDP:
		if e.Kind == netem.Packet {
			c.datagram(e)
		}
	case e.Kind == netem.Gap && e.Note != codec.Unframed: // a hole in the sequence numbers tells a reader that packets are missing
		const hole = 1000
		c.segment(e, e.From, layers.TCP{ACK: true}, nil)
		c.next[e.Flow][e.From] += hole
	case e.Kind == netem.Packet || e.Kind == netem.Fragment:
		data := e.Data
		for i := 0; len(data) > 0; i++ {
			n := min(len(data), maxSegment)
			if i < len(e.Pieces) {
				n = min(n, e.Pieces[i])
			}
			piece := data[:n]
			if c.framed(e.Flow) {
				piece = webSocketFrame(e, piece, i == 0, n == len(data))
			}
			c.segment(e, e.From, layers.TCP{PSH: true, ACK: true}, piece)
			data = data[n:]
		}
	case e.Kind == netem.Closed:
		c.segment(e, e.From, layers.TCP{FIN: !e.Reset, RST: e.Reset, ACK: true}, nil)
	}
}

// Frames is the number of the last frame written.
func (c *Writer) Frames() int { return c.frames }

// Close flushes the capture and returns the first error met in writing it.
func (c *Writer) Close() error {
	if c.err != nil {
		return c.err
	}
	return c.out.Flush()
}

func (c *Writer) ends(f *netem.Flow, from codec.Side) (src, dst netip.AddrPort) {
	port := cmp.Or(f.PlainPort, c.port)
	if c.framed(f) {
		port = webPort
	}
	ends := [2]netip.AddrPort{f.Client, netip.AddrPortFrom(f.Server.Addr(), port)}
	if f.Client.Addr().Is4() != f.Server.Addr().Is4() { // a listener on [::] with an IPv4 client
		ends[codec.Server] = netip.AddrPortFrom(netip.IPv4Unspecified(), port)
	}
	return ends[from], ends[from.Other()]
}

func (c *Writer) datagram(e *netem.Event) {
	src, dst := c.ends(e.Flow, e.From)
	if e.ToGroup {
		dst = netip.AddrPortFrom(e.Flow.Group.Addr(), cmp.Or(e.Flow.PlainPort, c.port))
	}
	udp := &layers.UDP{SrcPort: layers.UDPPort(src.Port()), DstPort: layers.UDPPort(dst.Port())}
	c.write(e.At, src.Addr(), dst.Addr(), layers.IPProtocolUDP, udp, e.Data)
}

func (c *Writer) segment(e *netem.Event, from codec.Side, tcp layers.TCP, payload []byte) {
	next := c.next[e.Flow]
	if next == nil {
		// Distinct first numbers keep two flows on a reused port apart.
		next = &[2]uint32{uint32(e.Flow.ID) << 20, uint32(e.Flow.ID) << 20}
		c.next[e.Flow] = next
		c.segment(e, codec.Client, layers.TCP{SYN: true}, nil)
		c.segment(e, codec.Server, layers.TCP{SYN: true, ACK: true}, nil)
		c.segment(e, codec.Client, layers.TCP{ACK: true}, nil)
		if c.framed(e.Flow) {
			for side, head := range upgradeOf(e.Flow) {
				c.segment(e, codec.Side(side), layers.TCP{PSH: true, ACK: true}, head)
			}
		}
	}
	src, dst := c.ends(e.Flow, from)
	tcp.SrcPort, tcp.DstPort, tcp.Seq, tcp.Window = layers.TCPPort(src.Port()), layers.TCPPort(dst.Port()), next[from], 65535
	if tcp.ACK {
		tcp.Ack = next[from.Other()]
	}
	if next[from] += uint32(len(payload)); tcp.SYN || tcp.FIN {
		next[from]++
	}
	c.write(e.At, src.Addr(), dst.Addr(), layers.IPProtocolTCP, &tcp, payload)
}

type transportLayer interface {
	gopacket.SerializableLayer
	SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
}

type networkLayer interface {
	gopacket.SerializableLayer
	gopacket.NetworkLayer
}

func (c *Writer) write(at time.Duration, src, dst netip.Addr, protocol layers.IPProtocol, transport transportLayer, payload []byte) {
	var ip networkLayer = &layers.IPv4{Version: 4, TTL: 64, Protocol: protocol, SrcIP: src.AsSlice(), DstIP: dst.AsSlice()}
	if src.Is6() {
		ip = &layers.IPv6{Version: 6, HopLimit: 64, NextHeader: protocol, SrcIP: src.AsSlice(), DstIP: dst.AsSlice()}
	}
	if c.err == nil {
		c.err = transport.SetNetworkLayerForChecksum(ip)
	}
	if c.err == nil {
		c.err = gopacket.SerializeLayers(c.buf, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true},
			ip, transport, gopacket.Payload(payload))
	}
	if c.err == nil {
		frame := c.buf.Bytes()
		c.frames++
		c.err = c.out.WritePacket(gopacket.CaptureInfo{Timestamp: c.epoch.Add(at), CaptureLength: len(frame), Length: len(frame)}, frame)
	}
}
