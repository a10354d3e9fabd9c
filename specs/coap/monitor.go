package coap

import (
	"bytes"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// watched lists the requirements that the monitor can pass.
var watched = strings.Fields(`
	RFC7252-3-1 RFC7252-3-3 RFC7252-3-6 RFC7252-3-7 RFC7252-3.1-1 RFC7252-3.2-1 RFC7252-4.1-1
	RFC7252-4.2-2 RFC7252-4.2-3 RFC7252-4.2-4 RFC7252-4.2-7 RFC7252-4.2-9 RFC7252-4.2-10 RFC7252-4.2-11
	RFC7252-4.3-1 RFC7252-4.3-2 RFC7252-4.4-2 RFC7252-4.5-1 RFC7252-4.6-1 RFC7252-4.8.1-3
	RFC7252-5.2.2-1 RFC7252-5.2.2-2 RFC7252-5.3.1-1 RFC7252-5.4-1 RFC7252-5.4.5-1 RFC7252-5.5-1 RFC7252-5.5.2-1
	RFC7252-5.8.1-1 RFC7252-5.8.2-2 RFC7252-5.8.4-1 RFC7252-5.9.1.3-1
	RFC7252-5.10-1 RFC7252-5.10.1-1 RFC7252-5.10.2-4 RFC7252-5.10.4-1 RFC7252-5.10.6.1-1 RFC7252-5.10.7-2 RFC7252-7.2.1-1
	RFC7252-8.1-1 RFC7252-8.2.1-1
	RFC7641-3.3.1-2 RFC7641-3.6-1 RFC7641-4.1-3 RFC7641-4.1-5 RFC7641-4.2-2 RFC7641-4.2-5 RFC7641-4.2-7 RFC7641-4.2-8
	RFC7641-4.4-1 RFC7641-4.4-2 RFC7641-4.4-3 RFC7641-6-1 RFC7641-6-2
	RFC7959-2.1-2 RFC7959-2.2-1 RFC7959-2.2-3 RFC7959-2.3-1 RFC7959-2.3-2 RFC7959-2.3-3 RFC7959-2.3-4 RFC7959-2.3-5 RFC7959-2.3-7
	RFC7959-2.4-1 RFC7959-2.4-2 RFC7959-2.4-3 RFC7959-2.6-1 RFC7959-2.10-1 RFC7959-4-1 RFC7959-4-3
	RFC6690-2-1 RFC6690-3.1-1 RFC6690-3.2-1 RFC6690-3.3-2 RFC6690-4-2
	RFC8323-3.3-1 RFC8323-4.2-1 RFC8323-4.2-2 RFC8323-4.3-1 RFC8323-5.3.1-1 RFC8323-5.6-1 RFC8323-5.6-2`)

// monitor holds CoAP's rules. Either end of a flow may send requests, so each
// rule is charged to whoever sent the message, not to "the client".
//
// A capture may lack any datagram, so no rule rests on a datagram being absent.
// Those that must are in the specs, which know what they sent.
type monitor struct {
	w          *specs.Watch
	parameters coap.Parameters
	longTokens bool

	// These span flows: the latest deletion of each resource, and the latest frame that may have created it.
	deletions recent[place, *deletion]
	created   recent[place, int]
}

// newMonitor returns CoAP's monitor. A suite that rides on CoAP gives it a watch
// whose catalogue holds CoAP's entries. Settings that the watch lacks have their defaults.
func newMonitor(w *specs.Watch) specs.Monitor {
	return &monitor{w: w, parameters: peers.ParametersOf(w.Values), longTokens: w.Values[longTokens.Key] == "true"}
}

// flow is the state of one conversation, with the event in hand.
type flow struct {
	*monitor
	format coap.Format
	sides  [2]side
	blind  bool // some of a stream was not seen

	e          *netem.Event
	m          coap.Message
	from, peer *side
}

// side is what one end has sent.
type side struct {
	messages recent[uint16, *message] // Confirmable and Non-confirmable
	replies  recent[uint16, sentReply]
	// foreign is set while its latest datagram is of another version, and garbled once one was malformed in another way.
	foreign, garbled bool
	open             []*message // Confirmable, and not seen to be answered
	// excused is set once a resend has been put down to an answer that the capture missed.
	excused  bool
	requests recent[string, *request]
	// Its observations of the other end's resources, by token, and its transfers, by request.
	observations       recent[string, *observation]
	downloads, uploads recent[string, *transfer]
	stream
}

// recent is a map that forgets its oldest entries.
type recent[K comparable, V any] struct{ young, old map[K]V }

func (r *recent[K, V]) get(k K) V {
	if v, ok := r.young[k]; ok {
		return v
	}
	return r.old[k]
}

func (r *recent[K, V]) put(k K, v V) {
	const generation = 512
	if r.young == nil || len(r.young) >= generation {
		r.old, r.young = r.young, map[K]V{}
	}
	r.young[k] = v
}

func (mon *monitor) Flow(nf *netem.Flow) func(*netem.Event) {
	format := coap.Format{Stream: nf.Transport != netem.UDP, WebSocket: nf.WholeMessages, LongTokens: mon.longTokens}
	f := &flow{monitor: mon, format: format, blind: nf.Midstream}
	return func(e *netem.Event) {
		switch e.Kind {
		case netem.Packet:
			f.e, f.from, f.peer = e, &f.sides[e.From], &f.sides[e.From.Other()]
			f.packet()
		case netem.Gap:
			f.unframed(e)
			f.sides, f.blind = [2]side{}, true
		default:
		}
	}
}

func (f *flow) packet() {
	if err := f.format.Decode(&f.m, f.e.Data); err != nil {
		f.w.Illegal(f.e, err)
		f.malformed(codec.RuleOf(err))
		return
	}
	f.from.foreign = false
	sound := f.wellFormed()
	if f.format.Stream {
		f.frame(sound)
	} else {
		f.datagram(sound)
	}
}

func (f *flow) pass(ids ...string) {
	for _, id := range ids {
		f.w.Pass(f.e.From, id)
	}
}

// broken passes a requirement for the sender of the message in hand, or reports true for the caller to fail it.
func (f *flow) broken(id string, ok bool) bool { return f.w.Broken(f.e.From, id, ok) }

// fail charges the sender with the message in hand, which the failure quotes.
func (f *flow) fail(id, acceptable string) {
	f.w.Fail(f.e, f.e.From, id, acceptable, "%s", show(f.format, f.m))
}

// check is broken and fail together, for an acceptable that costs nothing to word.
func (f *flow) check(id string, ok bool, acceptable string) {
	if f.broken(id, ok) {
		f.fail(id, acceptable)
	}
}

// show words a message with its secrets masked.
func show(format coap.Format, m coap.Message) string {
	data := format.Encode(m)
	format.Redact(codec.Client, data)
	if masked, err := format.Parse(data); err == nil {
		m = masked
	} else {
		m.Options = nil
	}
	return format.Summary(m)
}

// premises are the rules that a message meets by carrying an option soundly.
var premises = map[coap.Number][]string{
	coap.URIPath:      {coap.RuleDotPath},
	coap.LocationPath: {coap.RuleDotLocation},
	coap.ProxyURI:     {coap.RuleProxyURIAlone},
	coap.Size1:        {coap.RuleOneSize},
	coap.Size2:        {coap.RuleOneSize},
	coap.Block1:       {coap.RuleOneBlock},
	coap.Block2:       {coap.RuleOneBlock},
}

// wellFormed applies the rules that one message can show, and reports whether it keeps the MUSTs among them.
func (f *flow) wellFormed() bool {
	m, sound := &f.m, true
	f.format.Faults(m, func(err error) {
		f.w.Illegal(f.e, err)
		sound = false
	})
	if !sound {
		return false
	}
	f.pass(coap.RuleTokenLength, coap.RuleTruncated, coap.RuleReservedCode)
	for _, o := range m.Options {
		f.pass(coap.RuleOptionOrder, coap.RuleUndefinedOption, coap.RuleRepeatedOption, coap.RuleOptionValue)
		f.pass(premises[o.Number]...)
		if d := coap.Define(m.Code, o.Number); d != nil && d.Kind == coap.Integer && f.broken("RFC7252-3.2-1", !bytes.HasPrefix(o.Value, []byte{0})) {
			f.w.Fail(f.e, f.e.From, "RFC7252-3.2-1", "an integer in as few bytes as it needs", "%s is 0x%x", d.Name, o.Value)
		}
	}
	switch c := m.Code; {
	case c == coap.GET || c == coap.DELETE || c == coap.Continue:
		f.pass(coap.RuleNoPayload)
	case c.IsError() && len(m.Payload) > 0 && !m.Options.Has(coap.ContentFormat):
		f.pass(coap.RuleDiagnostic)
	case c.IsResponse() && m.Options.Has(coap.ETag):
		f.pass(coap.RuleOneETag)
	}
	return true
}

// since is how long ago something happened.
func (f *flow) since(at time.Duration) time.Duration { return f.e.At - at }
