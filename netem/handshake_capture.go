package netem

import (
	"bytes"
	"net"
	"regexp"

	"github.com/mqdrill/mqdrill/codec"
)

// The ports on which a capture shows handshakes. Wireshark knows them, and no plain flow is written on them.
const (
	tlsPort     = 443
	dtlsPort    = 5684
	upgradePort = 8080
)

// show captures a datagram of DTLS.
func (h *Handshake) show(local, remote net.Addr, from codec.Side, datagram []byte) {
	if h.captures() {
		h.capture(local, remote, dtlsPort, from, withoutCiphertext(datagram))
	}
}

func withoutCiphertext(datagram []byte) []byte {
	shown := bytes.Clone(datagram)
	maskEncrypted(dtlsRecords(shown))
	return shown
}

func (h *Handshake) captures() bool { return h.impaired && h.Capture != nil }

func (h *Handshake) capture(local, remote net.Addr, port uint16, from codec.Side, shown []byte) {
	if h.flow == nil || h.flow.PlainPort != port {
		h.endCapture()
		h.flow = &Flow{Info: &Info{Client: addrOf(local), Server: addrOf(remote), Transport: TCP}, PlainPort: port}
		if h.path.side == codec.Server {
			h.flow.Client, h.flow.Server = h.flow.Server, h.flow.Client
		}
		if h.path.datagram() {
			h.flow.Transport = UDP
		}
	}
	h.Capture(&Event{Flow: h.flow, Kind: Packet, At: h.path.loop.Now(), From: from, Data: shown})
}

func (h *Handshake) endCapture() {
	if h.flow != nil {
		h.Capture(&Event{Flow: h.flow, Kind: Ended, At: h.path.loop.Now()})
	}
}

// CaptureDTLS is [Handshake.Capture] for a plain connection that relays the datagrams of DTLS. It takes the place of [Conn.Record].
func (c *Conn) CaptureDTLS(capture func(*Event)) {
	c.Record(0, "", func(e *Event) {
		if e.Kind == Packet {
			flow := &Flow{Info: new(c.info), PlainPort: dtlsPort}
			capture(&Event{Flow: flow, Kind: Packet, At: e.At, From: e.From, Data: withoutCiphertext(e.Data)})
		}
	})
}

// harmless matches the parts of an upgrade that can hold no secret: the frame of its first line, some whole headers, and the names of the others.
var harmless = regexp.MustCompile(`(?im)^GET /| HTTP/1\.[01]\r$|^HTTP/1\.[01] \d{3} [a-z ]*\r$|` +
	`^(upgrade|connection|sec-websocket-(key|accept|version|extensions)):.*|^[a-z-]+: ?|\r?\n`)

// upgradeSender reads what one side sends in the upgrade to a WebSocket.
type upgradeSender struct {
	midLine bool
	last    []byte // the latest bytes, in which a blank line may begin
	ended   bool
}

// describe returns a copy of the head that may be captured. A path, a header or a subprotocol may hold a token, and a frame a login.
func (s *upgradeSender) describe(data []byte) (names string, shown []byte) {
	const blankLine = "\r\n\r\n"
	if s.ended {
		return "data", nil
	}
	seen := append(s.last, data...)
	if at := bytes.Index(seen, []byte(blankLine)); at >= 0 {
		data, s.ended = data[:at+len(blankLine)-len(s.last)], true
	}
	s.last = bytes.Clone(seen[max(len(seen)-len(blankLine), 0):])
	shown = bytes.Repeat([]byte("*"), len(data))
	for _, at := range harmless.FindAllIndex(data, -1) {
		if at[0] > 0 || !s.midLine {
			copy(shown[at[0]:], data[at[0]:at[1]])
		}
	}
	s.midLine = !bytes.HasSuffix(data, []byte("\n"))
	return upgradeMessage, shown
}
