package mqtt

import "github.com/mqdrill/mqdrill/codec"

var _ codec.Format = V5

// Split implements [codec.Format].
func (v Version) Split(data []byte, _ int) (int, error) {
	if len(data) < 2 {
		return 0, nil
	}
	n, size := varint(data[1:])
	if size < 0 {
		return 0, v.errorf(TypeOf(data), malformed, "Remaining Length", "it is longer than four bytes")
	}
	if size == 0 {
		return 0, nil
	}
	return 1 + size + n, nil
}

// Type implements [codec.Format].
func (v Version) Type(_ codec.Side, packet []byte) string {
	t := TypeOf(packet)
	if t == AUTH && v != V5 {
		t = 0
	}
	return t.String()
}

// Recode implements [codec.Format].
func (v Version) Recode(from codec.Side, packet []byte) ([]byte, error) {
	d := Decoder{Version: v}
	p, err := d.Decode(from, packet)
	if err != nil {
		return nil, err
	}
	return v.Encode(p), nil
}

// Recognise implements [codec.Format]. Only a CONNECT names its version; other
// traffic is plausible if its first packets are legal in this one.
func (v Version) Recognise(from codec.Side, data []byte) codec.Confidence {
	if level, ok := VersionOf(data); ok && from == codec.Client {
		level &= 0x7F // bridges set the high bit
		switch {
		case level < V31 || level > V5:
			return codec.Likely
		case (level == V5) == (v == V5):
			return codec.Certain
		}
		return codec.Foreign
	}
	d, confidence := Decoder{Version: v}, codec.Foreign
	for range 8 {
		n, err := v.Split(data, 0)
		if err != nil {
			return codec.Foreign
		}
		if n == 0 || n > len(data) {
			break
		}
		if _, err := d.Decode(from, data[:n]); err != nil {
			return codec.Foreign
		}
		data, confidence = data[n:], codec.Plausible
	}
	return confidence
}
