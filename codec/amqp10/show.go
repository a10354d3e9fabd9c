package amqp10

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
)

// Show renders a value for people, with its type wherever the notation does not imply it.
func Show(v Value) string {
	var b strings.Builder
	showValue(&b, v)
	return b.String()
}

func showValue(b *strings.Builder, v Value) {
	switch v := v.(type) {
	case nil:
		b.WriteString("null")
	case Boolean:
		fmt.Fprint(b, v)
	case String:
		b.WriteString(strconv.Quote(string(v)))
	case Symbol:
		b.WriteString(":" + strconv.Quote(string(v)))
	case Binary:
		b.WriteString("binary(" + codec.Show(v) + ")")
	case Char:
		fmt.Fprintf(b, "char(%U)", rune(v))
	case Decimal32, Decimal64, Decimal128, UUID, Raw:
		fmt.Fprintf(b, "%s(%#x)", v.Type(), v)
	case List:
		showItems(b, v)
	case Array:
		b.WriteString("array")
		for _, d := range v.Descriptors {
			b.WriteString("@")
			showValue(b, d)
		}
		showItems(b, v.Items)
	case Map:
		b.WriteString("{")
		for i, p := range v {
			separate(b, i)
			showValue(b, p.Key)
			b.WriteString(": ")
			showValue(b, p.Value)
		}
		b.WriteString("}")
	case Described:
		b.WriteString("@")
		showValue(b, v.Descriptor)
		b.WriteString(" ")
		showValue(b, v.Value)
	default:
		fmt.Fprintf(b, "%s(%v)", v.Type(), v)
	}
}

func showItems(b *strings.Builder, items []Value) {
	b.WriteString("[")
	for i, v := range items {
		separate(b, i)
		showValue(b, v)
	}
	b.WriteString("]")
}

func separate(b *strings.Builder, index int) {
	if index > 0 {
		b.WriteString(", ")
	}
}

// choice names a value of an enumeration.
func choice[T ~uint8 | ~uint32](v T, names ...string) string {
	if uint64(v) < uint64(len(names)) {
		return names[v]
	}
	return strconv.FormatUint(uint64(v), 10)
}

// String returns the packet's line in a transcript.
func (p Packet) String() string { return p.dissect().Summary }

func (p Packet) dissect() codec.Dissection {
	var fields []codec.Field
	if _, header := p.Body.(*ProtocolHeader); !header && (!p.SASL() || p.Channel != 0) {
		fields = append(fields, codec.Fieldf("channel", "%d", p.Channel))
	}
	if len(p.Extended) > 0 {
		fields = append(fields, codec.Fieldf("extended-header", "%#x", p.Extended))
	}
	if p.Body != nil {
		fields = append(fields, show(p.Body)...)
	}
	if t, ok := p.Body.(*Transfer); ok && len(t.Payload) > 0 {
		fields = append(fields, showPayload(t))
	}
	return codec.Dissection{Summary: p.Name() + " " + summarise(fields), Fields: fields}
}

// summarise puts fields on one line, each cut short.
func summarise(fields []codec.Field) string {
	const mostFields, mostRunes = 16, 72
	var parts []string
	for _, f := range fields[:min(len(fields), mostFields)] {
		value := fmt.Sprintf("%.*s", mostRunes, f.Value)
		if len(value) < len(f.Value) {
			value += "…"
		}
		if len(f.Fields) > 0 {
			value += "(" + summarise(f.Fields) + ")"
		}
		parts = append(parts, f.Name+"="+value)
	}
	return strings.Join(parts, " ")
}

// showPayload shows a message by sections if the frame plainly holds all of it.
func showPayload(t *Transfer) codec.Field {
	if !t.More && t.MessageFormat == Some[uint32](0) {
		if m, err := DecodeMessage(t.Payload); err == nil {
			return codec.Field{Name: "payload", Value: "message", Fields: m.show()}
		}
	}
	return codec.Field{Name: "payload", Value: codec.Show(t.Payload)}
}

// String shows the message on one line.
func (m *Message) String() string { return summarise(m.show()) }

func (m *Message) show() []codec.Field {
	var fields []codec.Field
	add := func(when bool, d Descriptor, v Value) {
		if when {
			fields = append(fields, codec.Field{Name: d.String(), Value: Show(v)})
		}
	}
	if m.Header != nil {
		fields = append(fields, codec.Field{Name: DescHeader.String(), Value: "list", Fields: show(m.Header)})
	}
	add(m.DeliveryAnnotations != nil, DescDeliveryAnnotations, m.DeliveryAnnotations)
	add(m.MessageAnnotations != nil, DescMessageAnnotations, m.MessageAnnotations)
	if m.Properties != nil {
		fields = append(fields, codec.Field{Name: DescProperties.String(), Value: "list", Fields: show(m.Properties)})
	}
	add(m.ApplicationProperties != nil, DescApplicationProperties, m.ApplicationProperties)
	for _, data := range m.Data {
		fields = append(fields, codec.Field{Name: DescData.String(), Value: codec.Show(data)})
	}
	for _, sequence := range m.Sequences {
		add(true, DescSequence, sequence)
	}
	add(len(m.Data)+len(m.Sequences) == 0, DescValue, m.Value)
	add(m.Footer != nil, DescFooter, m.Footer)
	return fields
}
