package amqp091

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	"github.com/mqdrill/mqdrill/vectors"
)

// Generator makes conversations that work on one exclusive queue. A broker
// deletes that queue with the connection, so a case that is cut short leaves nothing.
type Generator struct{ Format wire.Format }

var _ vectors.Generator = Generator{}

// frameMax is the least that every known broker accepts.
const frameMax = 8192

// The conversation works on channel 1, and the probe opens the highest.
const (
	workChannel  = 1
	probeChannel = 8
)

// Conversation logs in, declares a queue and makes a few requests.
func (g Generator) Conversation(r *rand.Rand, env vectors.Env) []vectors.Step {
	queue := env.Prefix + ".q"
	steps := []vectors.Step{
		{Data: g.Format.Encode(0, &wire.Version), Await: true},
		{Await: true, Login: true, Data: g.Format.Encode(0, &wire.ConnectionStartOk{
			ClientProperties: wire.Table{
				{Name: "product", Value: wire.LongString("mqdrill")},
				{Name: "version", Value: wire.LongString("1")},
				{Name: "platform", Value: wire.LongString("Go")},
			},
			Mechanism: "PLAIN", Response: wire.Plain(env.Username, env.Password), Locale: "en_US",
		})},
		g.step(0, &wire.ConnectionTuneOk{ChannelMax: probeChannel, FrameMax: frameMax, Heartbeat: chance.Pick[uint16](r, 0, 60, math.MaxUint16)}),
		g.step(0, &wire.ConnectionOpen{VirtualHost: wire.VirtualHost(env.Path)}),
		g.step(workChannel, &wire.ChannelOpen{}),
		g.step(workChannel, &wire.QueueDeclare{Queue: queue, Exclusive: true}),
	}
	for i := range 1 + r.IntN(5) {
		steps = append(steps, g.action(r, queue, "c"+strconv.Itoa(i))...)
	}
	return steps
}

func (g Generator) step(channel uint16, frames ...wire.Payload) vectors.Step {
	return vectors.Step{Data: g.Format.Encode(channel, frames...), Await: wire.Awaits(frames[0])}
}

func (g Generator) action(r *rand.Rand, queue, tag string) []vectors.Step {
	each := func(channel uint16, methods ...wire.Payload) (steps []vectors.Step) {
		for _, m := range methods {
			steps = append(steps, g.step(channel, m))
		}
		return steps
	}
	publish := func(channel uint16, key string) []vectors.Step {
		body := chance.Bytes(r, chance.Pick(r, 0, 1, 17, 300, frameMax-wire.Overhead, frameMax))
		method := &wire.BasicPublish{RoutingKey: key, Mandatory: r.IntN(2) == 0}
		return []vectors.Step{g.step(channel, wire.Content(method, g.properties(r), body, chance.Pick(r, frameMax, frameMax, 2000))...)}
	}
	coin := r.IntN(2) == 0
	switch r.IntN(10) {
	case 0:
		return each(0, &wire.Heartbeat{})
	case 1:
		return each(workChannel, &wire.BasicQos{PrefetchCount: chance.Pick[uint16](r, 0, 1, math.MaxUint16)},
			&wire.BasicConsume{Queue: queue, ConsumerTag: tag, NoAck: coin, NoWait: r.IntN(3) == 0})
	case 2:
		return each(workChannel, &wire.BasicConsume{ConsumerTag: tag}, &wire.BasicCancel{ConsumerTag: tag, NoWait: coin})
	case 3:
		exchange, key := chance.Pick(r, "amq.direct", "amq.topic"), queue+chance.Pick(r, "", ".*", ".#")
		return each(workChannel, &wire.QueueBind{Queue: queue, Exchange: exchange, RoutingKey: key, NoWait: coin},
			&wire.QueueUnbind{Queue: queue, Exchange: exchange, RoutingKey: key})
	case 4:
		return each(workChannel, chance.Pick[wire.Payload](r,
			&wire.QueuePurge{Queue: queue, NoWait: coin}, &wire.QueueDeclare{Queue: queue, Passive: coin, Exclusive: true},
			&wire.ExchangeDeclare{Exchange: "amq.direct", Passive: true}, &wire.BasicRecover{Requeue: true}, &wire.ChannelFlow{Active: true}))
	case 5:
		return append(publish(workChannel, queue), each(workChannel, &wire.BasicGet{Queue: queue, NoAck: coin}, &wire.BasicAck{Multiple: true})...)
	case 6:
		const other = workChannel + 1
		return slices.Concat(each(other, &wire.ChannelOpen{}, &wire.TxSelect{}), publish(other, queue),
			each(other, chance.Pick[wire.Payload](r, &wire.TxCommit{}, &wire.TxRollback{}), &wire.ChannelClose{ReplyCode: wire.ReplySuccess, ReplyText: "done"}))
	case 7:
		return publish(workChannel, queue+strings.Repeat("k", 255-len(queue)))
	}
	return publish(workChannel, queue)
}

func (g Generator) properties(r *rand.Rand) wire.Properties {
	text := func() string { return chance.Pick(r, "", "", "a", "é", strings.Repeat("t", 255)) }
	return wire.Properties{
		ContentType: text(), CorrelationID: text(), MessageID: text(), Type: text(), AppID: text(),
		DeliveryMode: uint8(r.IntN(3)), Priority: uint8(r.IntN(10)), Timestamp: chance.Pick[uint64](r, 0, 1, 1<<32),
		Headers: g.table(r, 2),
	}
}

func (g Generator) table(r *rand.Rand, depth int) wire.Table {
	var t wire.Table
	for i := range r.IntN(4) {
		v := chance.Pick(r, Values(g.Format)...).Value
		if depth > 0 && r.IntN(4) == 0 {
			v = chance.Pick[wire.Value](r, g.table(r, depth-1), wire.Array{v, v})
		}
		t = append(t, wire.Field{Name: "f" + strconv.Itoa(i), Value: v})
	}
	return t
}

// Values returns a value of each type that a dialect's tables hold, named after its type.
func Values(f wire.Format) wire.Table {
	t := wire.Table{
		{Name: "boolean", Value: wire.Bool(true)},
		{Name: "int8", Value: wire.Int8(math.MinInt8)},
		{Name: "uint8", Value: wire.Uint8(math.MaxUint8)},
		{Name: "int16", Value: wire.Int16(math.MinInt16)},
		{Name: "uint16", Value: wire.Uint16(math.MaxUint16)},
		{Name: "int32", Value: wire.Int32(math.MinInt32)},
		{Name: "uint32", Value: wire.Uint32(math.MaxUint32)},
		{Name: "int64", Value: wire.Int64(math.MinInt64)},
		{Name: "float", Value: wire.Float32(1.5)},
		{Name: "double", Value: wire.Float64(-math.Pi)},
		{Name: "decimal", Value: wire.Decimal{Scale: 2, Value: 1999}},
		{Name: "longstr", Value: wire.LongString("a\x00\xce")},
		{Name: "array", Value: wire.Array{wire.Int32(1), wire.LongString("two"), wire.Array{}}},
		{Name: "timestamp", Value: wire.Timestamp(1 << 32)},
		{Name: "table", Value: wire.Table{{Name: "inner", Value: wire.Table{}}, {Name: "n", Value: wire.Int32(1)}}},
		{Name: "void", Value: wire.Void{}},
	}
	if f.Strict {
		return t.With("uint64", wire.Uint64(math.MaxUint64)).With("shortstr", wire.ShortString("short"))
	}
	return t.With("bytes", wire.ByteArray("\x00\xff"))
}

// Break damages a frame's envelope, its length or one of its fields. It leaves
// names alone, so that a broken request still touches only what the case owns.
func (g Generator) Break(r *rand.Rand, packet []byte) []byte {
	const payloadAt = wire.Overhead - 1
	if packet[0] == 'A' {
		packet[r.IntN(len(packet))] ^= 1 << r.IntN(8)
		return packet
	}
	payload := packet[payloadAt : len(packet)-1]
	resized := func(payload []byte) []byte {
		return g.Format.Encode(binary.BigEndian.Uint16(packet[1:]), &wire.Opaque{Type: packet[0], Data: payload})
	}
	switch choice := r.IntN(9); {
	case choice == 0:
		packet[0] = chance.Pick[byte](r, 0, 4, 7, 9, 255)
	case choice == 1:
		packet[len(packet)-1] = chance.Pick[byte](r, 0, wire.FrameEnd+1, 255)
	case choice == 2 && packet[2] == 0:
		packet[2] = workChannel
	case choice == 2:
		packet[2] = chance.Pick[byte](r, 0, 0, probeChannel-1, probeChannel+1)
	case choice == 3:
		binary.BigEndian.PutUint32(packet[3:], uint32(chance.Pick(r, 0, len(payload)+1, len(payload)/2, math.MaxInt32)))
	case choice == 4 && len(payload) > 0:
		return resized(payload[:r.IntN(len(payload))])
	case choice == 5 && len(payload) >= 4: // the class, then the method id or the weight
		payload[chance.Pick(r, 0, 2)] = chance.Pick[byte](r, 1, 0x7F)
	case choice == 6 && packet[0] == wire.FrameHeader:
		payload[13] |= chance.Pick[byte](r, 1, 2, 4)
	case choice == 7 && packet[0] == wire.FrameBody:
		return resized(make([]byte, frameMax-wire.Overhead+chance.Pick(r, 1, 9, 4096)))
	default:
		return resized(append(slices.Clone(payload), chance.Bytes(r, 1+r.IntN(3))...))
	}
	return packet
}

// Probe opens a channel that no conversation uses.
func (g Generator) Probe(*rand.Rand, vectors.Env) vectors.Step {
	return g.step(probeChannel, &wire.ChannelOpen{})
}
