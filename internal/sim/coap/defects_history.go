package coap

import (
	"maps"
	"slices"

	"github.com/mqdrill/mqdrill/codec/coap"
)

// touching wraps the handling of each request for a resource that exists.
func touching(wrap func(r *resource, x *Exchange, serve func())) change {
	return handling(func(p *parts, x *Exchange, next Handler) {
		if r := p.resources.byPath[x.Request.Options.Path()]; r != nil {
			wrap(r, x, func() { next(x) })
		} else {
			next(x)
		}
	})
}

// serverHistoryDefects need two features at once, or a second client.
func serverHistoryDefects(of sides) {
	of.server.defect("observers-by-token", "removes every client's observer that has the token of a deregistration", "RFC7641-4.1-1",
		touching(func(r *resource, x *Exchange, serve func()) {
			for _, o := range slices.Clone(r.observers) {
				if deregisters(&x.Request) && slices.Equal(o.request.Token, x.Request.Token) {
					o.Stop()
				}
			}
			serve()
		}))
	of.server.defectUnderLoad("block-numbers-of-12-bits", "reads only 12 bits of the number of a block that is asked for", "RFC7959-2.3-7",
		in(inRequest(coap.Block2, func(_ *wire, _ *coap.Message, b *coap.Block) { b.Num &= 0xfff })))
	of.server.defect("deletion-tells-one", "tells only the first observer of a DELETE", "RFC7641-4.2-3", touching(func(r *resource, x *Exchange, serve func()) {
		for x.Request.Code == coap.DELETE && len(r.observers) > 1 {
			r.observers[1].Stop()
		}
		serve()
	}))
	of.server.defect("upload-notifies-nobody", "notifies of no change that came in blocks", "RFC7641-4.1-1", touching(func(r *resource, x *Exchange, serve func()) {
		if observers := r.observers; x.last.Options.Has(coap.Block1) {
			r.observers = nil
			defer func() { r.observers = observers }()
		}
		serve()
	}))
	of.server.defect("download-follows-changes", "goes on with a download from the resource's new state, under the old ETag", "RFC7959-2.3-7", func(p *parts) {
		endpoints := map[*Endpoint]bool{}
		handling(func(_ *parts, x *Exchange, next Handler) {
			next(x)
			endpoints[x.Endpoint] = true
			maps.DeleteFunc(endpoints, func(e *Endpoint, _ bool) bool { return len(e.downloads) == 0 || e.ended != nil })
			for e := range endpoints {
				for i, t := range e.downloads {
					if x.Request.Code == coap.PUT && t.key == transferKey(coap.Message{Code: coap.GET, Options: x.Request.Options}) {
						e.downloads[i].whole.Payload = x.Request.Payload
					}
				}
			}
		})(p)
	})
	of.server.defect("stores-first-block", "stores the first block of an upload at once, though it answers 2.31", "RFC7959-2.5-4", func(p *parts) {
		in(inRequest(coap.Block1, func(_ *wire, m *coap.Message, b *coap.Block) {
			if b.Num == 0 && b.More {
				p.resources.store(m.Options.Path(), *m)
			}
		}))(p)
	})
	of.server.defect("one-upload-buffer", "collects the uploads of all clients in one buffer", "RFC7959-2.3-7", func(p *parts) {
		var buffer [256]byte
		in(inRequest(coap.Block1, func(_ *wire, m *coap.Message, b *coap.Block) { copy(buffer[min(b.Offset(), len(buffer)):], m.Payload) }))(p)
		handling(func(_ *parts, x *Exchange, next Handler) {
			if x.last.Options.Has(coap.Block1) {
				copy(x.Request.Payload, buffer[:])
			}
			next(x)
		})(p)
	})
}
