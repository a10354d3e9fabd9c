package amqp091

import (
	"encoding/binary"
	"reflect"

	"github.com/mqdrill/mqdrill/codec"
)

// Persistent is the delivery mode of a message that outlives a restart.
const Persistent = 2

// Flags is a set of properties, as a content header writes it: bit 15 is the first.
type Flags uint16

// Properties are those of the basic class. One that is zero or empty is absent, unless Blank lists it.
type Properties struct {
	ContentType     string
	ContentEncoding string
	Headers         Table
	DeliveryMode    uint8
	Priority        uint8
	CorrelationID   string
	ReplyTo         string
	Expiration      string
	MessageID       string
	Timestamp       uint64
	Type            string
	UserID          string
	AppID           string
	Reserved        string

	Blank Flags
}

var propertyLayout = layoutOf(reflect.TypeFor[Properties]())

const (
	moreFlags    Flags = 1 << 0
	unknownFlags Flags = 1 << 1
)

func flag(property int) Flags { return 1 << (15 - property) }

func blank(s slot, v reflect.Value) bool {
	if s.kind >= shortstr {
		return v.Len() == 0
	}
	return v.Uint() == 0
}

func (f Format) appendContentHeader(dst []byte, h *ContentHeader) []byte {
	dst = binary.BigEndian.AppendUint32(dst, key(h.ClassID, h.Weight))
	dst = binary.BigEndian.AppendUint64(dst, h.BodySize)
	at, flags := len(dst), h.Properties.Blank
	dst = append(dst, 0, 0)
	fields := reflect.ValueOf(&h.Properties).Elem()
	for i, s := range propertyLayout {
		if v := fields.Field(i); flags&flag(i) != 0 || !blank(s, v) {
			flags |= flag(i)
			dst = f.appendSlot(dst, s, v)
		}
	}
	binary.BigEndian.PutUint16(dst[at:], uint16(flags))
	return dst
}

func (f Format) decodeContentHeader(data []byte) (Payload, error) {
	d := newDecoder(f, data, RuleProperties)
	h := &ContentHeader{ClassID: d.Uint16("class-id"), Weight: d.Uint16("weight"), BodySize: d.Uint64("body-size")}
	if h.ClassID != ClassBasic {
		d.fail(codec.Errorf(RuleContentClass, "class-id", "is %d, and only class 60 has content", h.ClassID))
	}
	if h.Weight != 0 {
		d.fail(codec.Errorf(RuleWeight, "weight", "is %d, not 0", h.Weight))
	}
	flags := Flags(d.Uint16("property-flags"))
	unknown := flags & unknownFlags
	for word := flags; word&moreFlags != 0; unknown |= word &^ moreFlags {
		word = Flags(d.Uint16("property-flags"))
	}
	if unknown != 0 {
		d.fail(codec.Errorf(RuleProperties, "property-flags", "name a property past the 14 of the basic class"))
	}
	fields := reflect.ValueOf(&h.Properties).Elem()
	for i, s := range propertyLayout {
		if flags&flag(i) == 0 {
			continue
		}
		v := fields.Field(i)
		d.slot(s, v)
		if blank(s, v) {
			h.Properties.Blank |= flag(i)
		}
	}
	return h, d.finish()
}
