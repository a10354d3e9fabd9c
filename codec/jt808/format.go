package jt808

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
)

// Format is JT/T 808 as a [codec.Format]. Each frame names its own edition.
type Format struct{}

// Split measures a frame. Bytes outside the flags come as packets of their own,
// so the stream is framed again from the next flag on.
func (Format) Split(data []byte, seen int) (int, error) {
	data = data[:min(len(data), maxFrame)]
	start := min(max(seen, 1), len(data))
	switch end := start + bytes.IndexByte(data[start:], Flag); {
	case end < start && len(data) == maxFrame:
		return maxFrame, nil
	case end < start:
		return 0, nil
	case data[0] != Flag || end == 1:
		return end, nil
	default:
		return end + 1, nil
	}
}

// Type returns the name of the message.
func (Format) Type(_ codec.Side, packet []byte) string {
	if len(packet) < 3 || packet[0] != Flag {
		return "unframed"
	}
	id, _ := unescape(packet[1:min(len(packet), 5)])
	return ID(bigEndian(id[:min(len(id), 2)])).String()
}

// Dissect shows each frame of the packet.
func (Format) Dissect(from codec.Side, packet []byte) (d codec.Dissection, err error) {
	var summaries []string
	for frame := range Frames(packet) {
		one, fault := dissect(from, frame)
		summaries, d.Fields, err = append(summaries, one.Summary), append(d.Fields, one.Fields...), cmp.Or(err, fault)
	}
	d.Summary = strings.Join(summaries, "; ")
	return d, err
}

func dissect(from codec.Side, frame []byte) (codec.Dissection, error) {
	f, err := DecodeFrame(frame)
	if f.Edition == 0 {
		return codec.Dissection{Summary: fmt.Sprintf("%s (%d bytes)", Format{}.Type(from, frame), len(frame))}, err
	}
	w := walker{showing: true}
	_, bodyErr := f.decode(from, &w)

	summary := fmt.Sprintf("%s phone=%s serial=%d", f.ID, f.Phone, f.Serial)
	header := []codec.Field{
		codec.Fieldf("message ID", "0x%04x", uint16(f.ID)),
		codec.Fieldf("edition", "%d", f.Edition),
		codec.Fieldf("encryption", "%d", f.Encryption),
	}
	if f.Edition == Edition2019 {
		header = append(header, codec.Fieldf("protocol version", "%d", f.Version))
	}
	header = append(header, codec.Fieldf("terminal phone number", "%s", f.Phone), codec.Fieldf("serial number", "%d", f.Serial))
	if f.Split {
		header = append(header, codec.Fieldf("total packages", "%d", f.Total), codec.Fieldf("package number", "%d", f.Index))
		summary += fmt.Sprintf(" package=%d/%d", f.Index, f.Total)
	}
	return codec.Dissection{
		Summary: summary + summarise(w.fields),
		Fields:  []codec.Field{{Name: "header", Fields: header}, {Name: "body", Fields: w.fields}},
	}, cmp.Or(err, bodyErr)
}

// summarise writes the plain fields of a body, each cut short.
func summarise(fields []codec.Field) string {
	const most = 40
	var b strings.Builder
	for _, f := range fields {
		if f.Value == "" || strings.HasSuffix(f.Name, "length") {
			continue
		}
		if value := []rune(f.Value); len(value) > most {
			f.Value = string(value[:most]) + "…"
		}
		fmt.Fprintf(&b, " %s=%s", strings.ToLower(strings.ReplaceAll(f.Name, " ", "-")), f.Value)
	}
	return b.String()
}

// Recode decodes and encodes each frame of the packet.
func (Format) Recode(from codec.Side, packet []byte) ([]byte, error) {
	var out []byte
	for frame := range Frames(packet) {
		m, err := Decode(from, frame)
		if err != nil {
			return nil, err
		}
		out = append(out, m.Encode()...)
	}
	return out, nil
}

// Recognise trusts a frame whose length and checksum both hold.
func (f Format) Recognise(from codec.Side, data []byte) codec.Confidence {
	if len(data) == 0 || data[0] != Flag {
		return codec.Foreign
	}
	if n, _ := f.Split(data, 0); n > 0 {
		data = data[:n]
	}
	frame, err := DecodeFrame(data)
	id := frame.ID
	if frame.Edition == 0 && len(data) >= 3 {
		id = ID(bigEndian(data[1:3]))
	}
	known := id.LayoutRule(Edition2019) != ""
	switch {
	case known && id.Sender() != from:
		return codec.Foreign
	case known && err == nil:
		return codec.Certain
	case err == nil:
		return codec.Likely
	case known:
		return codec.Plausible
	}
	return codec.Foreign
}
