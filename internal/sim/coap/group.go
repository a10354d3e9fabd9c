package coap

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// defaultLeisure is DEFAULT_LEISURE (RFC 7252, 4.8).
const defaultLeisure = 5 * time.Second

// receiveFromGroup takes a datagram that was sent to a multicast group. Only a Non-confirmable request is served, and nothing is rejected aloud (RFC 7252, 8.1).
func (e *Endpoint) receiveFromGroup(m coap.Message, err error) {
	if err != nil || m.Type != coap.NON || !m.Code.IsRequest() || e.repeat(m) {
		return
	}
	if _, critical := e.sift(&m); !critical {
		e.serve(m.Without(coap.Observe), true)
	}
}

// respondAtLeisure answers a request to a group at a random time, unless the response has nothing to say (RFC 7252, 8.2).
func (e *Endpoint) respondAtLeisure(m coap.Message) {
	if m.Code.IsError() || m.Code == coap.Content && len(m.Payload) == 0 {
		return
	}
	e.clock.After(between(e.cfg.Rand, 0, e.cfg.leisure), func() {
		m.ID = e.nextID()
		e.write(m)
	})
}

// askGroup sends a request to the connection's group, and calls done with the first response. Its further blocks are fetched by unicast (RFC 7959, 2.8).
func (e *Endpoint) askGroup(m coap.Message, done func(coap.Message, error)) {
	c := &Call{e: e, request: m, done: done}
	m.Type, m.ID, m.Token = coap.NON, e.nextID(), e.cfg.Token()
	p := &pending{token: string(m.Token), sent: &transmission{finished: true}}
	p.done = func(response coap.Message, err error) {
		if err != nil {
			done(response, err)
		} else {
			c.download(response)
		}
	}
	e.pending[p.token] = p
	netem.SendToGroup(e.port, e.format.Encode(m))
}
