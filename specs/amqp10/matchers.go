package amqp10

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// is matches the packets of one type.
func is[T wire.Composite](p wire.Packet) bool {
	_, ok := p.Body.(T)
	return ok
}

// isFrame matches every AMQP frame, empty or not, and isPerformative those that are not empty.
func isFrame(p wire.Packet) bool        { return !is[*wire.ProtocolHeader](p) && !p.SASL() }
func isPerformative(p wire.Packet) bool { return isFrame(p) && p.Body != nil }
func namesError(p wire.Packet) bool     { return errorOf(p) != nil }

// errorOf returns the error in a close, an end or a detach, or nil.
func errorOf(p wire.Packet) *wire.Error {
	switch body := p.Body.(type) {
	case *wire.Close:
		return body.Error
	case *wire.End:
		return body.Error
	case *wire.Detach:
		return body.Error
	}
	return nil
}

func beHeader(want *wire.ProtocolHeader) specs.Matcher[wire.Packet] {
	return specs.Matcher[wire.Packet]{Acceptable: wire.Packet{Body: want}.String(), Test: func(p wire.Packet) (bool, string) {
		if h, ok := p.Body.(*wire.ProtocolHeader); ok {
			return *h == *want, p.String()
		}
		return false, p.Name()
	}}
}

// wrongError gives interop for a target that has objected in the wrong way, as it has let nothing through.
func wrongError(p *peer) reports.Impact {
	if p.complained() {
		return reports.Interop
	}
	return ""
}

func beClosedWith(condition wire.Symbol) specs.Matcher[*peer] {
	return specs.Matcher[*peer]{Acceptable: "close with " + string(condition), Test: func(p *peer) (bool, string) {
		return p.closedWith().Is(condition), p.reaction()
	}, Impact: wrongError}
}

func beEndedWith(conditions ...wire.Symbol) specs.Matcher[*channel] {
	return specs.Matcher[*channel]{Acceptable: "end with " + string(conditions[0]), Test: func(ch *channel) (bool, string) {
		if !ch.ended() {
			return false, ch.peer.reaction()
		}
		cause := ch.RemoteEnd().Error
		return slices.ContainsFunc(conditions, cause.Is), "it sent end with " + showError(cause)
	}, Impact: func(ch *channel) reports.Impact { return wrongError(ch.peer) }}
}

// beDetachedWith matches a link that the target has detached with an error whose condition starts so.
func beDetachedWith(condition wire.Symbol) specs.Matcher[*link] {
	return specs.Matcher[*link]{Acceptable: "detach with " + showCondition(condition), Test: func(l *link) (bool, string) {
		if !l.detached() {
			return false, l.peer.reaction()
		}
		cause := l.RemoteDetach().Error
		return startsWith(cause, condition), "it sent detach with " + showError(cause)
	}, Impact: func(l *link) reports.Impact { return wrongError(l.peer) }}
}

// The starts of several error conditions.
const (
	anyError         wire.Symbol = ""
	transactionError wire.Symbol = "amqp:transaction:"
)

func startsWith(e *wire.Error, condition wire.Symbol) bool {
	return e != nil && strings.HasPrefix(string(e.Condition), string(condition))
}

func showCondition(condition wire.Symbol) string {
	switch condition {
	case anyError:
		return "an error"
	case transactionError:
		return "a transaction error"
	}
	return string(condition)
}

func beRejectedWith(condition wire.Symbol) specs.Matcher[*delivery] {
	return specs.Matcher[*delivery]{Acceptable: "rejected with " + showCondition(condition), Test: func(d *delivery) (bool, string) {
		rejected, ok := d.State().(*wire.Rejected)
		return ok && startsWith(rejected.Error, condition), d.fate()
	}}
}

func haveState(kind wire.Descriptor) specs.Matcher[*delivery] {
	return specs.Matcher[*delivery]{Acceptable: kind.String(), Test: func(d *delivery) (bool, string) {
		return wire.KindOf(d.State()) == kind, d.fate()
	}}
}

// haveLink matches a delivery whose link matches.
func haveLink(m specs.Matcher[*link]) specs.Matcher[*delivery] {
	return specs.Matcher[*delivery]{Acceptable: m.Acceptable, Test: func(d *delivery) (bool, string) {
		ok, _ := m.Test(d.link)
		return ok, d.fate()
	}}
}

// beResumptionOf matches a delivery that takes up an earlier one.
func beResumptionOf(earlier *delivery) specs.Matcher[*delivery] {
	return specs.Matcher[*delivery]{Acceptable: "a transfer with resume and the same tag", Test: func(d *delivery) (bool, string) {
		return d.Resumed() && bytes.Equal(d.Tag(), earlier.Tag()), fmt.Sprintf("resume=%t delivery-tag=%q", d.Resumed(), d.Tag())
	}}
}

// haveMessage matches a delivery by its content.
func haveMessage(acceptable string, test func(*wire.Message) bool) specs.Matcher[*delivery] {
	return specs.Matcher[*delivery]{Acceptable: acceptable, Test: func(d *delivery) (bool, string) {
		return test(d.message()), d.message().String()
	}}
}

func haveBody(body string) specs.Matcher[*delivery] {
	m := haveMessage("the body "+codec.Brief(body), func(m *wire.Message) bool { return string(bytes.Join(m.Data, nil)) == body })
	m.Impact = func(*delivery) reports.Impact { return reports.Corruption }
	return m
}

func haveValue(v wire.Value) specs.Matcher[*delivery] {
	m := haveMessage("the value "+wire.Show(v), func(m *wire.Message) bool { return len(m.Data) == 0 && wire.Equal(m.Value, v) })
	m.Impact = func(*delivery) reports.Impact { return reports.Corruption }
	return m
}

func haveAnnotation(key wire.Symbol, v wire.Value) specs.Matcher[*delivery] {
	return haveMessage("the annotation "+string(key)+" "+wire.Show(v), func(m *wire.Message) bool { return wire.Equal(m.MessageAnnotations.Get(key), v) })
}

// fate words what became of a delivery of ours.
func (d *delivery) fate() string {
	if d.State() != nil && !d.link.peer.complained() {
		return showState(d.State())
	}
	return showState(d.State()) + "; " + d.link.peer.reaction()
}

func showState(s wire.State) string {
	switch s := s.(type) {
	case nil:
		return "no outcome"
	case *wire.Rejected:
		return "the outcome rejected, with " + showError(s.Error)
	case *wire.TransactionalState:
		return showState(s.Outcome) + " in the transaction " + codec.Brief(s.TxnID)
	}
	return "the state " + s.Descriptor().String()
}

func showError(e *wire.Error) string {
	if e == nil {
		return "no error"
	}
	return codec.Brief(e.Condition) + " " + codec.Brief(e.Description)
}
