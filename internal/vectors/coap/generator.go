package coap

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	"github.com/mqdrill/mqdrill/vectors"
)

// Generator makes CoAP conversations. It reads /.well-known/core and the fixture
// readable_path, and writes only if the fixture creatable_path gives it a place.
type Generator struct{}

// generator is a Generator for one of the formats.
type generator struct{ Format coap.Format }

func generatorFor(env vectors.Env) generator {
	return generator{coap.Format{Stream: !env.Datagram, WebSocket: env.WholeMessages}}
}

// Conversation returns a few requests, with a CSM first on a stream.
func (Generator) Conversation(r *rand.Rand, env vectors.Env) []vectors.Step {
	g := generatorFor(env)
	var steps []vectors.Step
	id := uint16(r.Uint32())
	send := func(m coap.Message) {
		id++
		m.ID = id
		if m.Token == nil && m.Code != coap.Empty && m.Code != coap.CSM {
			m.Token = append(chance.Bytes(r, chance.Pick(r, 0, 3, 7)), byte(id))
		}
		steps = append(steps, vectors.Step{Data: g.Format.Encode(m), Await: !g.Format.Stream && m.Type == coap.CON})
	}
	if g.Format.Stream {
		csm := coap.Options{coap.MaxMessageSize.Uint(chance.Pick[uint32](r, 1152, 8192, 1<<32-1)), coap.BlockWiseTransfer.Bytes(nil)}
		send(coap.Message{Code: coap.CSM, Options: csm[:r.IntN(3)]})
	}
	readable := chance.Pick(r, coap.WellKnownCore, cmp.Or(env.Fixtures["readable_path"], coap.WellKnownCore), "/"+env.Prefix)
	for range 1 + r.IntN(2) {
		parent := env.Fixtures["creatable_path"]
		switch kind := r.IntN(6); {
		case kind == 0:
			send(coap.Message{Code: chance.Pick(r, coap.Empty, g.ping())})
		case kind == 1:
			token := chance.Bytes(r, 8)
			for _, action := range []uint32{coap.Register, coap.Deregister} {
				m := coap.Request(coap.GET, readable, coap.Observe.Uint(action))
				m.Token = token
				send(m)
			}
		case kind == 2 && parent != "":
			write(r, strings.TrimSuffix(parent, "/")+"/"+env.Prefix, send)
		default:
			m := coap.Request(coap.GET, readable).With(readOptions(r)...)
			m.Type = coap.Type(r.IntN(4) / 3)
			send(m)
		}
	}
	return steps
}

func (g generator) ping() coap.Code {
	if g.Format.Stream {
		return coap.Ping
	}
	return coap.Empty
}

// write stores a body, whole or in blocks, reads it, and deletes it.
func write(r *rand.Rand, path string, send func(coap.Message)) {
	m := coap.Request(coap.PUT, path, coap.ContentFormat.Uint(chance.Pick[uint32](r, 0, 42, 65535)))
	szx := chance.Pick[uint8](r, 0, 2, coap.MaxSZX)
	body := chance.Bytes(r, chance.Pick(r, 0, 1, 16<<szx, 16<<szx+1, 32<<szx+5))
	if len(body) <= 1024 && r.IntN(2) == 0 {
		m.Payload = body
		send(m.With(chance.Pick(r, nil, coap.IfNoneMatch.Each(""), coap.IfMatch.Each("", "12345678"))...))
	} else {
		for b := (coap.Block{SZX: szx, More: true}); b.More; b.Num++ {
			b, m.Payload = b.Cut(body)
			send(m.With(coap.Block1.Block(b), coap.Size1.Uint(uint32(len(body)))))
		}
	}
	send(coap.Request(coap.GET, path).With(readOptions(r)...))
	send(coap.Request(coap.DELETE, path))
}

// readOptions returns legal options for a GET, at the edges of their ranges.
func readOptions(r *rand.Rand) coap.Options {
	var options coap.Options
	for range r.IntN(3) {
		options = options.Set(chance.Pick(r,
			coap.ETag.Bytes(chance.Bytes(r, chance.Pick(r, 1, 8))),
			coap.Accept.Uint(chance.Pick[uint32](r, 0, 40, 65535)),
			coap.Accept.Bytes([]byte{0, 40}),
			coap.URIHost.Text(strings.Repeat("h", chance.Pick(r, 1, 12, 13, 255))),
			coap.URIQuery.Text(chance.Pick(r, "", "rt=*", "href=/*", "=", "é", strings.Repeat("q", 255))),
			coap.Block2.Block(coap.Block{Num: chance.Pick[uint32](r, 0, 0, 1, 1<<20-1), SZX: uint8(r.IntN(7))}),
			coap.Size2.Uint(0),
			chance.Pick[coap.Number](r, 65000, 65001, 65534, 65535).Bytes(chance.Bytes(r, chance.Pick(r, 0, 268, 269))),
		))
	}
	return options
}

// Break returns the message with one fault. It keeps the method and the start
// of the path, so that a lenient target is not led to write somewhere else.
func (Generator) Break(r *rand.Rand, packet []byte) []byte {
	// A frame states its own length, which a datagram all but never seems to.
	g := generator{coap.TCP}
	m, err := g.Format.Parse(packet)
	if err != nil {
		g.Format = coap.UDP
		m, err = g.Format.Parse(packet)
	}
	if err != nil {
		g.Format = coap.WebSocket
		m, err = g.Format.Parse(packet)
	}
	if err != nil {
		return packet
	}
	switch r.IntN(8) {
	case 0:
		m.Token = chance.Bytes(r, 9+r.IntN(4))
	case 1:
		m.Code = chance.Pick[coap.Code](r, 1, 6)<<5 | m.Code&31
	case 2, 3:
		m.Options = m.Options.Add(chance.Pick(r,
			coap.ETag.Each("123456789"), coap.ETag.Each(""), coap.URIHost.Each(""), coap.URIQuery.Each("\xc3"),
			coap.Accept.Each("", ""), coap.ContentFormat.Each("\x00\x00\x00"), coap.Observe.Each("\x00\x00\x00\x00"),
			coap.Block2.Each("\x07"), coap.Block2.Each("\x08"), coap.Block1.Each("", ""), coap.Size2.Each("\x01"),
			coap.MaxAge.Each(""), coap.LocationPath.Each("a"), coap.IfNoneMatch.Each("x"),
		)...)
	case 4, 5:
		return g.withTail(m, vectors.Hex(chance.Pick(r, "ff", "f1 00", "0f", "d0", "e0 00", "0d", "05 'ab'", "0e ffff", "e0 ffff")))
	case 6:
		if g.Format.Stream {
			packet[0] |= 15
		} else {
			packet[0] = packet[0]&0x3f | chance.Pick[byte](r, 0, 2, 3)<<6
		}
		return packet
	default:
		if g.Format.WebSocket {
			return coap.TCP.Encode(m)
		}
		if g.Format.Stream {
			return packet[:len(packet)-1]
		}
		m.Type = chance.Pick(r, coap.ACK, coap.RST)
	}
	return g.Format.Encode(m)
}

// withTail puts bytes where the payload marker and the payload belong.
func (g generator) withTail(m coap.Message, tail []byte) []byte {
	m.Payload = bytes.Repeat([]byte{0}, len(tail))
	packet := g.Format.Encode(m)
	if !g.Format.Stream || g.Format.WebSocket {
		return append(packet[:len(packet)-len(tail)-1], tail...)
	}
	// The frame keeps its length, with an empty repeat of the last option in the marker's place.
	return append(append(packet[:len(packet)-len(tail)-1], 0), tail...)
}

// Probe returns a GET of /.well-known/core, which any server answers, if only with 4.04.
func (Generator) Probe(r *rand.Rand, env vectors.Env) vectors.Step {
	m := coap.Request(coap.GET, coap.WellKnownCore)
	m.ID, m.Token = uint16(r.Uint32()), chance.Bytes(r, 6)
	return vectors.Step{Data: generatorFor(env).Format.Encode(m), Await: true}
}
