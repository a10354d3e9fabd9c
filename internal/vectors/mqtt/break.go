package mqtt

import (
	"math/rand/v2"
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
)

// Break implements [vectors.Generator]. It picks one fault from the grammar.
// Names only grow at their end, so a broken one stays under the case's prefix.
func (g Generator) Break(r *rand.Rand, packet []byte) []byte {
	p, err := g.Version.Decode(client, packet)
	if err != nil {
		return packet
	}
	for range 8 {
		if r.IntN(3) == 0 {
			return breakFrame(r, packet)
		}
		// A fault may not apply to this packet, or may happen to be legal in it.
		chance.Pick(r, breakField, breakString, breakProperties)(r, p)
		broken := g.Version.Encode(p)
		if _, err := g.Version.Decode(client, broken); err != nil {
			return broken
		}
		p, _ = g.Version.Decode(client, packet)
	}
	return breakFrame(r, packet)
}

// breakFrame damages the fixed header, or the fit of the body to it.
func breakFrame(r *rand.Rand, packet []byte) []byte {
	header, body := packet[0], mqtt.Body(packet)
	switch r.IntN(7) {
	case 0: // another type, reserved ones and those of the server included
		return mqtt.Frame(mqtt.Type(r.IntN(16)).Header(), body)
	case 1:
		return mqtt.Frame(header, body[:r.IntN(max(len(body), 1))])
	case 2:
		return mqtt.Frame(header, slices.Concat(body, chance.Bytes(r, 1+r.IntN(3))))
	case 3: // the Remaining Length, padded to one byte more or to five bytes
		head := slices.Clone(packet[:len(packet)-len(body)])
		for size := chance.Pick(r, len(head)+1, 6); len(head) < size; head = append(head, 0) {
			head[len(head)-1] |= 0x80
		}
		return append(head, body...)
	}
	flags := byte(1 + r.IntN(15))
	if mqtt.TypeOf(packet) == mqtt.PUBLISH || mqtt.TypeOf(packet) == 0 {
		flags &^= 1 // RETAIN would leave the message behind
	}
	return mqtt.Frame(header^flags, body)
}

// breakField gives a number or a flag a value that it may not have.
func breakField(r *rand.Rand, p mqtt.Packet) {
	either := r.IntN(2) == 0
	switch p := p.(type) {
	case *mqtt.Connect:
		switch r.IntN(4) {
		case 0:
			p.Protocol = chance.Pick(r, "mqtt", "MQT", "MQTTT")
		case 1:
			p.Version = chance.Pick[mqtt.Version](r, 0x06, 0x7F, 0xFF)
		default:
			p.FlipFlags = 1 << r.IntN(8) &^ mqtt.FlagCleanStart
		}
	case *mqtt.Publish:
		if p.ID = 0; either {
			p.ID, p.QoS = 1, 3
		}
		p.Dup = p.QoS == mqtt.QoS0
	case *mqtt.Ack:
		p.Code = mqtt.Code(r.IntN(256))
	case *mqtt.Subscribe:
		switch f := &p.Filters[r.IntN(len(p.Filters))]; r.IntN(6) {
		case 0:
			p.ID = 0
		case 1:
			p.Filters = nil
		case 2:
			f.QoS = 3
		case 3:
			f.RetainHandling = 3
		default:
			f.Reserved = 1 << r.IntN(8)
		}
	case *mqtt.Unsubscribe:
		if either {
			p.ID = 0
		} else {
			p.Filters = nil
		}
	case *mqtt.Disconnect:
		p.Code = mqtt.Code(r.IntN(256))
	}
}

// breakString spoils one of the packet's strings with bad UTF-8, a null or a wildcard, or empties it.
func breakString(r *rand.Rand, p mqtt.Packet) {
	var all []*string
	for _, props := range propertyLists(p) {
		for i := range *props {
			if p := &(*props)[i]; !p.ID.Numeric() {
				all = append(all, &p.Text, &p.Name)
			}
		}
	}
	switch p := p.(type) {
	case *mqtt.Connect:
		if all = append(all, &p.ClientID); p.Will != nil {
			all = append(all, &p.Will.Topic)
		}
	case *mqtt.Publish:
		all = append(all, &p.Topic)
	case *mqtt.Subscribe:
		all = append(all, &p.Filters[r.IntN(len(p.Filters))].Filter)
	case *mqtt.Unsubscribe:
		all = append(all, &p.Filters[r.IntN(len(p.Filters))])
	}
	if len(all) == 0 {
		return
	}
	s := chance.Pick(r, all...)
	if r.IntN(10) == 0 {
		*s = ""
		return
	}
	*s += chance.Pick(r, "\x00", "\xff", "\xc0\xaf", "\xed\xa0\x80", "\xe2\x82", "\xf4\x90\x80\x80", "/#", "/+", "/a#", "/a+", "/#/a")
}

func propertyLists(p mqtt.Packet) (lists []*mqtt.Properties) {
	if props := mqtt.PropsOf(p); props != nil {
		lists = append(lists, props)
	}
	if c, ok := p.(*mqtt.Connect); ok && c.Will != nil {
		lists = append(lists, &c.Will.Props)
	}
	return lists
}

// breakProperties repeats a property, puts its value out of range, or adds any
// property at all, whichever packet or direction it is meant for.
func breakProperties(r *rand.Rand, p mqtt.Packet) {
	lists := propertyLists(p)
	if len(lists) == 0 {
		return
	}
	props := chance.Pick(r, lists...)
	switch choice := r.IntN(4); {
	case choice == 0 && len(*props) > 0:
		*props = append(*props, chance.Pick(r, *props...))
	case choice == 1 && len(*props) > 0:
		(*props)[r.IntN(len(*props))].Num = chance.Pick[uint32](r, 0, 2, 255)
	default:
		id := mqtt.PropertyID(r.IntN(int(mqtt.SharedAvailable) + 2))
		for !id.Known() && r.IntN(4) > 0 {
			id = mqtt.PropertyID(r.IntN(int(mqtt.SharedAvailable) + 1))
		}
		*props = append(*props, mqtt.Property{ID: id, Num: uint32(r.IntN(3)), Text: "a"})
	}
}
