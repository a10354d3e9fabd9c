package lwm2m

import (
	"strconv"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	carrier "github.com/mqdrill/mqdrill/internal/sim/coap"
)

// bootstrap gives a client one account, for this server, in place of those that it has (5.2.3.3).
func (s *server) bootstrap(p *peer, q *call) coap.Message {
	r, err := lwm2m.ParseRegistration(q.Op, &q.m)
	info := p.e.Port().Info()
	switch {
	case err != nil || !s.named(p, &r):
		return status(coap.BadRequest)
	case info.Secure && s.key == nil:
		return carrier.Failure(coap.BadRequest, "only pre-shared keys are handed out")
	case p.bootstrapping:
		return status(coap.Changed)
	}
	format := lwm2m.TLV
	if n, err := strconv.Atoi(r.Preferred); err == nil {
		format = lwm2m.MediaType(n)
	}
	var key []byte
	if info.Secure {
		key = s.key
	}
	step := func(q lwm2m.Request, rs lwm2m.Records, then func(coap.Message)) {
		m := q.Message()
		if rs != nil {
			m, _ = lwm2m.Carrying(m, format, q.Path, rs) // each of the formats holds an account
		}
		s.ask(p, q, m, func(response coap.Message, err error) {
			p.bootstrapping = err == nil && q.Op != lwm2m.BootstrapFinish
			if p.bootstrapping {
				then(response)
			}
		})
	}
	accounts := lwm2m.At(lwm2m.SecurityObject)
	provide := func(listing coap.Message) {
		security, server := accounts.Child(1), lwm2m.At(lwm2m.ServerObject, 0)
		// What is left after the deletion is the Bootstrap-Server's own account.
		for d, _ := lwm2m.ParseDirectory(listing.Payload); d.Has(security) && security.Instance() < maxPerPeer; {
			security.IDs[1]++
		}
		credentials, settings := lwm2m.Account(security, server, shortServerID, defaultLifetime, URI(s.env.Settings, info), s.identity, key)
		step(lwm2m.Request{Op: lwm2m.Write, Path: security}, credentials, func(coap.Message) {
			step(lwm2m.Request{Op: lwm2m.Write, Path: server}, settings, func(coap.Message) {
				step(lwm2m.Request{Op: lwm2m.BootstrapFinish}, nil, nil)
			})
		})
	}
	p.bootstrapping = true
	s.env.After(0, func() {
		step(lwm2m.Request{Op: lwm2m.Delete, Path: accounts}, nil, func(coap.Message) {
			step(lwm2m.Request{Op: lwm2m.Delete, Path: lwm2m.At(lwm2m.ServerObject)}, nil, func(coap.Message) {
				step(lwm2m.Request{Op: lwm2m.Discover, Path: accounts}, nil, provide)
			})
		})
	})
	return status(coap.Changed)
}
