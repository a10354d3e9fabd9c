package coap

import (
	"bytes"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/sim"
)

var (
	serverQuirks = sim.NewQuirks(func(q *sim.Quirks[parts]) { listQuirks(sides{server: list{q}, both: list{q}}) })
	clientQuirks = sim.NewQuirks(func(q *sim.Quirks[parts]) { listQuirks(sides{client: list{q}, both: list{q}}) }, applicationDefects)
)

func listQuirks(of sides) {
	for _, group := range []func(sides){
		formatDefects, transmissionDefects, optionDefects, methodDefects, discoveryDefects, proxyDefects,
		serverObserveDefects, clientObserveDefects, serverBlockDefects, serverHistoryDefects, serverBreadthDefects, clientBlockDefects, streamDefects, groupDefects, variants,
	} {
		group(of)
	}
}

// sides lets one group list the quirks of both peers. The list of the peer that is not being made is empty, and takes nothing.
type sides struct{ server, client, both list }

type list struct{ quirks *sim.Quirks[parts] }

// change is what a quirk does to a peer's parts.
type change = func(*parts)

func together(changes []change) change {
	return func(p *parts) {
		for _, c := range changes {
			c(p)
		}
	}
}

func (l list) defect(name, summary, breaks string, changes ...change) {
	if l.quirks != nil {
		l.quirks.Defect(name, summary, breaks, together(changes))
	}
}

func (l list) defectUnderLoad(name, summary, breaks string, changes ...change) {
	if l.quirks != nil {
		l.quirks.DefectUnderLoad(name, summary, breaks, together(changes))
	}
}

func (l list) variant(name, summary string, changes ...change) {
	if l.quirks != nil {
		l.quirks.Variant(name, summary, together(changes))
	}
}

// wire is a quirk's view of one connection, in decoded messages.
type wire struct {
	*sim.Shim
	format          coap.Format
	toNet, toPeer   func([]byte)
	dropped         bool
	asked, answered map[string]coap.Message // the latest request and response with each token, either way
	// What a quirk remembers.
	count    int
	madeUpID uint16
	kept     coap.Message
	seen     map[uint16]coap.Message
}

// edit may change a message on its way, drop it, and send or deliver others.
type edit func(w *wire, m *coap.Message)

func (w *wire) drop()                  { w.dropped = true }
func (w *wire) send(m coap.Message)    { w.toNet(w.format.Encode(m)) }
func (w *wire) deliver(m coap.Message) { w.toPeer(w.format.Encode(m)) }

// request returns the request that a message answers.
func (w *wire) request(m *coap.Message) coap.Message { return w.asked[string(m.Token)] }

// answer sends an Empty Acknowledgement or Reset in place of handling a datagram.
func (w *wire) answer(m *coap.Message, with coap.Type) {
	w.drop()
	w.send(coap.Message{Type: with, ID: m.ID})
}

// refuse answers a request with an error in place of serving it.
func (w *wire) refuse(m *coap.Message, code coap.Code) {
	w.drop()
	w.send(coap.Message{Type: map[coap.Type]coap.Type{coap.CON: coap.ACK, coap.NON: coap.NON}[m.Type], Code: code, ID: m.ID, Token: m.Token})
}

// again reports whether a Confirmable or Non-confirmable message has passed this way before.
func (w *wire) again(m *coap.Message) bool {
	if w.format.Stream || m.Type.IsReply() {
		return false
	}
	_, before := w.seen[m.ID]
	w.seen[m.ID] = *m
	return before
}

func (w *wire) pass(data []byte, e edit, on func([]byte)) {
	m, err := w.format.Parse(data)
	if err != nil {
		on(data)
		return
	}
	if max(len(w.asked), len(w.answered), len(w.seen)) > 1024 {
		clear(w.asked)
		clear(w.answered)
		clear(w.seen)
	}
	original := m.Clone()
	if m.Code.IsRequest() {
		w.asked[string(m.Token)] = original
	}
	outer := w.dropped
	w.dropped = false
	if e != nil {
		e(w, &m)
	}
	if original.Code.IsResponse() {
		w.answered[string(original.Token)] = original
	}
	dropped := w.dropped
	w.dropped = outer
	if !dropped {
		on(w.format.Encode(m))
	}
}

func newWire(s *sim.Shim) *wire {
	return &wire{
		Shim: s, format: formatOf(s.Port.Info()), toNet: s.OnSend, toPeer: s.OnReceive,
		asked: map[string]coap.Message{}, answered: map[string]coap.Message{}, seen: map[uint16]coap.Message{},
	}
}

func editing(in, out edit) sim.Wrap {
	return func(s *sim.Shim) {
		w := newWire(s)
		s.OnReceive = func(packet []byte) { w.pass(packet, in, w.toPeer) }
		s.OnSend = func(data []byte) { w.pass(data, out, w.toNet) }
	}
}

// inOut edits what a peer receives and sends; in and out edit one of the two.
func inOut(in, out edit) change { return func(p *parts) { p.Wrap(editing(in, out)) } }
func in(e edit) change          { return inOut(e, nil) }
func out(e edit) change         { return inOut(nil, e) }

// upstream edits what a proxy receives from origins and sends to them.
func upstream(in, out edit) change { return func(p *parts) { p.upstream.Wrap(editing(in, out)) } }

// when limits an edit to some messages.
func when(applies func(*coap.Message) bool, e edit) edit {
	return func(w *wire, m *coap.Message) {
		if applies(m) {
			e(w, m)
		}
	}
}

func is(code coap.Code) func(*coap.Message) bool {
	return func(m *coap.Message) bool { return m.Code == code }
}

func has(n coap.Number) func(*coap.Message) bool {
	return func(m *coap.Message) bool { return !m.Code.IsSignal() && m.Options.Has(n) }
}

func isRequest(m *coap.Message) bool  { return m.Code.IsRequest() }
func isResponse(m *coap.Message) bool { return m.Code.IsResponse() }

// isNotification leaves out a piggybacked first response.
func isNotification(m *coap.Message) bool {
	return m.Code.IsResponse() && m.Options.Has(coap.Observe) && m.Type != coap.ACK
}

func drop(w *wire, _ *coap.Message) { w.drop() }

func set(options ...coap.Option) edit {
	return func(_ *wire, m *coap.Message) { *m = m.With(options...) }
}

func add(options ...coap.Option) edit {
	return func(_ *wire, m *coap.Message) { m.Options = m.Options.Add(options...) }
}

func strip(numbers ...coap.Number) edit {
	return func(_ *wire, m *coap.Message) { *m = m.Without(numbers...) }
}

func twice(n coap.Number) edit {
	return func(_ *wire, m *coap.Message) { m.Options = m.Options.Add(m.Options.Only(n)...) }
}

func recode(code coap.Code) edit { return func(_ *wire, m *coap.Message) { m.Code = code } }

func refuse(code coap.Code) edit {
	return when(isRequest, func(w *wire, m *coap.Message) { w.refuse(m, code) })
}

// inBlock edits a Block option where there is one.
func inBlock(n coap.Number, f func(w *wire, m *coap.Message, b *coap.Block)) edit {
	return when(has(n), func(w *wire, m *coap.Message) {
		b, _ := m.Options.Block(n)
		f(w, m, &b)
		*m = m.With(n.Block(b))
	})
}

// unknown makes a peer stumble over options: it takes each that matches for an unknown critical one.
func unknown(matches func(m *coap.Message, i int) bool) change {
	return in(func(_ *wire, m *coap.Message) {
		for i := range m.Options {
			if !m.Code.IsSignal() && matches(m, i) {
				m.Options = m.Options.Add(coap.Number(65533).Bytes(nil))
				return
			}
		}
	})
}

// garbled handles the packets that cannot be decoded for a rule. m is what could be read.
func garbled(rule string, handle func(w *wire, m *coap.Message, packet []byte)) change {
	return func(p *parts) {
		p.Wrap(func(s *sim.Shim) {
			w := newWire(s)
			s.OnReceive = func(packet []byte) {
				if m, err := w.format.Parse(packet); codec.RuleOf(err) == rule && len(packet) >= 4 {
					handle(w, &m, bytes.Clone(packet))
				} else {
					w.toPeer(packet)
				}
			}
		})
	}
}

// mangled changes the bytes of the datagrams that a peer sends.
func mangled(f func(m coap.Message, data []byte) []byte) change {
	return func(p *parts) {
		p.Wrap(func(s *sim.Shim) {
			w := newWire(s)
			s.OnSend = func(data []byte) {
				if m, err := w.format.Parse(data); err == nil && !w.format.Stream {
					data = f(m, bytes.Clone(data))
				}
				w.toNet(data)
			}
		})
	}
}

// handling wraps a server's handler.
func handling(wrap func(p *parts, x *Exchange, next Handler)) change {
	return func(p *parts) {
		p.handlers = append(p.handlers, func(next Handler) Handler { return func(x *Exchange) { wrap(p, x, next) } })
	}
}
