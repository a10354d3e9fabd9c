package coap

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// Observation is our interest in a resource of the peer (RFC 7641, 3).
type Observation struct {
	e       *Endpoint
	request coap.Message
	notify  func(coap.Message, error)

	registration *pending
	rest         *Call // fetches the further blocks of a notification
	renewal      *netem.Timer

	ordered  bool // a notification has come since we last registered
	freshest uint32
	at       time.Duration
	tag      coap.Options // the ETag of the freshest representation
}

// Observe registers with a GET or FETCH, and calls notify with the response and
// each newer notification, whole. The observation has ended once [Observation.Active] is false.
func (e *Endpoint) Observe(m coap.Message, notify func(coap.Message, error)) *Observation {
	if m.Token == nil {
		m.Token = e.cfg.Token()
	}
	o := &Observation{e: e, request: m.With(coap.Observe.Uint(coap.Register)), notify: notify}
	o.register()
	return o
}

// Active reports whether notifications are still expected.
func (o *Observation) Active() bool { return o.e.pending[o.registration.token] == o.registration }

// Token returns the token that the notifications carry.
func (o *Observation) Token() []byte { return o.request.Token }

func (o *Observation) register() {
	o.ordered = false
	o.registration = o.e.ask(o.request.With(o.tag...), o.receive)
}

func (o *Observation) receive(m coap.Message, err error) {
	e := o.e
	n, _ := m.Options.Uint(coap.Observe)
	if o.Active() && o.ordered && !e.format.Stream && !coap.Fresher(o.freshest, n, e.clock.Now()-o.at) {
		return
	}
	o.ordered, o.freshest, o.at = true, n, e.clock.Now()
	o.renewal.Stop()
	if o.Active() && e.cfg.Reregister {
		o.renewal = e.clock.After(maxAge(m)+between(e.cfg.Rand, 5*time.Second, 15*time.Second), func() {
			if o.Active() {
				o.register()
			}
		})
	}
	if m.Code == coap.Valid && o.tag != nil {
		return
	}
	o.rest.Cancel()
	if err != nil {
		o.notify(m, err)
		return
	}
	o.rest = &Call{e: e, request: o.request, done: func(whole coap.Message, err error) {
		o.tag = whole.Options.Only(coap.ETag)
		o.notify(whole, err)
	}}
	o.rest.download(m)
}

// Forget drops the observation without a word. The next notification draws a Reset.
func (o *Observation) Forget() {
	o.renewal.Stop()
	o.rest.Cancel()
	o.e.forget(o.registration)
}

// Cancel deregisters, and calls done with the response.
func (o *Observation) Cancel(done func(coap.Message, error)) {
	o.Forget()
	o.e.ask(o.request.With(coap.Observe.Uint(coap.Deregister)), done)
}

// maxAge returns for how long a response is fresh.
func maxAge(m coap.Message) time.Duration {
	seconds, ok := m.Options.Uint(coap.MaxAge)
	if !ok {
		seconds = coap.DefaultMaxAge
	}
	return time.Duration(seconds) * time.Second
}
