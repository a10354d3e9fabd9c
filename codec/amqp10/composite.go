package amqp10

import (
	"math"

	"github.com/mqdrill/mqdrill/codec"
)

// Descriptor is the numeric descriptor of a type that the standard defines.
type Descriptor uint8

// The descriptors. The zero Descriptor stands for one that the standard does not define.
const (
	DescOpen                  Descriptor = 0x10
	DescBegin                 Descriptor = 0x11
	DescAttach                Descriptor = 0x12
	DescFlow                  Descriptor = 0x13
	DescTransfer              Descriptor = 0x14
	DescDisposition           Descriptor = 0x15
	DescDetach                Descriptor = 0x16
	DescEnd                   Descriptor = 0x17
	DescClose                 Descriptor = 0x18
	DescError                 Descriptor = 0x1d
	DescReceived              Descriptor = 0x23
	DescAccepted              Descriptor = 0x24
	DescRejected              Descriptor = 0x25
	DescReleased              Descriptor = 0x26
	DescModified              Descriptor = 0x27
	DescSource                Descriptor = 0x28
	DescTarget                Descriptor = 0x29
	DescDeleteOnClose         Descriptor = 0x2b
	DescDeleteOnNoLinks       Descriptor = 0x2c
	DescDeleteOnNoMessages    Descriptor = 0x2d
	DescDeleteOnNeither       Descriptor = 0x2e
	DescCoordinator           Descriptor = 0x30
	DescDeclare               Descriptor = 0x31
	DescDischarge             Descriptor = 0x32
	DescDeclared              Descriptor = 0x33
	DescTransactionalState    Descriptor = 0x34
	DescSASLMechanisms        Descriptor = 0x40
	DescSASLInit              Descriptor = 0x41
	DescSASLChallenge         Descriptor = 0x42
	DescSASLResponse          Descriptor = 0x43
	DescSASLOutcome           Descriptor = 0x44
	DescHeader                Descriptor = 0x70
	DescDeliveryAnnotations   Descriptor = 0x71
	DescMessageAnnotations    Descriptor = 0x72
	DescProperties            Descriptor = 0x73
	DescApplicationProperties Descriptor = 0x74
	DescData                  Descriptor = 0x75
	DescSequence              Descriptor = 0x76
	DescValue                 Descriptor = 0x77
	DescFooter                Descriptor = 0x78
)

var descriptorNames = [256]string{
	DescOpen: "open", DescBegin: "begin", DescAttach: "attach", DescFlow: "flow", DescTransfer: "transfer",
	DescDisposition: "disposition", DescDetach: "detach", DescEnd: "end", DescClose: "close", DescError: "error",
	DescReceived: "received", DescAccepted: "accepted", DescRejected: "rejected", DescReleased: "released",
	DescModified: "modified", DescSource: "source", DescTarget: "target",
	DescDeleteOnClose: "delete-on-close", DescDeleteOnNoLinks: "delete-on-no-links",
	DescDeleteOnNoMessages: "delete-on-no-messages", DescDeleteOnNeither: "delete-on-no-links-or-messages",
	DescCoordinator: "coordinator", DescDeclare: "declare", DescDischarge: "discharge", DescDeclared: "declared",
	DescTransactionalState: "transactional-state",
	DescSASLMechanisms:     "sasl-mechanisms", DescSASLInit: "sasl-init", DescSASLChallenge: "sasl-challenge",
	DescSASLResponse: "sasl-response", DescSASLOutcome: "sasl-outcome",
	DescHeader: "header", DescDeliveryAnnotations: "delivery-annotations", DescMessageAnnotations: "message-annotations",
	DescProperties: "properties", DescApplicationProperties: "application-properties", DescData: "data",
	DescSequence: "amqp-sequence", DescValue: "amqp-value", DescFooter: "footer",
}

func (d Descriptor) String() string { return descriptorNames[d] }

// Symbol returns the symbolic descriptor, such as "amqp:open:list".
func (d Descriptor) Symbol() Symbol {
	source := "list"
	switch d {
	case DescDeliveryAnnotations, DescMessageAnnotations, DescApplicationProperties, DescFooter:
		source = "map"
	case DescData:
		source = "binary"
	case DescValue:
		source = "*"
	}
	return Symbol("amqp:" + d.String() + ":" + source)
}

var symbolicDescriptors = func() map[Symbol]Descriptor {
	m := map[Symbol]Descriptor{}
	for d, name := range descriptorNames {
		if name != "" {
			m[Descriptor(d).Symbol()] = Descriptor(d)
		}
	}
	return m
}()

// DescriptorOf returns the standard's descriptor that a ulong or a symbol stands for, or 0.
func DescriptorOf(descriptor Value) Descriptor {
	switch v := descriptor.(type) {
	case Ulong:
		if v <= math.MaxUint8 && descriptorNames[v] != "" {
			return Descriptor(v)
		}
	case Symbol:
		return symbolicDescriptors[v]
	}
	return 0
}

// descriptor reads the value that follows the constructor of a described type.
func (d *decoder) descriptor() Descriptor {
	if len(d.data) > 1 && Code(d.data[0]) == CodeSmallUlong && descriptorNames[d.data[1]] != "" {
		return Descriptor(d.take(2)[1])
	}
	return DescriptorOf(d.value())
}

func appendDescriptor(b []byte, d Descriptor) []byte {
	return append(b, byte(CodeDescribed), byte(CodeSmallUlong), byte(d))
}

// Composite is a type with named fields, which travels as a described list (1.4).
type Composite interface {
	Descriptor() Descriptor
	// fields names each field once, in order, for reading, writing and showing alike.
	fields(w *walker)
}

// Encode returns a composite as a value, for a place that takes any value.
func Encode(c Composite) Raw {
	w := walker{mode: writing}
	w.write(c)
	return w.out
}

type mode uint8

const (
	reading mode = iota
	writing
	showing
)

// walker visits the fields of composites, to read, write or show them.
type walker struct {
	decoder
	mode  mode
	list  cursor
	out   []byte
	shown []codec.Field
}

// cursor is the walker's place in one composite's list.
type cursor struct {
	left        int  // reading: the items not yet read
	null        bool // reading: whether the last field was null
	count, kept int  // writing: the items so far, and those up to the last that is not null
}

// beginRead steps into the list that follows a composite's descriptor.
func (w *walker) beginRead(d Descriptor) (c Code, after []byte) {
	c = w.code()
	if c.Type() != TypeList {
		w.field = d.String()
		w.fail("AMQP10-1.4-1", "is encoded as a %s, not a list", c.Type())
	}
	w.list.left, after = w.enter(c)
	return c, after
}

// endRead steps out of it. Items past the known fields are left to a later revision.
func (w *walker) endRead(c Code, after []byte) {
	for ; w.list.left > 0 && !w.lost; w.list.left-- {
		w.value()
	}
	w.leave(c, after)
}

func (w *walker) read(c Composite) {
	outer := w.list
	code, after := w.beginRead(c.Descriptor())
	c.fields(w)
	w.endRead(code, after)
	w.list = outer
}

func (w *walker) beginWrite(d Descriptor) (start int) {
	w.out = openCompound(appendDescriptor(w.out, d), CodeList8)
	w.list = cursor{}
	return len(w.out) - shortHead
}

func (w *walker) endWrite(start int) { w.out = closeCompound(w.out, start, w.list.kept) }

func (w *walker) write(c Composite) {
	if e, ok := c.(*Extension); ok {
		w.out = AppendValue(w.out, e.Described)
		return
	}
	outer := w.list
	start := w.beginWrite(c.Descriptor())
	c.fields(w)
	w.endWrite(start)
	w.list = outer
}

// show returns a composite's fields that are not null.
func show(c Composite) []codec.Field {
	w := walker{mode: showing}
	c.fields(&w)
	return w.shown
}
