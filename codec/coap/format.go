package coap

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
)

var _ codec.Format = Format{}

// Type names a datagram by its type, "CON", and a frame by its code: "GET", "2.05", "CSM".
func (f Format) Type(_ codec.Side, packet []byte) string {
	switch {
	case !f.Stream && len(packet) >= 4:
		return Type(packet[0] >> 4 & 3).String()
	case f.Stream && len(packet) > 0 && len(packet) > 1+extension(packet[0]>>4):
		return shortNames[packet[1+extension(packet[0]>>4)]]
	}
	return "malformed"
}

// strict decodes a message and holds its sender to every rule that one message can show.
func (f Format) strict(m *Message, packet []byte) error {
	if err := f.Decode(m, packet); err != nil {
		return err
	}
	return f.Check(m)
}

// Recode decodes a message strictly and encodes the result.
func (f Format) Recode(_ codec.Side, packet []byte) ([]byte, error) {
	m := Message{Options: make(Options, 0, 8)}
	if err := f.strict(&m, packet); err != nil {
		return nil, err
	}
	return f.Append(make([]byte, 0, len(packet)), &m), nil
}

// Dissect shows a message field by field.
func (f Format) Dissect(from codec.Side, packet []byte) (codec.Dissection, error) {
	var m Message
	err := f.strict(&m, packet)
	if rule := codec.RuleOf(err); f.Type(from, packet) == "malformed" || f.Stream && (rule == RuleFrameLength || rule == RuleZeroLen || rule == RuleTokenLength) {
		return codec.Dissection{Summary: f.Type(from, packet) + " " + codec.Brief(packet)}, err
	}
	fields := []codec.Field{{Name: "Code", Value: m.Code.String()}}
	if !f.Stream {
		fields = []codec.Field{
			codec.Fieldf("Version", "%d", packet[0]>>6), {Name: "Type", Value: m.Type.String()},
			fields[0], codec.Fieldf("Message ID", "%d", m.ID),
		}
	}
	if len(m.Token) > 0 {
		fields = append(fields, codec.Fieldf("Token", "0x%x", m.Token))
	}
	for _, o := range m.Options {
		fields = append(fields, codec.Field{Name: o.Number.Name(m.Code), Value: o.show(m.Code, codec.Show)})
	}
	if len(m.Payload) > 0 {
		fields = append(fields, codec.Field{Name: "Payload", Value: codec.Show(m.Payload)})
	}
	return codec.Dissection{Summary: f.Summary(m), Fields: fields}, err
}

// Summary is the message's line in a transcript: `CON GET /temp id=7 token=0x2a Observe=0`.
func (f Format) Summary(m Message) string {
	var words []string
	if !f.Stream {
		words = append(words, m.Type.String())
	}
	if f.Stream || m.Code != Empty {
		words = append(words, m.Code.String())
	}
	options := m.Options
	if m.Code.IsRequest() && !options.Has(ProxyURI) {
		const most = 120
		target := options.Target()
		if len(target) > most {
			target = target[:most] + "…"
		}
		words, options = append(words, target), options.Without(URIPath, URIQuery)
	}
	if !f.Stream {
		words = append(words, "id="+strconv.Itoa(int(m.ID)))
	}
	if len(m.Token) > 0 {
		words = append(words, fmt.Sprintf("token=0x%.32x", m.Token))
	}
	for i, o := range options {
		if i == 16 {
			words = append(words, "…")
			break
		}
		words = append(words, strings.TrimSuffix(o.Number.Name(m.Code)+"="+o.show(m.Code, codec.Brief), "="))
	}
	if len(m.Payload) > 0 {
		words = append(words, "payload="+codec.Brief(m.Payload))
	}
	return strings.Join(words, " ")
}

func (o Option) show(in Code, render func([]byte) string) string {
	switch d := Define(in, o.Number); {
	case d != nil && d.Kind == Text:
		return render(o.Value)
	case d == nil || d.Kind == Opaque || !d.fits(o.Value):
		if len(o.Value) > 32 {
			return render(o.Value)
		}
		return fmt.Sprintf("%#x", o.Value)
	case o.Number == Block1 || o.Number == Block2:
		return o.Block().String()
	}
	return strconv.FormatUint(uint64(o.Uint()), 10)
}

// Redact masks credentials in queries and in Proxy-Uri. CoAP has no login of
// its own, and its tokens only match responses to requests.
func (f Format) Redact(_ codec.Side, packet []byte) {
	if len(packet) == 0 {
		return
	}
	// The walk is its own, because a decoder stops at an option that is cut short.
	header := 4
	if f.Stream {
		header = 2 + extension(packet[0]>>4)
	}
	n, rest := extended(int(packet[0]&15), packet[min(header, len(packet)):])
	rest = rest[min(max(n, 0), len(rest)):]
	for number := 0; len(rest) > 0 && rest[0] != payloadMarker; {
		head := rest[0]
		delta, after := extended(int(head>>4), rest[1:])
		n, rest = extended(int(head&15), after)
		value := rest[:min(max(n, 0), len(rest))]
		rest = rest[len(value):]
		number += delta
		switch number {
		case int(URIQuery), int(LocationQuery):
			maskArgument(value)
		case int(ProxyURI):
			maskURI(value)
		}
	}
}

func maskArgument(argument []byte) {
	name, value, _ := bytes.Cut(argument, []byte("="))
	if len(value) > 0 && (codec.NamesSecret(name) || strings.EqualFold(string(name), "key")) {
		codec.Mask(value)
	}
}

func maskURI(uri []byte) {
	front, query, _ := bytes.Cut(uri, []byte("?"))
	for argument := range bytes.SplitSeq(query, []byte("&")) {
		maskArgument(argument)
	}
	_, authority, _ := bytes.Cut(front, []byte("//"))
	authority, _, _ = bytes.Cut(authority, []byte("/"))
	if at := bytes.LastIndexByte(authority, '@'); at >= 0 {
		_, password, _ := bytes.Cut(authority[:at], []byte(":"))
		codec.Mask(password)
	}
}

// Recognise says how surely data is CoAP. Nothing in a message names the
// protocol, so it takes a CSM, or known options that all parse, to be likely.
func (f Format) Recognise(_ codec.Side, data []byte) codec.Confidence {
	n, err := f.Split(data, 0)
	var m Message
	if err != nil || n > len(data) || f.Decode(&m, data[:n]) != nil || !m.Code.Known() || f.Stream && m.Code == Empty {
		return codec.Foreign
	}
	for i := range m.Options {
		if !m.Recognised(i) {
			return codec.Plausible
		}
	}
	if f.Check(&m) == nil && (m.Code == CSM && len(m.Token)+len(m.Payload) == 0 || !f.Stream && len(m.Options) > 0) {
		return codec.Likely
	}
	return codec.Plausible
}
