package capture

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

// MaxFrame is the largest frame, or other block of a file, in bytes. Wireshark's own limit is 256 KiB for nearly every link.
const MaxFrame = 16 << 20

// frame is one record of a file. Its data is valid until the next is read.
type frame struct {
	number   int // as Wireshark counts
	time     time.Time
	linkType uint16
	iface    int
	data     []byte
}

// file reads the frames of either format.
type file struct {
	packets  gopacket.ZeroCopyPacketDataSource
	blocks   *blockGuard // of a pcapng
	linkType uint16      // of a pcap
	frames   int
	// suite is set if mqdrill wrote the file from a spec's trace, which lacks nothing.
	suite string
}

func openFile(in io.Reader, keys *KeyLog) (f *file, err error) {
	const bufferSize = 256 << 10
	buffered := bufio.NewReaderSize(in, bufferSize)
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrNotCapture, err)
		}
		buffered = bufio.NewReaderSize(unzipped, bufferSize)
	}
	head, err := buffered.Peek(24)
	switch {
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
		return nil, err
	case len(head) == 0:
		return nil, fmt.Errorf("%w: it is empty", ErrNotCapture)
	case len(head) < 24:
		return nil, ErrNotCapture
	}
	switch string(head[:4]) {
	case "\xd4\xc3\xb2\xa1", "\x4d\x3c\xb2\xa1", "\xa1\xb2\xc3\xd4", "\xa1\xb2\x3c\x4d":
		return openPcap(buffered)
	case "\n\r\r\n":
		return openPcapng(buffered, keys)
	case "PK\x03\x04", "\x28\xb5\x2f\xfd", "\xfd7zX", "\x04\x22\x4d\x18", "7z\xbc\xaf":
		return nil, fmt.Errorf("%w: it is compressed, and not with gzip; unpack it first", ErrNotCapture)
	}
	if bytes.HasPrefix(head, []byte("\xff\xfe")) {
		return nil, fmt.Errorf("%w: it is UTF-16 text, as PowerShell's > makes of any output; capture with -w FILE", ErrNotCapture)
	}
	return nil, ErrNotCapture
}

func openPcap(in io.Reader) (*file, error) {
	packets, err := pcapgo.NewReader(in)
	if err != nil {
		return nil, fmt.Errorf("the pcap header is damaged: %w", err)
	}
	// The header's snap length sizes gopacket's buffer, and some writers do not keep to it.
	packets.SetSnaplen(1 << 20)
	return &file{packets: packets, linkType: uint16(packets.LinkType())}, nil
}

func openPcapng(in *bufio.Reader, keys *KeyLog) (*file, error) {
	blocks := &blockGuard{in: in, keys: keys}
	packets, err := pcapgo.NewNgReader(blocks, pcapgo.NgReaderOptions{WantMixedLinkType: true})
	if err != nil {
		return nil, fmt.Errorf("the pcapng header is damaged: %w", err)
	}
	f := &file{packets: packets, blocks: blocks}
	if section := packets.SectionInfo(); section.Application == "mqdrill" {
		if suite, ok := strings.CutPrefix(section.Comment, "suite="); ok {
			f.suite = suite
		}
	}
	return f, nil
}

func (f *file) next(out *frame) (err error) {
	defer func() {
		if recover() != nil { // gopacket trusts the options of an interface
			err = errors.New("a block's options are malformed")
		}
	}()
	data, info, err := f.packets.ZeroCopyReadPacketData()
	// gopacket takes some cuts for a clean end.
	if errors.Is(err, io.EOF) && (f.blocks == nil && info.CaptureLength > 0 || f.blocks != nil && f.blocks.cut) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return err
	}
	f.frames++
	*out = frame{number: f.frames, time: info.Timestamp, linkType: f.linkType, iface: info.InterfaceIndex, data: data}
	if f.blocks != nil {
		out.number += f.blocks.records
		out.linkType = uint16(info.AncillaryData[0].(layers.LinkType))
	}
	return nil
}

// The block types of pcapng.
const (
	blockInterface      = 1
	blockOldPacket      = 2
	blockSimplePacket   = 3
	blockEnhancedPacket = 6
	blockJournal        = 9
	blockSecrets        = 10
	blockCustom         = 0x00000bad
	blockCustomLocal    = 0x40000bad
	blockSection        = 0x0a0d0d0a
)

// blockGuard stands between a pcapng file and gopacket, which would panic or
// allocate gigabytes on one damaged byte. It hands on one checked block at a
// time, and keeps the embedded key logs.
type blockGuard struct {
	in    *bufio.Reader
	keys  *KeyLog
	order binary.ByteOrder

	records int  // blocks that are no packets, and that Wireshark numbers as frames
	cut     bool // the file ends within a block

	block, unread []byte
}

func (g *blockGuard) Read(p []byte) (int, error) {
	for len(g.unread) == 0 {
		if err := g.readBlock(); err != nil {
			g.cut = errors.Is(err, io.ErrUnexpectedEOF)
			return 0, err
		}
	}
	n := copy(p, g.unread)
	g.unread = g.unread[n:]
	return n, nil
}

func (g *blockGuard) readBlock() error {
	head, err := g.in.Peek(12)
	if len(head) > 0 && errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return err
	}
	if binary.BigEndian.Uint32(head) == blockSection {
		g.order = binary.BigEndian
		if head[8] == 0x4d {
			g.order = binary.LittleEndian
		}
	}
	kind, size := g.order.Uint32(head), int(g.order.Uint32(head[4:]))
	if size < 12 || size%4 != 0 || size > MaxFrame {
		return fmt.Errorf("a block claims a length of %d bytes", size)
	}
	if cap(g.block) < size {
		g.block = make([]byte, size)
	}
	block := g.block[:size]
	if _, err := io.ReadFull(g.in, block); err != nil {
		return err
	}
	if int(g.order.Uint32(block[size-4:])) != size {
		return errors.New("a block's two lengths differ")
	}
	return g.admit(kind, block, block[8:size-4])
}

func (g *blockGuard) admit(kind uint32, block, body []byte) error {
	fits := false
	switch kind {
	case blockEnhancedPacket, blockOldPacket:
		fits = len(body) >= 20 && int64(g.order.Uint32(body[12:])) <= int64(len(body)-20)
	case blockSimplePacket:
		if fits = len(body) >= 4; fits {
			g.order.PutUint32(body, min(g.order.Uint32(body), uint32(len(body)-4)))
		}
	case blockSection:
		if fits = len(body) >= 16 && g.optionsFit(body[16:]); fits {
			g.order.PutUint16(body[6:], 0) // some writers say 1.2 for what is 1.0
		}
	case blockInterface:
		if fits = len(body) >= 8 && g.optionsFit(body[8:]); fits {
			g.order.PutUint32(body[4:], min(g.order.Uint32(body[4:]), 1<<20)) // the snap length sizes a buffer
		}
	case blockSecrets:
		const tlsKeyLog = 0x544c534b
		if len(body) >= 8 && g.order.Uint32(body) == tlsKeyLog {
			g.keys.add(body[8:][:min(int64(g.order.Uint32(body[4:])), int64(len(body)-8))])
		}
		return nil
	case blockJournal, blockCustom, blockCustomLocal:
		g.records++
		return nil
	default:
		return nil
	}
	if !fits {
		return errors.New("a block's content is longer than the block")
	}
	g.unread = block
	return nil
}

func (g *blockGuard) optionsFit(options []byte) bool {
	for len(options) >= 4 {
		size := 4 + (int(g.order.Uint16(options[2:]))+3)&^3
		if size > len(options) {
			return false
		}
		options = options[size:]
	}
	return true
}
