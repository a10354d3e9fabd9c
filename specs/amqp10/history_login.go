package amqp10

import (
	"cmp"
	"math"
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

const (
	nearTheWrap  = math.MaxUint32 - 1
	narrowWindow = 2
	// historyIdle is the idle-time-out of a connection with heart-beats.
	historyIdle = time.Second
)

// encodingOf returns how a connection writes its frames, and the rule that allows it, or nil.
func encodingOf(step history.Step) (option, string) {
	switch step.Text("encoding") {
	case "wide":
		return rewriting(func(d wire.Descriptor, fields wire.List) wire.Value { return wire.Wide(numeric(d, fields)) }), understood
	case "padded":
		return rewriting(func(d wire.Descriptor, fields wire.List) wire.Value { return numeric(d, padded(d, fields)) }), "AMQP10-1.4-1"
	case "symbolic":
		return rewriting(func(d wire.Descriptor, fields wire.List) wire.Value {
			return wire.Described{Descriptor: d.Symbol(), Value: fields}
		}), "AMQP10-1.5-1"
	case "extended":
		return recoding(isPerformative, func(p wire.Packet) []byte {
			p.Extended = []byte("ignored!")
			return p.Bytes()
		}), "AMQP10-2.3.2-3"
	case "sasl-extended":
		return recoding(wire.Packet.SASL, func(p wire.Packet) []byte {
			p.Channel, p.Extended = 7, []byte("skip")
			return p.Bytes()
		}), "AMQP10-5.3.1-4"
	case "empty-arrays":
		return desiring(wire.Symbols()), "AMQP10-1.4-3"
	case "lone-symbols":
		return desiring(wire.Symbol("mqdrill:nothing")), "AMQP10-1.4-3"
	case "typed":
		return recoding(is[*wire.Begin], func(p wire.Packet) []byte {
			p.Body.(*wire.Begin).Properties = everyScalar()
			return p.Bytes()
		}), understood
	}
	return nil, ""
}

// openRules are the rules that allow each unusual open.
var openRules = map[string]string{
	"small-frames": "AMQP10-2.8.19-1", "no-hostname": "AMQP10-2.7.1-2", "other-locale": "AMQP10-2.7.1-8",
	"largest": "AMQP10-2.7.1-5", "one-channel": "AMQP10-2.7.1-6", "pipelined": "AMQP10-2.4.2-1",
}

// beginAs logs in and begins a session as a step says. A broker that refuses that, and takes a plain login, has broken the rule that allows it.
func (s *session) beginAs(name string, step history.Step) *channel {
	options := []option{labelled(name), opening(func(o *wire.Open) { s.changeOpenAs(step, o) }), beginning(func(b *wire.Begin) { changeBeginAs(step, b) })}
	open := step.Text("open")
	if step.Has("high-numbers") && open != "one-channel" {
		options = append(options, numberingFrom(3))
	}
	encoding, rule := encodingOf(step)
	if encoding != nil {
		options = append(options, encoding)
	}
	switch open {
	case "pipelined":
		options = append(options, under(netem.Stall(netem.From(codec.Client, "open")).Optional()))
	case "after-other-layer":
		s.tryOtherLayer(name)
	}
	rule = cmp.Or(rule, openRules[open])
	if rule == "" && !step.Has(queues.HeartBeats) {
		return s.login(options...).begin()
	}
	p := s.dial(options...)
	p.muddled = encoding != nil && openRules[open] != ""
	p.drive(s.firstLayer())
	if step.Text("encoding") == "sasl-extended" {
		p.owe(rule, "the SASL outcome ok", p.conn.Negotiated)
	}
	p.needNegotiated(setUp)
	var ch *channel
	if open == "pipelined" {
		ch = p.sendBegin()
		p.Heal()
	}
	if step.Has(queues.HeartBeats) && (!p.try(p.opened) || p.tryFor(s.Quiet()/4, p.closed)) {
		s.NA("the broker takes no idle timeout of %v: %s", historyIdle, p.reaction())
	}
	p.owe(rule, "an open", p.opened)
	p.open(setUp)
	if ch == nil {
		ch = p.sendBegin()
	}
	p.owe(rule, "a begin", ch.begun)
	p.muddled = encoding != nil
	return ch
}

// tryOtherLayer offers the layer with which we do not log in, and goes once that is answered.
func (s *session) tryOtherLayer(name string) {
	layer := wire.ProtocolAMQP
	if s.firstLayer() == layer {
		layer = wire.ProtocolSASL
	}
	p := s.dial(labelled(name))
	p.send(0, wire.HeaderFor(layer))
	p.owe("AMQP10-2.2-11", "a protocol header", func() bool { return p.Has(is[*wire.ProtocolHeader]) })
	p.Close()
}

func (s *session) changeOpenAs(step history.Step, o *wire.Open) {
	o.ContainerID = s.Name("c" + strconv.Itoa(len(s.peers)))
	if step.Has(queues.HeartBeats) {
		o.IdleTimeOut = uint32(historyIdle.Milliseconds())
	}
	switch step.Text("open") {
	case "small-frames":
		o.MaxFrameSize = wire.Some[uint32](wire.MinMaxFrameSize)
	case "no-hostname":
		o.Hostname = ""
	case "other-locale":
		o.IncomingLocales = []wire.Symbol{"tlh"}
	case "one-channel":
		o.ChannelMax = wire.Some[uint16](0)
	case "largest":
		if !step.Has("encoding") { // which would take it past the limit
			o.Properties = filler(o, &o.Properties, wire.MinMaxFrameSize)
		}
	}
}

func changeBeginAs(step history.Step, b *wire.Begin) {
	if step.Has("high-numbers") {
		b.NextOutgoingID = nearTheWrap
	}
	if step.Has("narrow-window") {
		b.IncomingWindow = narrowWindow
	}
}
