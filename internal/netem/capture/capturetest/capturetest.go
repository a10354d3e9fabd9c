// Package capturetest writes capture files for tests, frame by frame, so that
// a test can lose, repeat, reorder or cut any of them.
package capturetest

import (
	"bytes"
	"encoding/binary"
	"io"
	"net/netip"
	"time"

	"github.com/mqdrill/mqdrill/codec"
)

// TCP's flags.
const (
	FIN = 0x01
	SYN = 0x02
	RST = 0x04
	ACK = 0x10
)

// The link type of frames that are bare IP packets.
const linkRaw = 101

// Epoch is the time of a file's first frame. Each later one is a millisecond on.
var Epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// Flow makes the IP packets of one conversation.
type Flow struct {
	Ends [2]netip.AddrPort // the client and the server
	Seq  [2]uint32         // each side's next sequence number
}

// NewFlow returns a flow between two addresses such as "10.0.0.1:1883".
func NewFlow(client, server string) *Flow {
	return &Flow{[2]netip.AddrPort{netip.MustParseAddrPort(client), netip.MustParseAddrPort(server)}, [2]uint32{1000, 5000}}
}

// Handshake returns the three segments that open a connection.
func (f *Flow) Handshake() [][]byte {
	return [][]byte{f.Segment(codec.Client, SYN, nil), f.Segment(codec.Server, SYN|ACK, nil), f.Segment(codec.Client, ACK, nil)}
}

// Send returns a side's next segment, which acknowledges all that the other has sent.
func (f *Flow) Send(from codec.Side, data []byte) []byte { return f.Segment(from, ACK, data) }

// Close returns the segments that close a connection.
func (f *Flow) Close() [][]byte {
	return [][]byte{f.Segment(codec.Client, FIN|ACK, nil), f.Segment(codec.Server, FIN|ACK, nil), f.Segment(codec.Client, ACK, nil)}
}

// Segment returns a side's next segment.
func (f *Flow) Segment(from codec.Side, flags byte, data []byte) []byte {
	b := binary.BigEndian.AppendUint32(f.ports(from), f.Seq[from])
	b = binary.BigEndian.AppendUint32(b, f.Seq[from.Other()])
	if f.Seq[from] += uint32(len(data)); flags&(SYN|FIN) != 0 {
		f.Seq[from]++
	}
	return f.IP(from, 6, append(append(b, 0x50, flags, 0xff, 0xff, 0, 0, 0, 0), data...))
}

// Datagram returns a UDP packet.
func (f *Flow) Datagram(from codec.Side, data []byte) []byte {
	b := binary.BigEndian.AppendUint16(f.ports(from), uint16(8+len(data)))
	return f.IP(from, 17, append(append(b, 0, 0), data...))
}

func (f *Flow) ports(from codec.Side) []byte {
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, f.Ends[from].Port()), f.Ends[from.Other()].Port())
}

// IP puts an IPv4 or IPv6 header before a payload. Checksums are left at 0, as they are where a network card fills them in.
func (f *Flow) IP(from codec.Side, protocol byte, payload []byte) []byte {
	src, dst, n := f.Ends[from].Addr(), f.Ends[from.Other()].Addr(), len(payload)
	header := []byte{0x60, 0, 0, 0, byte(n >> 8), byte(n), protocol, 64}
	if src.Is4() {
		header = []byte{0x45, 0, byte((n + 20) >> 8), byte(n + 20), 0, 0, 0, 0, 64, protocol, 0, 0}
	}
	return append(append(append(header, src.AsSlice()...), dst.AsSlice()...), payload...)
}

// Writer writes a pcap file as it goes.
type Writer struct {
	W io.Writer
	// Snap, if set, cuts frames to this length.
	Snap int
	// Clock, if set, gives each frame's time.
	Clock  func() time.Time
	frames int
}

// Add writes IP packets, and the file's header before the first.
func (w *Writer) Add(packets ...[]byte) error {
	var b []byte
	put := func(values ...uint32) {
		for _, v := range values {
			b = binary.LittleEndian.AppendUint32(b, v)
		}
	}
	if w.frames == 0 {
		put(0xa1b2c3d4, 4<<16|2, 0, 0, 1<<18, linkRaw)
	}
	for _, p := range packets {
		at, kept := Epoch.Add(time.Duration(w.frames)*time.Millisecond), len(p)
		if w.Clock != nil {
			at = w.Clock()
		}
		if w.frames++; w.Snap > 0 {
			kept = min(kept, w.Snap)
		}
		put(uint32(at.Unix()), uint32(at.Nanosecond()/1000), uint32(kept), uint32(len(p)))
		b = append(b, p[:kept]...)
	}
	_, err := w.W.Write(b)
	return err
}

// File returns a pcap file of IP packets.
func File(packets ...[]byte) []byte {
	var b bytes.Buffer
	_ = (&Writer{W: &b}).Add(packets...) // a Buffer does not fail
	return b.Bytes()
}
