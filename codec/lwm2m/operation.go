package lwm2m

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
)

// Operation is what a CoAP request means in LwM2M. A Bootstrap-Server's Read,
// Discover, Write and Delete look like a server's, and have the same names.
type Operation uint8

// The operations. The client starts those up to Send, and a server the rest.
const (
	Unknown Operation = iota
	BootstrapRequest
	Register
	Update
	Deregister
	Send
	BootstrapFinish
	Read
	Discover
	Write
	PartialUpdate
	WriteAttributes
	Execute
	Create
	Delete
	Observe
	CancelObservation
	ReadComposite
	WriteComposite
	ObserveComposite
	CancelComposite
)

var operationNames = [...]string{
	"unknown", "Bootstrap-Request", "Register", "Update", "De-register", "Send", "Bootstrap-Finish", "Read", "Discover",
	"Write", "Partial-Update", "Write-Attributes", "Execute", "Create", "Delete", "Observe", "Cancel-Observation",
	"Read-Composite", "Write-Composite", "Observe-Composite", "Cancel-Observation-Composite",
}

func (op Operation) String() string { return operationNames[op] }

// Writes reports whether the request carries values.
func (op Operation) Writes() bool {
	return op == Write || op == PartialUpdate || op == Create || op == WriteComposite || op == Send
}

// Reads reports whether the response carries values.
func (op Operation) Reads() bool {
	return op == Read || op == Observe || op == CancelObservation || op.selects()
}

// selects reports whether the request carries a list of paths.
func (op Operation) selects() bool {
	return op == ReadComposite || op == ObserveComposite || op == CancelComposite
}

// Request is a CoAP request as LwM2M sees it.
type Request struct {
	Op Operation
	// Root is the alternate path, and Path the rest, of a server's request.
	Root string
	Path Path
}

// Message returns the request as a Confirmable CoAP message with no payload yet.
func (q Request) Message(options ...coap.Option) coap.Message {
	method, target := coap.POST, q.Root+q.Path.String()
	if q.Path.Level == RootLevel {
		target = q.Root
	}
	switch q.Op {
	case Send:
		target = "/dp"
	case BootstrapFinish:
		target = "/bs"
	case Read, Observe, CancelObservation:
		method = coap.GET
	case Discover:
		method, options = coap.GET, append(options, Links.Accept())
	case Write, WriteAttributes:
		method = coap.PUT
	case Delete:
		method = coap.DELETE
	case ReadComposite, ObserveComposite, CancelComposite:
		method = coap.FETCH
	case WriteComposite:
		method = coap.IPATCH
	default:
	}
	if q.Op == Observe || q.Op == ObserveComposite {
		options = append(options, coap.Observe.Uint(coap.Register))
	}
	return coap.Request(method, target, options...)
}

// Classify says which operation a side's message is (8.2).
func Classify(from codec.Side, m *coap.Message) (q Request) {
	if !m.Code.IsRequest() {
		return q
	}
	var last []byte
	sound, segments := true, 0
	for _, o := range m.Options {
		if o.Number != coap.URIPath || len(o.Value) == 0 {
			continue
		}
		last, segments = o.Value, segments+1
		if id, ok := parseID(o.Value); ok && q.Path.Level < ResourceInstanceLevel {
			q.Path = q.Path.Child(id)
			continue
		}
		sound = sound && q.Path.Level == RootLevel
		if from == codec.Server {
			q.Root += "/" + string(o.Value)
		}
	}
	switch {
	case from == codec.Client:
		return Request{Op: clientOperation(m, string(last), segments)}
	case m.Code == coap.POST && q.Root == "/bs" && segments == 1:
		return Request{Op: BootstrapFinish}
	case sound:
		q.Op = serverOperation(m, q.Path.Level)
	}
	if q.Root != "" && q.Path.Level == RootLevel && q.Op < ReadComposite {
		q.Op = Unknown
	}
	return q
}

func clientOperation(m *coap.Message, last string, segments int) Operation {
	first, _ := m.Options.Get(coap.URIPath)
	registered := string(first) == "rd" && segments > 1 || bytes.HasPrefix(first, []byte("rd/")) // some servers give both as one
	switch {
	case registered && m.Code == coap.DELETE:
		return Deregister
	case m.Code != coap.POST:
	case registered:
		return Update
	case last == "rd":
		return Register
	case last == "bs":
		return BootstrapRequest
	case last == "dp":
		return Send
	}
	return Unknown
}

func serverOperation(m *coap.Message, l Level) Operation {
	observing := func(plain, register, cancel Operation) Operation {
		switch n, ok := m.Options.Uint(coap.Observe); {
		case !ok:
			return plain
		case n == coap.Register:
			return register
		}
		return cancel
	}
	t, labelled := MediaTypeOf(m)
	switch m.Code {
	case coap.GET:
		if m.Options.Is(coap.Accept, coap.LinkFormat) {
			return Discover
		}
		return observing(Read, Observe, CancelObservation)
	case coap.PUT:
		if m.Options.Has(coap.URIQuery) && len(m.Payload) == 0 {
			return WriteAttributes
		}
		return Write
	case coap.POST:
		switch {
		case l == ObjectLevel:
			return Create
		case l == InstanceLevel && (labelled || len(m.Payload) > 0), l == ResourceLevel && t != Text && t.Rule() != "":
			return PartialUpdate
		}
		return Execute
	case coap.DELETE:
		return Delete
	case coap.FETCH:
		return observing(ReadComposite, ObserveComposite, CancelComposite)
	case coap.IPATCH:
		return WriteComposite
	default:
		return Unknown
	}
}

// partial reports whether a message holds only a block of its body.
func partial(m *coap.Message) bool {
	n := coap.Block2
	if m.Code.IsRequest() {
		n = coap.Block1
	}
	b, _ := m.Options.Block(n)
	return b.More || b.Num > 0
}

// Legible reports whether a message holds its whole body, and that has not been masked as a secret.
func Legible(m *coap.Message) bool {
	t, _ := MediaTypeOf(m)
	return !partial(m) && (len(m.Payload) == 0 || m.Payload[0] != '*' || t.Singular())
}

// The grammar of 5.4.5, with the spaces that its examples have.
var argumentsPattern = regexp.MustCompile(`^(\d(='[ !#-&(-\[\]-~]*')?(, ?\d(='[ !#-&(-\[\]-~]*')?)*)?$`)

// CheckArguments holds the payload of an Execute to its grammar.
func CheckArguments(payload []byte) error {
	if !argumentsPattern.Match(payload) {
		return codec.Errorf(RuleArguments, "Arguments", "are not a list such as 0,1='text'")
	}
	return nil
}

// Check holds a request to the rules that it alone can show, and returns its values, if it has any.
func (q Request) Check(m *coap.Message) (rs Records, err error) {
	switch t, _ := MediaTypeOf(m); {
	case q.Op == Unknown:
		return nil, nil
	case q.Op == Register || q.Op == Update || q.Op == BootstrapRequest:
		_, err = ParseRegistration(q.Op, m)
	case q.Op == WriteAttributes:
		_, err = ParseAttributes(m.Options.Strings(coap.URIQuery))
	case !Legible(m):
	case q.Op == Execute:
		err = CheckArguments(m.Payload)
	case q.Op == Send && m.Options.Has(coap.ContentFormat) && !t.Composite():
		err = codec.Errorf(RuleSendFormat, "Content-Format", "is %v, not SenML or LwM2M CBOR", t)
	case q.Path.Credentials() && t == Text: // a key may have been masked
	case q.Op.Writes() || q.Op.selects():
		rs, err = Core.Content(m, q.Path)
		if errors.Is(err, ErrFormat) {
			err = nil // an Object may define a format of its own
		}
	}
	if m.Type != coap.CON {
		err = cmp.Or(err, codec.Errorf(RuleConfirmable, "Type", "is %v in a %v", m.Type, q.Op))
	}
	return rs, err
}
