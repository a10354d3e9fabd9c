package capture

import (
	"bufio"
	"bytes"
	"compress/flate"
	"encoding/binary"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
)

// The opcodes of RFC 6455 section 5.2.
const (
	opContinuation = 0
	opText         = 1
	opBinary       = 2
	opClose        = 8
	opPong         = 10
)

const (
	maxHTTPHead   = 64 << 10
	deflateWindow = 32 << 10

	reasonHTTP = "HTTP that is not upgraded to a WebSocket"
)

// webSocket passes on the payload of data frames as one stream.
type webSocket struct {
	flow  *flow
	next  stream
	sides [2]webSocketSide
}

type webSocketSide struct {
	upgrading bool
	lost      bool   // where the next frame starts is unknown
	head      []byte // the HTTP head, or a frame's header, so far
	frame     frameHeader
	left      uint64 // of the frame's payload
	unmasked  []byte

	text, compressed bool   // the current message is
	message, history []byte // of permessage-deflate (RFC 7692)
}

type frameHeader struct {
	size               int // 0 if it is incomplete
	final, rsv1, valid bool
	opcode             byte
	masked             bool
	mask               [4]byte
	length             uint64
}

func parseFrameHeader(b []byte) (h frameHeader) {
	if len(b) < 2 {
		return h
	}
	h = frameHeader{final: b[0]&0x80 != 0, rsv1: b[0]&0x40 != 0, opcode: b[0] & 15, masked: b[1]&0x80 != 0, length: uint64(b[1] & 0x7f)}
	h.valid = b[0]&0x30 == 0 && (h.opcode <= opBinary || h.opcode >= opClose && h.opcode <= opPong)
	lengthEnd := 2 + 2*boolRank(h.length == 126) + 8*boolRank(h.length == 127)
	size := lengthEnd + 4*boolRank(h.masked)
	if len(b) < size {
		return h
	}
	switch h.size = size; h.length {
	case 126:
		h.length = uint64(binary.BigEndian.Uint16(b[2:]))
	case 127:
		h.length = binary.BigEndian.Uint64(b[2:])
	}
	copy(h.mask[:], b[lengthEnd:size])
	return h
}

// isWebSocketFrames reports whether data is whole messages and nothing else.
func isWebSocketFrames(data []byte, masked bool) bool {
	for len(data) > 0 {
		h := parseFrameHeader(data)
		if h.size == 0 || !h.valid || !h.final || h.opcode == opContinuation || h.masked != masked || h.length > uint64(len(data)-h.size) {
			return false
		}
		if data = data[h.size+int(h.length):]; len(data) == 0 {
			return true
		}
	}
	return false
}

func newWebSocket(f *flow, fromUpgrade bool) *webSocket {
	w := &webSocket{flow: f}
	f.webSocket = w
	f.info.Transport, f.midstream = netem.WebSocket, [2]bool{!fromUpgrade, !fromUpgrade}
	for i := range w.sides {
		w.sides[i] = webSocketSide{upgrading: fromUpgrade, lost: !fromUpgrade}
	}
	newSniffer(f, &w.next)
	return w
}

func (w *webSocket) pass(p *piece) {
	if w.next != nil {
		w.next.take(p)
	}
}

func (w *webSocket) take(p *piece) {
	side := &w.sides[p.from]
	switch p.kind {
	case pieceData:
		data := p.data
		if side.upgrading {
			data = w.upgrade(side, p)
		}
		w.frames(side, p, data)
	case pieceGap:
		if !side.lost && !side.compressed && !w.flow.info.WholeMessages && side.frame.opcode < opClose && p.size > 0 && uint64(p.size) <= side.left {
			side.left -= uint64(p.size)
			w.pass(p)
		} else {
			w.lose(side, p, p.why)
		}
	default:
		w.pass(p)
	}
}

func (w *webSocket) lose(side *webSocketSide, p *piece, why string) {
	*side = webSocketSide{lost: true}
	w.pass(p.gap(why))
}

// upgrade reads a side's HTTP head, and returns what follows it.
func (w *webSocket) upgrade(side *webSocketSide, p *piece) []byte {
	seen := max(len(side.head)-3, 0)
	side.head = append(side.head, p.data...)
	_, rest, whole := bytes.Cut(side.head[seen:], []byte("\r\n\r\n"))
	if !whole && len(side.head) <= maxHTTPHead {
		return nil
	}
	head, info, upgraded := bufio.NewReader(bytes.NewReader(side.head)), &w.flow.info, false
	side.upgrading, side.head = false, nil
	if p.from == w.flow.client {
		if request, err := http.ReadRequest(head); err == nil {
			upgraded = strings.EqualFold(request.Header.Get("Upgrade"), "websocket")
			offers := strings.Join(request.Header.Values("Sec-WebSocket-Protocol"), ",")
			info.Offered = strings.Fields(strings.ReplaceAll(offers, ",", " "))
		}
	} else if response, err := http.ReadResponse(head, nil); err == nil {
		upgraded = response.StatusCode == http.StatusSwitchingProtocols
		info.Subprotocol = response.Header.Get("Sec-WebSocket-Protocol")
	}
	if !upgraded {
		w.flow.abandon(reasonHTTP)
		w.next = nil
		return nil
	}
	info.WholeMessages = w.flow.messageSubprotocol() != ""
	return rest
}

// messageSubprotocol returns the flow's subprotocol if that is one whose packets are messages. Failing a choice, the client's offer counts.
func (f *flow) messageSubprotocol() string {
	for _, p := range f.r.Protocols {
		offered := f.info.Subprotocol == "" && slices.Contains(f.info.Offered, p.Subprotocol)
		if p.Subprotocol != "" && (p.Subprotocol == f.info.Subprotocol || offered) {
			return p.Subprotocol
		}
	}
	return ""
}

func (w *webSocket) frames(side *webSocketSide, p *piece, data []byte) {
	if side.lost && len(data) > 0 {
		if side.lost = !isWebSocketFrames(data, p.from == w.flow.client); side.lost {
			w.pass(p.gap("bytes from the middle of a WebSocket frame"))
		}
	}
	for len(data) > 0 && !side.lost {
		if side.left == 0 {
			const longestHeader = 14
			had := len(side.head)
			side.head = append(side.head, data[:min(len(data), longestHeader)]...)
			h := parseFrameHeader(side.head)
			if h.size == 0 {
				return
			}
			if !h.valid {
				w.lose(side, p, "bytes that are no WebSocket frame")
				return
			}
			side.frame, side.left, side.head, data = h, h.length, side.head[:0], data[h.size-had:]
			if h.opcode == opText || h.opcode == opBinary {
				side.text, side.compressed = h.opcode == opText, h.rsv1
			}
		}
		n := int(min(side.left, uint64(len(data))))
		w.payload(side, p, data[:n])
		data = data[n:]
	}
}

func (w *webSocket) payload(side *webSocketSide, p *piece, data []byte) {
	h := side.frame
	if h.masked {
		side.unmasked = append(side.unmasked[:0], data...)
		data = side.unmasked
		for i, offset := 0, int((h.length-side.left)%4); i < len(data); i++ {
			data[i] ^= h.mask[(offset+i)%4]
		}
	}
	side.left -= uint64(len(data))
	switch {
	case h.opcode == opClose:
		w.pass(&piece{stamp: p.stamp, kind: pieceClose, from: p.from})
		return
	case h.opcode > opClose:
		return
	case side.compressed || w.flow.info.WholeMessages:
		if side.message = append(side.message, data...); len(side.message) > codec.MaxPacket {
			w.lose(side, p, "a WebSocket message that is "+codec.ErrLimit.Error())
			return
		}
		if !h.final || side.left > 0 {
			return
		}
		if !side.compressed {
			data, side.message = side.message, nil
			break
		}
		var ok bool
		data, ok = side.inflate()
		w.flow.r.work += len(data) + deflateWindow
		if !ok {
			w.pass(p.gap("a compressed WebSocket message that rests on earlier ones"))
			return
		}
	}
	if len(data) > 0 {
		out := p.with(data)
		out.text = side.text
		w.pass(out)
	}
}

// inflate unpacks the message. Once the history has a gap, only a message that does not refer back can be unpacked.
func (side *webSocketSide) inflate() ([]byte, bool) {
	// RFC 7692 section 7.2.2 restores the first four bytes, and an empty final block ends the reader.
	packed := bytes.NewReader(append(side.message, "\x00\x00\xff\xff\x01\x00\x00\xff\xff"...))
	side.message = nil
	data, err := io.ReadAll(io.LimitReader(flate.NewReaderDict(packed, side.history), codec.MaxPacket+1))
	if err != nil || len(data) > codec.MaxPacket {
		side.history = nil
		return nil, false
	}
	side.history = append(side.history, data[max(len(data)-deflateWindow, 0):]...)
	side.history = side.history[max(len(side.history)-deflateWindow, 0):]
	return data, true
}
