package coap

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// dialGroup returns an endpoint that can send to the server's group, once the server has answered it by unicast.
func (s *session) dialGroup() *peer {
	s.Uses(multicast)
	p := s.newPeer()
	p.DialGroup("client", false)
	return p.ping()
}

// sendToGroup stamps a message and sends it once.
func (p *peer) sendToGroup(m coap.Message) coap.Message {
	m = p.stamp(m)
	netem.SendToGroup(p.Conn, p.s.format.Encode(m))
	return m
}

// groupSilence is how long to listen to show that a group's request draws nothing. A server's period of leisure may begin only after the one before.
func (s *session) groupSilence() time.Duration { return 2*s.Values.Duration(leisure) + s.Quiet() }

// discover asks the group for its links, which shows that the server hears the group. It may always ignore that.
func (p *peer) discover() (request, response coap.Message) {
	const tries = 2 // nothing is sent again by itself
	s := p.s
	p.drain()
	request = as(coap.NON, get(coap.WellKnownCore))
	var came bool
	for try := 0; try < tries && !came; try++ {
		request = p.sendToGroup(request) // it keeps its token
		response, came = p.Within(s.groupSilence(), isResponse)
	}
	if !came {
		s.Lacks(multicast, "it did not answer two requests for %s that were sent to %s", coap.WellKnownCore, p.Info().Group)
	}
	return request, response
}

// sendRejectable sends Non-confirmable messages that a server must reject, and returns their Message IDs.
func (p *peer) sendRejectable(toGroup bool) (ids []uint16) {
	const payloadMarker = 0xff
	for _, c := range []struct {
		message coap.Message
		tail    []byte
	}{
		{message: get(coap.WellKnownCore, unknownCritical.Text("x"))},
		{message: get(coap.WellKnownCore), tail: []byte{payloadMarker}},
		{message: coap.Message{Code: coap.Content, Token: p.s.newToken()}},
	} {
		m := p.stamp(as(coap.NON, c.message))
		data := append(p.s.format.Encode(m), c.tail...)
		if toGroup {
			netem.SendToGroup(p.Conn, data)
		} else {
			p.Send(data)
		}
		ids = append(ids, m.ID)
	}
	return ids
}

// groupRequest starts the client and returns its first request to the group, unanswered.
func (s *session) groupRequest() (*peer, coap.Message) {
	s.judgesGroup = true
	return s.device("sent a request to the group", anything)
}

func (s *session) groupGet() (*peer, coap.Message) {
	s.judgesGroup = true
	return s.device("sent a GET to the group", is(coap.GET))
}

// nextGroupRequestOrSkip returns the client's next request of a kind to the group from the same port. Its others are served meanwhile.
func (p *peer) nextGroupRequestOrSkip(kind match) coap.Message {
	p.serve = func(m coap.Message) bool {
		if p.Info().GroupIn {
			return false
		}
		p.respond(m, plausible(m))
		return true
	}
	return p.requestOrSkip("asked the group a second time from one port", kind)
}
