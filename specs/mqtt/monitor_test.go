package mqtt_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/mqtt311"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

// step is one event of a scripted trace.
type step struct {
	kind   netem.Kind
	from   codec.Side
	packet mqtt.Packet
	after  time.Duration
	old    bool // it is on the connection before the current one
}

func up(p mqtt.Packet) step   { return step{kind: netem.Packet, from: codec.Client, packet: p} }
func down(p mqtt.Packet) step { return step{kind: netem.Packet, from: codec.Server, packet: p} }

func late(s step) step { s.old = true; return s }

func ack(kind mqtt.Type, id uint16) *mqtt.Ack { return &mqtt.Ack{Kind: kind, ID: id} }

func message(qos mqtt.QoS, id uint16, dup bool, payload string) *mqtt.Publish {
	return &mqtt.Publish{Topic: "t", QoS: qos, ID: id, Dup: dup, Payload: []byte(payload)}
}

var (
	login        = []step{up(&mqtt.Connect{ClientID: "c", CleanStart: true}), down(&mqtt.Connack{})}
	begin        = []step{up(&mqtt.Connect{ClientID: "c"}), down(&mqtt.Connack{})}
	resume       = []step{{kind: netem.Ended}, up(&mqtt.Connect{ClientID: "c"}), down(&mqtt.Connack{SessionPresent: true})}
	takeOver     = []step{{kind: netem.Opened}, resume[1], resume[2]}
	ping, pong   = up(&mqtt.Pingreq{}), down(&mqtt.Pingresp{})
	badPing      = up(mqtt.Raw{0xC1, 0})
	serverCloses = step{kind: netem.Closed, from: codec.Server}
)

func newWatch(suite *specs.Suite, report func(specs.Violation)) *specs.Watch {
	return specs.NewWatch(suite, protocols.ReferenceTarget(protocols.Specs(suite)[0]).Values, report)
}

// blame plays a trace, and returns who broke what.
func blame(steps []step, midstream bool) (found []string) {
	w := newWatch(mqtt311.Suite, func(v specs.Violation) {
		found = append(found, v.Side.String()+" "+strings.TrimPrefix(v.Requirement, "MQTT-"))
	})
	var flow, previous *netem.Flow
	var at time.Duration
	for _, s := range append(steps, step{kind: netem.Ended}) {
		if flow == nil {
			flow = &netem.Flow{Info: &netem.Info{}, Midstream: midstream}
		}
		if s.kind == netem.Opened {
			previous, flow = flow, &netem.Flow{Info: &netem.Info{}}
		}
		at += s.after + time.Millisecond
		e := &netem.Event{Flow: flow, Kind: s.kind, From: s.from, At: at}
		if s.old {
			e.Flow = previous
		}
		if s.packet != nil {
			e.Data = mqtt.V311.Encode(s.packet)
		}
		if w.Observe(e); s.kind == netem.Ended {
			flow = nil
		}
	}
	return found
}

func TestMonitor(t *testing.T) {
	then := func(start []step, rest ...step) []step { return slices.Concat(start, rest) }
	subscribe := func(filter string) step {
		return up(&mqtt.Subscribe{ID: 1, Filters: []mqtt.Subscription{{Filter: filter}}})
	}
	suback := func(code mqtt.Code) step { return down(&mqtt.Suback{ID: 1, Codes: []mqtt.Code{code}}) }
	unenforcedPing := []string{"client 2.2.2-1", "server 2.2.2-2", "server 2.2.2-1"}
	for name, c := range map[string]struct {
		steps     []step
		midstream bool
		want      []string
	}{
		"an illegal packet is answered":      {steps: then(login, badPing, pong), want: unenforcedPing},
		"an answer crosses the illegal one":  {steps: then(login, ping, badPing, pong), want: unenforcedPing[:1]},
		"the close comes just behind":        {steps: then(login, badPing, pong, serverCloses), want: unenforcedPing[:1]},
		"the close comes much later":         {steps: then(login, badPing, pong, step{kind: netem.Closed, from: codec.Server, after: time.Minute}), want: unenforcedPing},
		"a message is no proof of reading":   {steps: then(login, badPing, down(message(0, 0, false, "x"))), want: unenforcedPing[:1]},
		"a pipelined CONNECT is accepted":    {steps: []step{login[0], badPing, login[1], serverCloses}, want: unenforcedPing[:1]},
		"a bad filter is declined":           {steps: then(login, subscribe("a#"), suback(0x80), ping, pong), want: []string{"client 4.7.1-2"}},
		"a bad filter is granted":            {steps: then(login, subscribe("a#"), suback(0)), want: []string{"client 4.7.1-2", "server 4.8.0-1", "server 4.7.1-2"}},
		"an earlier SUBSCRIBE is answered":   {steps: then(login, subscribe("a"), badPing, suback(0)), want: unenforcedPing[:1]},
		"the answer may be to what was lost": {steps: then(login, step{kind: netem.Gap}, badPing, pong), want: unenforcedPing[:1]},
		"a malformed CONNECT gets a CONNACK": {
			steps: []step{up(&mqtt.Connect{ClientID: "c", FlipFlags: 1}), down(&mqtt.Connack{Code: 5}), serverCloses},
			want:  []string{"client 3.1.2-3", "server 3.1.4-1"},
		},
		"a wildcard will is not authorised": {
			steps: []step{up(&mqtt.Connect{ClientID: "c", Will: &mqtt.Will{Topic: "+"}}), down(&mqtt.Connack{Code: 5}), serverCloses},
			want:  []string{"client 4.7.1-1"},
		},
		"an ill-formed identifier is rejected": {
			steps: []step{up(&mqtt.Connect{ClientID: "\xff"}), down(&mqtt.Connack{Code: 2}), serverCloses},
			want:  []string{"client 1.5.3-1"},
		},
		"no filter gets no code, and a close": {
			steps: then(login, up(&mqtt.Subscribe{ID: 1}), down(&mqtt.Suback{ID: 1}), serverCloses),
			want:  []string{"client 3.8.3-3"},
		},
		"no filter gets no code, and no close": {
			steps: then(login, up(&mqtt.Subscribe{ID: 1}), down(&mqtt.Suback{ID: 1}), ping, pong),
			want:  []string{"client 3.8.3-3", "server 4.8.0-1", "server 3.8.3-3"},
		},
		"a bridge's protocol level is not ours": {steps: []step{up(&mqtt.Connect{Version: 0x84, ClientID: "c"}), login[1], badPing, pong}},

		"a resend crosses its PUBACK": {steps: then(login,
			up(message(1, 1, false, "x")), down(ack(mqtt.PUBACK, 1)), up(message(1, 1, true, "x")), down(ack(mqtt.PUBACK, 1)))},
		"two copies get two PUBREC": {steps: then(login, up(message(2, 1, false, "x")), up(message(2, 1, true, "x")), down(ack(mqtt.PUBREC, 1)),
			up(ack(mqtt.PUBREL, 1)), down(ack(mqtt.PUBREC, 1)), down(ack(mqtt.PUBCOMP, 1)))},
		"a PUBREC is lost in a cut": {steps: slices.Concat(then(begin, down(message(2, 1, false, "x")), up(ack(mqtt.PUBREC, 1))),
			then(resume, down(message(2, 1, true, "x")), up(ack(mqtt.PUBREC, 1)), down(ack(mqtt.PUBREL, 1))))},
		"a PUBACK is lost, and then the resends": {steps: slices.Concat(
			then(begin, down(message(1, 1, false, "x")), down(message(1, 2, false, "y")), up(ack(mqtt.PUBACK, 1))),
			then(resume, down(message(1, 1, true, "x")), down(message(1, 2, true, "y"))),
			then(resume, down(message(1, 1, true, "x")), down(message(1, 2, true, "y"))))},
		"a first attempt is lost in a cut": {steps: slices.Concat(begin, then(resume, up(message(1, 1, true, "x"))))},
		"a first attempt is seen after its resend": {steps: slices.Concat(begin,
			then(takeOver, down(message(1, 1, true, "x")), late(down(message(1, 1, false, "x"))), up(ack(mqtt.PUBACK, 1))))},
		"a PUBREL is seen after its handshake is over": {steps: slices.Concat(then(begin, down(message(2, 1, false, "x")), up(ack(mqtt.PUBREC, 1))),
			then(takeOver, down(ack(mqtt.PUBREL, 1)), up(ack(mqtt.PUBCOMP, 1)), down(message(2, 1, false, "y")), late(down(ack(mqtt.PUBREL, 1)))))},
		"a resend lacks DUP": {
			steps: slices.Concat(then(begin, down(message(1, 1, false, "x"))), then(resume, down(message(1, 1, false, "x")))),
			want:  []string{"server 3.3.1-1"},
		},
		"a stray PUBREL is completed":  {steps: then(login, up(ack(mqtt.PUBREL, 9)), down(ack(mqtt.PUBCOMP, 9))), want: []string{"client 2.3.1-6"}},
		"an identifier is in use":      {steps: then(login, up(message(1, 1, false, "x")), up(message(1, 1, false, "y"))), want: []string{"client 2.3.1-2", "client 4.3.2-1"}},
		"its PUBACK was in a gap":      {steps: then(login, up(message(1, 1, false, "x")), step{kind: netem.Gap, from: codec.Server}, up(message(1, 1, false, "y")))},
		"a session from before":        {steps: then(resume[1:], up(ack(mqtt.PUBREL, 9)), down(ack(mqtt.PUBCOMP, 9)))},
		"a capture starts in mid-flow": {steps: []step{down(ack(mqtt.PUBACK, 7)), suback(0), up(message(1, 3, true, "x")), pong}, midstream: true},
	} {
		if diff := cmp.Diff(c.want, blame(c.steps, c.midstream)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

// Whatever is missing from the trace of two sound peers, nobody is blamed.
func TestMonitorBlamesNobodyAcrossAGap(t *testing.T) {
	for _, spec := range brokerSpecs() {
		if !strings.Contains(spec.ID, "/qos") && !strings.Contains(spec.ID, "/order/") && !strings.Contains(spec.ID, "/retry/") {
			continue
		}
		events := spectest.Run(spec).Trace.Events
		replay := func(lost int) (found []specs.Violation) {
			w := newWatch(spec.Suite, func(v specs.Violation) { found = append(found, v) })
			for i, e := range events {
				if i == lost && e.Kind == netem.Packet {
					e.Kind, e.Data = netem.Gap, nil
				}
				w.Observe(&e)
			}
			return found
		}
		if whole := replay(-1); len(whole) > 0 {
			if len(spec.Enforced) == 0 && !strings.Contains(spec.Title, "closes on") {
				t.Errorf("%s: our own traffic breaks %s: %s", spec.ID, whole[0].Requirement, whole[0].Seen)
			}
			continue
		}
		for lost := range min(len(events), 80) {
			if found := replay(lost); len(found) > 0 {
				t.Errorf("%s without event %d: the %v is blamed for %s: %s", spec.ID, lost+1, found[0].Side, found[0].Requirement, found[0].Seen)
			}
		}
	}
}

func BenchmarkMonitor(b *testing.B) {
	for _, suite := range suites {
		for qos := range mqtt.QoS(3) {
			b.Run(suite.Name+"/qos"+string('0'+byte(qos)), func(b *testing.B) {
				v, flow := suite.Format.(mqtt.Version), &netem.Flow{Info: &netem.Info{}}
				w := newWatch(suite, func(v specs.Violation) { b.Fatal(v.Seen) })
				event := func(s step) *netem.Event {
					return &netem.Event{Flow: flow, Kind: s.kind, From: s.from, Data: v.Encode(s.packet)}
				}
				w.Observe(event(login[0]))
				w.Observe(event(login[1]))
				var events []*netem.Event
				for _, kind := range [][]mqtt.Type{{mqtt.PUBLISH}, {mqtt.PUBLISH, mqtt.PUBACK}, {mqtt.PUBLISH, mqtt.PUBREC, mqtt.PUBREL, mqtt.PUBCOMP}}[qos] {
					for id := uint16(1); id <= 1000; id++ {
						switch kind {
						case mqtt.PUBLISH:
							events = append(events, event(up(message(qos, id, false, strings.Repeat("x", 64)))))
						case mqtt.PUBREL:
							events = append(events, event(up(ack(kind, id))))
						default:
							events = append(events, event(down(ack(kind, id))))
						}
					}
				}
				for i := 0; b.Loop(); i++ {
					w.Observe(events[i%len(events)])
				}
			})
		}
	}
}
