package jt808

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
)

// ParameterID names a terminal parameter (table 13).
type ParameterID uint32

// The parameters that govern the protocol itself, and the plate. Times are in seconds.
const (
	HeartbeatInterval ParameterID = 0x0001
	TCPTimeout        ParameterID = 0x0002
	TCPRetries        ParameterID = 0x0003
	UDPTimeout        ParameterID = 0x0004
	UDPRetries        ParameterID = 0x0005
	ReportStrategy    ParameterID = 0x0020 // 0 by time, 1 by distance, 2 by both
	NoDriverInterval  ParameterID = 0x0022
	AsleepInterval    ParameterID = 0x0027
	AlarmInterval     ParameterID = 0x0028
	ReportInterval    ParameterID = 0x0029
	KeyAlarms         ParameterID = 0x0054
	Plate             ParameterID = 0x0083
)

// isText, as a parameter's size, marks a STRING.
const isText = -1

// parameterTypes is table 13; an edition of 0 means both.
var parameterTypes = []struct {
	first, last ParameterID
	size        int
	only        Edition
}{
	{0x01, 0x07, 4, 0}, {0x10, 0x17, isText, 0}, {0x18, 0x19, 4, Edition2013}, {0x1a, 0x1a, isText, 0},
	{0x1b, 0x1c, 4, 0}, {0x1d, 0x1d, isText, 0}, {0x20, 0x22, 4, 0}, {0x23, 0x26, isText, Edition2019},
	{0x27, 0x29, 4, 0}, {0x2c, 0x30, 4, 0}, {0x31, 0x31, 2, 0}, {0x32, 0x32, 4, Edition2019},
	{0x40, 0x44, isText, 0}, {0x45, 0x47, 4, 0}, {0x48, 0x49, isText, 0}, {0x50, 0x5a, 4, 0},
	{0x5b, 0x5e, 2, 0}, {0x64, 0x65, 4, 0}, {0x70, 0x74, 4, 0}, {0x80, 0x80, 4, 0}, {0x81, 0x82, 2, 0},
	{0x83, 0x83, isText, 0}, {0x84, 0x84, 1, 0}, {0x90, 0x92, 1, 0}, {0x93, 0x93, 4, 0}, {0x94, 0x94, 1, 0},
	{0x95, 0x95, 4, 0}, {0x100, 0x100, 4, 0}, {0x101, 0x101, 2, 0}, {0x102, 0x102, 4, 0},
	{0x103, 0x103, 2, 0}, {0x110, 0x1ff, 8, 0},
}

// size returns the value's length, isText, or 0 if it is reserved or the
// maker's own. Edition 0 stands for either.
func (id ParameterID) size(e Edition) int {
	for _, t := range parameterTypes {
		if t.first <= id && id <= t.last && (t.only == 0 || e == 0 || t.only == e) {
			return t.size
		}
	}
	return 0
}

// Secret reports whether the parameter is a dial-up password.
func (id ParameterID) Secret() bool { return id == 0x12 || id == 0x16 || id == 0x25 }

// Parameter is one parameter item (table 12). In JSON its value is a "number",
// a "text" or "hex", as table 13 types it.
type Parameter struct {
	ID    ParameterID
	Value Bytes
}

// DWord returns a parameter of the type DWORD.
func DWord(id ParameterID, n uint32) Parameter {
	return Parameter{id, binary.BigEndian.AppendUint32(nil, n)}
}

// Number returns the value of a BYTE, WORD or DWORD.
func (p Parameter) Number() uint32 { return bigEndian(p.Value) }

func (p *Parameter) fields(w *walker) {
	bits(w, "parameter ID", 4, &p.ID)
	w.bytes("parameter value", w.length("parameter length", 1, len(p.Value)), &p.Value)
	switch size := p.ID.size(w.edition); {
	case size == isText:
		w.checkText("parameter value", String(p.Value))
	case size != 0 && size != len(p.Value):
		w.refuse("JT808-8.12-2", "parameter length", "0x%04x has %d bytes, and its type has %d", p.ID, len(p.Value), size)
	}
}

type parameterJSON struct {
	ID     ParameterID `json:"id"`
	Number *uint32     `json:"number,omitempty"`
	Text   *String     `json:"text,omitempty"`
	Hex    *Bytes      `json:"hex,omitempty"`
}

// MarshalJSON writes the value in the form of its type.
func (p Parameter) MarshalJSON() ([]byte, error) {
	j := parameterJSON{ID: p.ID}
	switch size := p.ID.size(0); {
	case size == isText && String(p.Value).fault() == "":
		j.Text = new(String(p.Value))
	case size > 0 && size <= 4 && size == len(p.Value):
		j.Number = new(p.Number())
	default:
		j.Hex = &p.Value
	}
	return json.Marshal(j)
}

// UnmarshalJSON reads a value in the form of its type, or as hex.
func (p *Parameter) UnmarshalJSON(data []byte) error {
	var j parameterJSON
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields()
	if err := d.Decode(&j); err != nil {
		return err
	}
	switch size := j.ID.size(0); {
	case j.Hex != nil && j.Text == nil && j.Number == nil:
		*p = Parameter{j.ID, *j.Hex}
	case j.Text != nil && j.Hex == nil && j.Number == nil && size <= 0:
		*p = Parameter{j.ID, Bytes(*j.Text)}
	case j.Number != nil && j.Hex == nil && j.Text == nil && size > 0 && size <= 4 && uint64(*j.Number)>>(8*size) == 0:
		*p = Parameter{j.ID, DWord(j.ID, *j.Number).Value[4-size:]}
	default:
		return fmt.Errorf(`parameter 0x%04x needs one of "number", "text" and "hex", and one that fits its type`, j.ID)
	}
	return nil
}

func walkParameters(w *walker, parameters *[]Parameter) {
	list(w, "parameter", w.length("count", 1, len(*parameters)), parameters, (*Parameter).fields)
}

// SetParameters changes parameters. One with several values is repeated (8.12).
type SetParameters struct {
	Parameters []Parameter `json:"parameters"`
}

func (*SetParameters) ID() ID           { return IDSetParameters }
func (b *SetParameters) walk(w *walker) { walkParameters(w, &b.Parameters) }

// QueryAllParameters asks for every parameter (8.13).
type QueryAllParameters struct{}

func (*QueryAllParameters) ID() ID       { return IDQueryAllParameters }
func (*QueryAllParameters) walk(*walker) {}

// QueryParameters asks for some parameters (8.14).
type QueryParameters struct {
	IDs []ParameterID `json:"ids"`
}

func (*QueryParameters) ID() ID { return IDQueryParameters }

func (b *QueryParameters) walk(w *walker) {
	list(w, "parameter", w.length("count", 1, len(b.IDs)), &b.IDs, func(id *ParameterID, w *walker) {
		bits(w, "parameter ID", 4, id)
	})
}

// ParametersResponse answers either query (8.15).
type ParametersResponse struct {
	Serial     uint16      `json:"reply_serial"`
	Parameters []Parameter `json:"parameters"`
}

func (*ParametersResponse) ID() ID { return IDParametersResponse }

func (b *ParametersResponse) walk(w *walker) {
	number(w, "reply serial", 2, &b.Serial)
	walkParameters(w, &b.Parameters)
}
