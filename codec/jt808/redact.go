package jt808

import (
	"bytes"

	"github.com/mqdrill/mqdrill/codec"
)

// HoldsSecrets reports whether [Format.Redact] may change the message's body.
func (id ID) HoldsSecrets() bool {
	switch id {
	case IDRegisterResponse, IDAuthenticate, IDControl, IDSetParameters, IDParametersResponse:
		return true
	}
	return false
}

// Redact masks authentication codes, dial-up passwords and the arguments of a
// control command. The packet keeps its length, and a right checksum stays right.
func (Format) Redact(_ codec.Side, packet []byte) {
	for frame := range Frames(packet) {
		redact(frame)
	}
}

func redact(frame []byte) {
	inner, closed := bytes.CutSuffix(bytes.TrimLeft(frame, "\x7e"), []byte{Flag})
	if len(inner) < 2 || !ID(bigEndian(inner[:2])).HoldsSecrets() {
		return
	}
	content, _ := unescape(inner)
	content = bytes.Clone(content)
	r := codec.Reader{Data: content}
	h, length := readHeader(&r)
	// A frame that is cut short ends in its body, even if it was closed.
	summed := len(r.Data) > length || closed && len(r.Data) > 0 && Checksum(content) == 0
	body := r.Data
	if summed {
		body = body[:len(body)-1]
	}

	before := Checksum(content)
	var free []*byte // masked bytes, which may take any value that needs no escape
	for _, secret := range secrets(h, body) {
		for i, b := range secret {
			if secret[i] = '*'; needsEscape(b) {
				secret[i] = Flag // an escape takes two bytes, so one must stay
			} else {
				free = append(free, &secret[i])
			}
		}
	}
	if summed {
		mend(&content[len(content)-1], before^Checksum(content), free)
	}
	// Each byte goes back as wide as it came, so that a faulty escape stays one.
	at := 0
	for _, b := range content {
		if escapeAt(inner, at) {
			inner[at+1] = b - Escape + 1
			at++
		} else if !needsEscape(inner[at]) {
			inner[at] = b
		}
		at++
	}
}

// mend applies a change to the checksum. That must not alter whether it needs an
// escape, so where it would, up to two masked bytes take other values that are legal GBK.
func mend(checksum *byte, change byte, free []*byte) {
	mended := *checksum ^ change
	if len(free) > 0 {
		first, last := free[0], free[len(free)-1]
		for _, a := range []byte{'*', '#', 0x80} {
			for n := range byte(0x81) {
				b := ('*' + n) % 0x81
				if sum := mended ^ a ^ b; !needsEscape(b) && needsEscape(sum) == needsEscape(*checksum) {
					*first, *last, *checksum = a, b, sum
					return
				}
			}
			if first == last {
				break
			}
		}
	}
	*checksum = mended
}

// secrets returns the parts of a body, which may be cut short, that hold secrets.
func secrets(h Header, body []byte) [][]byte {
	from := func(n int) []byte { return body[min(n, len(body)):] }
	switch {
	case h.Encryption != 0:
		return nil
	case h.Index > 1: // a field's place is unknown without the sub-packages before
		return [][]byte{body}
	case h.ID == IDRegisterResponse:
		return [][]byte{from(3)}
	case h.ID == IDControl:
		return [][]byte{from(1)}
	case h.ID == IDSetParameters:
		return passwords(from(1))
	case h.ID == IDParametersResponse:
		return passwords(from(3))
	case h.Edition == Edition2019 && len(body) > 0 && len(body) == 1+int(body[0])+15+20:
		return [][]byte{body[1 : 1+int(body[0])]}
	}
	return [][]byte{body}
}

func passwords(items []byte) (found [][]byte) {
	for r := (codec.Reader{Data: items}); len(r.Data) > 0; {
		id, n := ParameterID(r.Uint32("ID")), int(r.Uint8("length"))
		if value := r.Bytes("value", min(n, len(r.Data))); id.Secret() {
			found = append(found, value)
		}
	}
	return found
}
