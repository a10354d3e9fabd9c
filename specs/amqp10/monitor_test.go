package amqp10

import (
	"slices"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

type said struct {
	from codec.Side
	body wire.Composite
}

// findings shows the monitor one connection, with both sides on trial.
func findings(conversation []said) (broken []string) {
	w := specs.NewWatch(Suite, specs.Values{profiles.Tolerance.Key: "0s"}, func(v specs.Violation) {
		broken = append(broken, v.Side.String()+" "+v.Requirement)
	})
	flow := &netem.Flow{Info: &netem.Info{}}
	for _, s := range conversation {
		w.Observe(&netem.Event{Flow: flow, Kind: netem.Packet, From: s.from, Data: wire.Packet{Body: s.body}.Bytes()})
	}
	return broken
}

func TestMonitor(t *testing.T) {
	const c, s = codec.Client, codec.Server
	n := wire.Some[uint32]
	plain, secure := wire.HeaderFor(wire.ProtocolAMQP), wire.HeaderFor(wire.ProtocolSASL)
	offer, login := &wire.SASLMechanisms{Mechanisms: []wire.Symbol{wire.Anonymous}}, wire.Login("", "")
	authenticated := []said{{c, secure}, {s, secure}, {s, offer}, {c, login}, {s, &wire.SASLOutcome{}}}
	linked := []said{
		{c, plain}, {s, plain}, {c, &wire.Open{}}, {s, &wire.Open{}},
		{c, &wire.Begin{IncomingWindow: 9}}, {s, &wire.Begin{RemoteChannel: wire.Some[uint16](0)}},
		{c, &wire.Attach{Role: wire.Receiver}}, {s, &wire.Attach{InitialDeliveryCount: n(1<<32 - 1)}},
	}
	credit := func(credit uint32) said {
		return said{c, &wire.Flow{NextIncomingID: n(0), IncomingWindow: 9, Handle: n(0), DeliveryCount: n(1<<32 - 1), LinkCredit: n(credit)}}
	}
	message := func(id uint32, payload []byte) said {
		return said{s, &wire.Transfer{DeliveryID: n(id), DeliveryTag: []byte{}, MessageFormat: n(0), Settled: wire.Some(true), Payload: payload}}
	}
	for _, test := range []struct {
		name         string
		conversation []said
		want         []string
	}{
		{"one SASL layer within another", slices.Concat(authenticated, authenticated), nil},
		{"a client that pipelines its whole login", []said{{c, secure}, {c, login}, {c, plain}, {c, &wire.Open{}},
			{s, secure}, {s, offer}, {s, &wire.SASLOutcome{}}, {s, plain}, {s, &wire.Open{}}}, nil},
		{"a broker that serves a client of 0-9-1", []said{{c, &wire.ProtocolHeader{Minor: 9, Revision: 1}}, {s, nil}}, nil},
		{"a broker that sends no header back", []said{{c, plain}, {s, nil}}, []string{"server AMQP10-2.2-1"}},
		{"messages that cross the taking back of credit", slices.Concat(linked, []said{credit(2), credit(0), message(0, text("")), message(1, text(""))}), nil},
		{"a message past all credit, across the wrap", slices.Concat(linked, []said{credit(1), message(0, text("")), message(1, text(""))}),
			[]string{"server AMQP10-2.6.7-6"}},
		{"a broker's message without a body", slices.Concat(linked, []said{credit(1), message(0, nil)}), []string{"server AMQP10-3.2-5"}},
	} {
		if got := findings(test.conversation); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}
