package pcap

import (
	"encoding/binary"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
)

// webPort is where Wireshark looks for a WebSocket's upgrade.
const webPort = 80

func (c *Writer) framed(f *netem.Flow) bool {
	return c.KeepWebSockets && f.Transport == netem.WebSocket || f.WholeMessages
}

// upgradeOf returns a request and a response that name the flow's subprotocols. The key is the example in RFC 6455.
func upgradeOf(f *netem.Flow) [2][]byte {
	head := func(start, subprotocols string) []byte {
		if subprotocols != "" {
			start += "Sec-WebSocket-Protocol: " + subprotocols + "\r\n"
		}
		return []byte(start + "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n")
	}
	return [2][]byte{
		head("GET / HTTP/1.1\r\nHost: target\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n", strings.Join(f.Offered, ", ")),
		head("HTTP/1.1 101 Switching Protocols\r\nSec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n", f.Subprotocol),
	}
}

// webSocketFrame wraps at most [maxSegment] bytes of an event. A client's mask is 0, which leaves them readable.
// Where messages are packets, the pieces of one are its fragments.
func webSocketFrame(e *netem.Event, data []byte, first, last bool) []byte {
	const final, text, binaryData, masked, longer = 0x80, 1, 2, 0x80, 126
	frame := []byte{final | binaryData, byte(min(len(data), longer))}
	if e.Text {
		frame[0] = final | text
	}
	if e.Flow.WholeMessages && !first {
		frame[0] = final
	}
	if e.Flow.WholeMessages && !last {
		frame[0] &^= final
	}
	if len(data) >= longer {
		frame = binary.BigEndian.AppendUint16(frame, uint16(len(data)))
	}
	if e.From == codec.Client {
		frame[1] |= masked
		frame = append(frame, 0, 0, 0, 0)
	}
	return append(frame, data...)
}
