package amqp10

import (
	"bytes"
	"slices"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

// replayHarmless are the keys and capabilities that bear only on a connection, node or message of the replay's own.
var replayHarmless = strings.Fields(`
	product version platform lifetime-policy supported-dist-modes priority
	x-opt-jms-msg-type x-opt-jms-dest x-opt-jms-reply-to x-opt-delivery-time x-opt-delivery-delay x-opt-partition-key
	queue topic temporary-queue temporary-topic shared DELAYED_DELIVERY`)

func (f *replayFlow) node(n *wire.Node) {
	n.Address, n.DynamicNodeProperties = f.address(n.Address), f.entries(n.DynamicNodeProperties)
}

// entries moves a map's keys. An annotation keeps the start which says that it may be ignored.
func (f *replayFlow) entries(m wire.Map) wire.Map {
	for i, entry := range m {
		switch key := entry.Key.(type) {
		case wire.String:
			m[i].Key = wire.String(f.MoveHeader(string(key), replayHarmless))
		case wire.Symbol:
			moved := f.MoveHeader(string(key), replayHarmless)
			if moved != string(key) && strings.HasPrefix(string(key), "x-") {
				moved = "x-opt-" + moved
			}
			m[i].Key = wire.Symbol(moved)
		}
	}
	return m
}

// capabilities moves those that are not known, such as "global", which takes a subscription out of its container.
func (f *replayFlow) capabilities(list []wire.Symbol) []wire.Symbol {
	for i, name := range list {
		list[i] = wire.Symbol(f.MoveHeader(string(name), replayHarmless))
	}
	return list
}

// selectors follows the application properties to their new names. No filter can reach beyond its node.
func (f *replayFlow) selectors(filter wire.Map) {
	const selectorCode = 0x0000468C_00000004
	for i, entry := range filter {
		described, _ := entry.Value.(wire.Described)
		text, isText := described.Value.(wire.String)
		isSelector := wire.Equal(described.Descriptor, wire.Ulong(selectorCode)) || wire.Equal(described.Descriptor, wire.Symbol("apache.org:selector-filter:string"))
		if isText && isSelector {
			described.Value = wire.String(f.MoveSelector(string(text), replayHarmless))
			filter[i].Value = described
		}
	}
}

// section returns a section of a message with its names moved.
func (f *replayFlow) section(s wire.Section) []byte {
	named := []wire.Descriptor{wire.DescDeliveryAnnotations, wire.DescMessageAnnotations, wire.DescProperties, wire.DescApplicationProperties}
	if !slices.Contains(named, s.Descriptor) {
		return s.Bytes
	}
	noBody := (&wire.Message{}).Bytes()
	m, _ := wire.DecodeMessage(slices.Concat(s.Bytes, noBody))
	recorded := m.Bytes()
	if p := m.Properties; p != nil {
		p.To, p.ReplyTo = f.address(p.To), f.address(p.ReplyTo)
	}
	for _, entries := range []wire.Map{m.DeliveryAnnotations, m.MessageAnnotations, m.ApplicationProperties} {
		f.entries(entries)
	}
	if moved := m.Bytes(); !bytes.Equal(moved, recorded) {
		return bytes.TrimSuffix(moved, noBody)
	}
	return s.Bytes
}

// reachesBody reports whether the start of a message holds all the sections that come before the body.
func reachesBody(payload []byte) bool {
	isBody := func(d wire.Descriptor) bool { return d >= wire.DescData && d <= wire.DescValue }
	sections, rest := wire.Sections(payload)
	if slices.ContainsFunc(sections, func(s wire.Section) bool { return isBody(s.Descriptor) }) {
		return true
	}
	return len(rest) > 2 && rest[0] == byte(wire.CodeDescribed) && rest[1] == byte(wire.CodeSmallUlong) && isBody(wire.Descriptor(rest[2]))
}
