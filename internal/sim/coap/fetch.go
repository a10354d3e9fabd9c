package coap

import (
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// fetch is a notification in blocks, which the next must not overtake: a client
// gives up the rest of one when a newer one comes (RFC 7959, 2.6).
type fetch struct {
	observer *Observer
	key      string
	whole    coap.Message
	patience *netem.Timer // for a client that does not ask for the next block
}

// awaitsFetch reports whether the states behind this one have to wait until its blocks have been fetched.
func (o *Observer) awaitsFetch(m coap.Message) bool {
	return o.Backlog > 0 && !o.stopped && len(m.Payload) > o.e.blockFor(o.request).Size()
}

func (o *Observer) awaitFetch(whole coap.Message) {
	tagged := whole.With(coap.ETag.Bytes(entityTag(whole.Payload)))
	o.fetching = &fetch{observer: o, key: transferKey(o.request), whole: tagged}
}

func (o *Observer) dropFetch() {
	if o.fetching != nil {
		o.fetching.patience.Stop()
		o.fetching = nil
	}
}

// extend gives the client time to ask for one more block.
func (f *fetch) extend() {
	e := f.observer.e
	f.patience.Stop()
	f.patience = e.clock.After(e.cfg.Parameters.MaxTransmitWait(), f.end)
}

// end lets the next state go.
func (f *fetch) end() {
	if o := f.observer; o.fetching == f {
		o.dropFetch()
		o.flush()
	}
}

// continueFetch serves a later block of a notification, if that is what the request asks for.
func (x *Exchange) continueFetch() bool {
	e, key := x.Endpoint, transferKey(x.last)
	for _, o := range e.observers {
		if f := o.fetching; f != nil && f.key == key {
			f.serve(x)
			return true
		}
	}
	return false
}

func (f *fetch) serve(x *Exchange) {
	part := x.Endpoint.slice(x.last, f.whole)
	if b, _ := part.Options.Block(coap.Block2); b.More {
		f.extend()
		x.send(part)
		return
	}
	// The last block is a separate response: that is acknowledged, and the next notification queues behind it.
	x.Acknowledge()
	x.send(part)
	f.end()
}
