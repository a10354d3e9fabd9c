package capture

import (
	"bytes"
	"encoding/binary"

	"github.com/mqdrill/mqdrill/codec"
)

// How the two versions of HAProxy's PROXY protocol start. A load balancer puts its header before the client's bytes.
var (
	proxyV1 = []byte("PROXY ")
	proxyV2 = []byte("\r\n\r\n\x00\r\nQUIT\n")
)

func isProxyHeader(data []byte) bool {
	return bytes.HasPrefix(data, proxyV1) || bytes.HasPrefix(data, proxyV2)
}

// proxyHeaderSize returns the length of the header that data starts with, or 0 if that is not known yet.
func proxyHeaderSize(data []byte) int {
	const longestV1, fixedV2 = 107, 16
	if bytes.HasPrefix(data, proxyV2) && len(data) >= fixedV2 {
		return fixedV2 + int(binary.BigEndian.Uint16(data[fixedV2-2:]))
	}
	if !bytes.HasPrefix(data, proxyV1) {
		return 0
	}
	if end := bytes.IndexByte(data[:min(len(data), longestV1)], '\n'); end >= 0 || len(data) < longestV1 {
		return end + 1
	}
	return longestV1
}

// proxyHeader takes the header off a stream.
type proxyHeader struct {
	next   stream
	client codec.Side
	held   []byte
	passed bool
}

func newProxyHeader(f *flow) *proxyHeader {
	h := &proxyHeader{client: f.client}
	f.proxied, f.midstream = true, [2]bool{}
	newSniffer(f, &h.next)
	return h
}

func (h *proxyHeader) take(p *piece) {
	switch {
	case h.passed || p.from != h.client:
	case p.kind != pieceData:
		h.passed, h.held = true, nil
	default:
		h.held = append(h.held, p.data...)
		size := proxyHeaderSize(h.held)
		if size == 0 || size > len(h.held) {
			return
		}
		p = p.with(h.held[size:])
		h.passed, h.held = true, nil
		if len(p.data) == 0 {
			return
		}
	}
	if h.next != nil {
		h.next.take(p)
	}
}
