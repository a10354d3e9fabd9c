package amqp10

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	"github.com/mqdrill/mqdrill/vectors"
)

// Generator makes conversations of one session with a sending and a receiving link.
type Generator struct{}

// ScratchKey is the fixture with the address that a case sends to, in which {name} stands for its prefix.
// DefaultScratch is one for which RabbitMQ makes no queue, and that other brokers take as a queue's name.
const (
	ScratchKey     = "amqp10_scratch_address"
	DefaultScratch = "/exchange/amq.direct/{name}"
)

var (
	goodValues = slices.DeleteFunc(Values(), func(g vectors.Golden[wire.Value]) bool { return g.Rule != "" || len(g.Bytes) > 64 })
	badValues  = slices.DeleteFunc(Values(), func(g vectors.Golden[wire.Value]) bool { return g.Rule == "" })
)

// conversation is the client's state while a case is written.
type conversation struct {
	r      *rand.Rand
	steps  []vectors.Step
	nextID uint32
}

// Conversation opens a connection and goes a random way into a session's life.
func (Generator) Conversation(r *rand.Rand, env vectors.Env) []vectors.Step {
	c := conversation{r: r, nextID: boundary(r)}
	c.steps = []vectors.Step{
		{Data: wire.Packet{Body: wire.HeaderFor(wire.ProtocolSASL)}.Bytes(), Await: true},
		{Data: wire.Packet{Body: wire.Login(env.Username, env.Password)}.Bytes(), Await: true, Login: true},
		{Data: wire.Packet{Body: wire.HeaderFor(wire.ProtocolAMQP)}.Bytes()},
	}
	c.add(true, &wire.Open{
		ContainerID: env.Prefix, Hostname: cmp.Or(wire.VirtualHost(env.Path), env.Host),
		MaxFrameSize: chance.Pick(r, wire.Opt[uint32]{}, wire.Some[uint32](65536), wire.Some[uint32](math.MaxUint32)),
		IdleTimeOut:  chance.Pick[uint32](r, 0, 0, 60000),
		Properties:   chance.Pick(r, nil, wire.Map{{Key: wire.Symbol("k"), Value: anyValue(r)}}),
	})
	if r.IntN(8) == 0 {
		return c.steps
	}
	c.add(true, &wire.Begin{NextOutgoingID: c.nextID, IncomingWindow: boundary(r), OutgoingWindow: math.MaxInt32})
	if r.IntN(8) > 0 {
		c.links(strings.ReplaceAll(cmp.Or(env.Fixtures[ScratchKey], DefaultScratch), "{name}", env.Prefix))
	}
	if r.IntN(4) == 0 {
		c.add(true, &wire.End{})
	}
	return c.steps
}

// out is the handle of the sending link.
const out = 1

func (c *conversation) links(address string) {
	c.add(true, &wire.Attach{Name: "out", Handle: out, Source: &wire.Source{}, Target: &wire.Target{Node: wire.Node{Address: address}},
		InitialDeliveryCount: wire.Some(boundary(c.r))})
	if c.r.IntN(4) > 0 {
		c.message() // one only: the case cannot know how much credit it will be given
	}
	switch c.r.IntN(3) {
	case 0:
		c.add(false, &wire.Detach{Handle: out, Closed: true})
	case 1:
		// A source is dynamic, as brokers keep the queue that they make for a named one.
		c.add(true, &wire.Attach{Name: "in", Role: wire.Receiver, Source: &wire.Source{Node: wire.Node{Dynamic: true}}, Target: &wire.Target{},
			SndSettleMode: wire.Some(chance.Pick(c.r, wire.Settled, wire.Unsettled, wire.Mixed))})
	}
}

func (c *conversation) message() {
	r := c.r
	// The ttl sees to it that nothing stays in a queue that outlives the case.
	m := wire.Message{Header: &wire.Header{TTL: wire.Some[uint32](1000), Priority: wire.Some(chance.Pick[uint8](r, 0, 4, 255))}}
	switch r.IntN(3) {
	case 0:
		m.Data = [][]byte{chance.Bytes(r, chance.Pick(r, 0, 1, 255, 256))}
	case 1:
		m.Sequences = []wire.List{{anyValue(r), anyValue(r)}}
	default:
		m.Value = anyValue(r)
	}
	if r.IntN(2) == 0 {
		m.Properties = &wire.Properties{MessageID: chance.Pick[wire.Value](r, wire.Ulong(0), wire.String(""), wire.UUID{}, wire.Binary{0})}
		m.MessageAnnotations = wire.Map{{Key: wire.Symbol("x-opt-k"), Value: anyValue(r)}}
	}
	payload := m.Bytes()
	t := &wire.Transfer{Handle: out, DeliveryID: wire.Some(c.nextID), MessageFormat: wire.Some[uint32](0),
		DeliveryTag: chance.Bytes(r, chance.Pick(r, 0, 1, wire.MaxTag)), Settled: wire.Some(r.IntN(2) == 0), Payload: payload}
	if r.IntN(3) == 0 {
		cut := r.IntN(len(payload))
		t.More, t.Payload = true, payload[:cut]
		c.add(false, t)
		t = &wire.Transfer{Handle: out, Aborted: r.IntN(4) == 0, Payload: payload[cut:]}
	}
	c.add(false, t)
}

// add appends a frame, sometimes in a longer encoding or after an empty frame.
func (c *conversation) add(await bool, body wire.Composite) {
	data := wire.Packet{Body: body}.Bytes()
	switch choice := c.r.IntN(10); {
	case choice == 0 && len(data) < 128:
		data = wire.Rewrite(data, func(d wire.Descriptor, fields wire.List) wire.Value {
			return wire.Wide(wire.Described{Descriptor: wire.Ulong(d), Value: fields})
		})
	case choice == 1:
		data = wire.Rewrite(data, func(d wire.Descriptor, fields wire.List) wire.Value {
			return wire.Described{Descriptor: d.Symbol(), Value: fields}
		})
	case choice == 2 && body.Descriptor() != wire.DescOpen:
		c.steps = append(c.steps, vectors.Step{Data: wire.Packet{}.Bytes()})
	}
	c.steps = append(c.steps, vectors.Step{Data: data, Await: await})
}

func boundary(r *rand.Rand) uint32 {
	return chance.Pick[uint32](r, 0, 1, 255, 256, math.MaxInt32, math.MaxUint32)
}

func anyValue(r *rand.Rand) wire.Value { return wire.Raw(chance.Pick(r, goodValues...).Bytes) }

// Probe begins a session on a channel that no conversation uses.
func (Generator) Probe(*rand.Rand, vectors.Env) vectors.Step {
	return vectors.Step{Data: wire.Packet{Channel: 1, Body: &wire.Begin{IncomingWindow: 1, OutgoingWindow: 1}}.Bytes(), Await: true}
}

// Break spoils a frame's header, its descriptor or one of its fields.
func (Generator) Break(r *rand.Rand, packet []byte) []byte {
	p, err := wire.Decode(packet)
	if _, header := p.Body.(*wire.ProtocolHeader); header || err != nil {
		if len(packet) > 0 {
			packet[r.IntN(len(packet))] ^= 1 << r.IntN(8)
		}
		return packet
	}
	if p.Body == nil || r.IntN(4) == 0 {
		return breakFrameHeader(r, packet)
	}
	return wire.Rewrite(packet, func(d wire.Descriptor, fields wire.List) wire.Value {
		body := wire.Described{Descriptor: wire.Ulong(d)}
		fields = append(fields, nil)
		switch at := r.IntN(len(fields)); r.IntN(8) {
		case 0:
			body.Descriptor = chance.Pick[wire.Value](r, wire.Ulong(0x19), wire.Symbol("amqp:"+strconv.Itoa(at)), wire.Uint(d), nil)
		case 1:
			fields = fields[:at/2]
		case 2:
			fields[at] = anyValue(r)
		case 3:
			fields[at] = chance.Pick[wire.Value](r, wire.Ubyte(255), wire.Uint(math.MaxUint32), wire.Binary(make([]byte, wire.MaxTag+1)))
		default:
			fields[at] = wire.Raw(chance.Pick(r, badValues...).Bytes)
		}
		body.Value = fields
		return body
	})
}

func breakFrameHeader(r *rand.Rand, frame []byte) []byte {
	switch r.IntN(4) {
	case 0:
		binary.BigEndian.PutUint32(frame, chance.Pick[uint32](r, 0, 7, uint32(len(frame)-1), math.MaxUint32))
	case 1:
		frame[4] = chance.Pick[byte](r, 0, 1, 255)
	case 2:
		frame[5] = chance.Pick[byte](r, frame[5]^1, 2, 255)
	default:
		frame = append(frame, 0)
		binary.BigEndian.PutUint32(frame, uint32(len(frame)))
	}
	return frame
}
