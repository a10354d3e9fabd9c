package amqp10

import (
	"bytes"
	"fmt"
	"strconv"
	"sync"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

const (
	historyHeader      = wire.String("drill")
	annotation         = wire.Symbol("x-opt-mqdrill")
	modifiedAnnotation = wire.String("modified")
	// These are the bodies of decoys, which no consumer may get.
	abortedText = "an aborted message"
	unheardText = "an unheard message"
)

// isDecoy reports, and holds against the broker, a delivery of what it had to discard.
func (s *session) isDecoy(d *delivery) bool {
	switch {
	case bytes.Contains(d.Payload, []byte(abortedText)):
		s.breach(unfinished, "nothing of a message that was aborted", "it was delivered")
	case bytes.Contains(d.Payload, []byte(unheardText)):
		s.breach("AMQP10-2.6.13-1", "nothing of a resumed delivery of which it had no record", "it was delivered")
	default:
		return false
	}
	return true
}

func typeNames() (names []string) {
	for t := wire.TypeNull; t <= wire.TypeDescribed; t++ {
		names = append(names, t.String())
	}
	return names
}

// encodingsByName returns each encoding of each type, by the type's name.
var encodingsByName = sync.OnceValue(func() map[string]wire.List {
	all := map[string]wire.List{}
	for t := wire.TypeNull; t <= wire.TypeDescribed; t++ {
		all[t.String()] = encodings(t)
	}
	return all
})

// payloadOf encodes a message.
func payloadOf(m *queues.Message) []byte {
	var message wire.Message
	if m.Header != "" {
		message.ApplicationProperties = wire.Map{{Key: historyHeader, Value: wire.String(m.Header)}}
	}
	header := wire.Header{Durable: m.Durable}
	if m.TTL > 0 {
		header.TTL = wire.Some(uint32(m.TTL) * 1000)
	}
	if m.Step.Has("priority") {
		header.Priority = wire.Some(uint8(m.Step.Int("priority", 0)))
	}
	if header != (wire.Header{}) {
		message.Header = &header
	}
	content := wire.Binary(m.Body)
	switch body := m.Step.Text("body"); {
	case m.Step.Has("typed"):
		message.Value = append(wire.List{content}, encodingsByName()[m.Step.Text("typed")]...)
	case body == "value":
		message.Value = content
	case body == "sequences":
		message.Sequences = []wire.List{{content, wire.Int(1)}, {wire.Boolean(true)}}
	case body == "two-data":
		message.Data = [][]byte{m.Body[:len(m.Body)/2], m.Body[len(m.Body)/2:]}
	case m.Step.Text("sections") == "wide":
		beforeData := bytes.TrimSuffix(textWith(message, ""), text(""))
		return wire.AppendValue(beforeData, section(wire.DescData, wire.Wide(content)))
	default:
		message.Data = [][]byte{m.Body}
	}
	if m.Step.Text("sections") == "all" {
		properties := *allProperties
		if message.Data == nil { // 3.2.4 has these only for data
			properties.ContentType, properties.ContentEncoding = "", ""
		}
		message.Properties, message.MessageAnnotations = &properties, entry(annotation, wire.String("kept"))
	}
	return message.Bytes()
}

// contentOf returns the part of a message's body by which the checker knows it.
func contentOf(m *wire.Message) []byte {
	if len(m.Data) > 0 {
		return bytes.Join(m.Data, nil)
	}
	first := m.Value
	if len(m.Sequences) > 0 {
		first = m.Sequences[0]
	}
	if list, ok := first.(wire.List); ok && len(list) > 0 {
		first = list[0]
	}
	content, _ := first.(wire.Binary)
	return content
}

// compareSections judges all that has come with a message whose step says how it is made up.
func compareSections(m *queues.Message, d *delivery) *reports.Failure {
	if !m.Step.Has("sections") && !m.Step.Has("body") && !m.Step.Has("typed") {
		return nil
	}
	payload, got := payloadOf(m), d.message()
	sent, _ := wire.DecodeMessage(payload)
	switch {
	case got.Properties != nil && sent.Properties == nil:
		return &reports.Failure{Requirement: "AMQP10-3.2-2", Acceptable: "no section that the sender left out", Seen: "a message with properties"}
	case !bytes.Equal(wire.Bare(payload), wire.Bare(d.Payload)):
		rule := "AMQP10-3.2-1"
		if bytes.Equal(wire.Bare(sent.Bytes()), wire.Bare(got.Bytes())) {
			rule = "AMQP10-3.2-3"
		}
		acceptable := fmt.Sprintf("the %d bytes of the bare message unchanged", len(wire.Bare(payload)))
		return &reports.Failure{Requirement: rule, Acceptable: acceptable, Seen: fmt.Sprint(len(wire.Bare(d.Payload)), " others")}
	case sent.MessageAnnotations != nil && got.MessageAnnotations.Get(annotation) == nil:
		return &reports.Failure{Requirement: "AMQP10-3.2.3-1", Acceptable: "the message annotation " + string(annotation), Seen: "a message without it"}
	case !m.Step.Has("priority") && d.header().Priority.Or(wire.DefaultPriority) != wire.DefaultPriority:
		return &reports.Failure{Requirement: "AMQP10-3.2.1-1", Acceptable: "the default priority", Seen: strconv.Itoa(int(d.header().Priority.Value))}
	}
	return nil
}
