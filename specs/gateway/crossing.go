package gateway

import (
	"bytes"
	"fmt"

	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

const (
	arrives     = "GATEWAY-topic-1"
	keepsName   = "GATEWAY-topic-2"
	noNeighbour = "GATEWAY-topic-3"
	keepsText   = "GATEWAY-payload-1"
	keepsBinary = "GATEWAY-payload-2"
	keepsEmpty  = "GATEWAY-payload-3"
	keepsLarge  = "GATEWAY-payload-4"
	mapsQoS     = "GATEWAY-qos-1"
)

// crossing plans the specs of messages from one endpoint to another.
func (p *planner) crossing(from, to *endpoint) {
	if !meet(from, to) {
		return
	}
	way := fmt.Sprintf("from %s to %s", from.name, to.name)
	p.add("1 Topics", from, to, "topic", "carries a message "+way+" on its topic, and no other's",
		specs.Cites(arrives).Also(keepsName, noNeighbour), func(s *specs.Session) { topic(s, from, to) })

	payload := func(slug, what, id string, make func(*specs.Session) []byte) {
		p.add("2 Payloads", from, to, slug, "carries "+what+" "+way, specs.Cites(id), func(s *specs.Session) { unchanged(s, from, to, make(s)) })
	}
	payload("text", "UTF-8 text", keepsText, func(*specs.Session) []byte { return []byte("{\"t\": \"21.5 °C\", \"at\": \"北京 🌡\"}\r\n") })
	payload("binary", "every byte value", keepsBinary, func(s *specs.Session) []byte {
		needs(s, p.claims.BinaryPayloads, "binary_payloads")
		return everyByte()
	})
	if from.Bridge != nil || to.Bridge != nil {
		return // the rest would judge the JSON around the payload
	}
	payload("empty", "an empty payload", keepsEmpty, func(s *specs.Session) []byte {
		needs(s, p.claims.EmptyPayloads, "empty_payloads")
		return nil
	})
	payload("large", "the largest payload", keepsLarge, func(s *specs.Session) []byte {
		size := min(from.MaxPayload, to.MaxPayload)
		needs(s, size > 0, "max_payload")
		return numbered(size)
	})

	for i := 0; i < len(from.QoS) && to.ShowsQoS && len(to.QoS) > 0; i++ {
		mode, want := from.modes()[i], min(from.QoS[i], to.QoS[len(to.QoS)-1], to.surest())
		title := fmt.Sprintf("carries a message sent as %q %s at QoS %d", from.Modes[mode], way, want)
		p.add("3 QoS", from, to, fmt.Sprint("qos", mode), title, specs.Cites(mapsQoS), func(s *specs.Session) {
			r := openRoute(s, from, to)
			got, ok := r.cross([]byte("on trial"), mode, s.Quiet())
			acceptable := fmt.Sprint("the message at QoS ", want)
			s.Require(ok, acceptable, "%s", r.silence())
			s.Require(got.QoS == want, acceptable, "it came at QoS %d", got.QoS)
		})
	}
}

func topic(s *specs.Session, from, to *endpoint) {
	r := newRoute(s, from, to)
	got, ok := r.pass("first")
	s.Require(ok, "the message", "%s", r.silence())
	if to.Bridge == nil {
		name := to.spell(r.heardOn)
		s.Check(keepsName, got.Topic == name, "the message as "+name, "it came as %q", got.Topic)
	}
	if from.Bridge != nil || to.Bridge != nil {
		return // the neighbours of a device's topics are not ours to write to
	}
	const stray = "stray"
	for _, neighbour := range []string{r.sentOn + "0", r.sentOn + "/below"} {
		r.publish(neighbour, []byte(stray), from.surest())
	}
	r.stale = append(r.stale, []byte(stray))
	r.prepare("last")
	s.Wait(s.Quiet(), func() bool { _, strayed := r.to.heard(stray); return strayed })
	got, strayed := r.to.heard(stray)
	s.Check(noNeighbour, !strayed, "nothing from a neighbouring topic", "a message for one came as %q", got.Topic)
}

// unchanged judges how a payload crosses a route that a plain message has crossed.
func unchanged(s *specs.Session, from, to *endpoint, payload []byte) {
	r := openRoute(s, from, to)
	acceptable := "the same " + reports.Count(len(payload), "byte")
	// A large payload may take long on a slow link, where a second copy would only be in its way.
	got, ok := r.cross(payload, from.surest(), s.Patience()/4)
	if !ok {
		why := r.silence()
		if r.from.down == nil && r.to.down == nil {
			r.prepare("last") // or else the payload was not the cause
		}
		s.Fail(acceptable, "%s", why)
	}
	if !bytes.Equal(got.Payload, payload) {
		at := 0
		for at < min(len(payload), len(got.Payload)) && payload[at] == got.Payload[at] {
			at++
		}
		s.Fail(acceptable, "%s came, which differ from offset %d on", reports.Count(len(got.Payload), "byte"), at)
	}
}

// everyByte starts with NUL, and ends with what a text protocol might take for the end of a frame.
func everyByte() (payload []byte) {
	for b := range 256 {
		payload = append(payload, byte(b))
	}
	return append(payload, "\r\n\r\n\x00\n"...)
}

// numbered returns ASCII in which no part is like another, so that it tests the size alone and shows a misplaced block.
func numbered(size int) (payload []byte) {
	for len(payload) < size {
		payload = fmt.Appendf(payload, "%d,", len(payload))
	}
	return payload[:size]
}
