package lwm2m

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	carrier "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// The most commands that wait for one client, and the most observations of it.
const maxQueued, maxObservations = 256, 256

// What the commands that wait for one client may hold, and about what a decoded record takes, in bytes.
const maxQueuedBytes, perRecord = 8 << 20, 128

var (
	errGone        = errors.New("the registration has ended")
	errNotObserved = errors.New("that is not being observed")
)

// registration is a client that the server knows.
type registration struct {
	lwm2m.Registration
	s        *server
	peer     *peer
	location string
	secure   bool
	expiry   *netem.Timer
	heardAt  time.Duration
	ended    bool
	member   sim.Member

	queue        []*command
	busy         bool
	observations []observation
}

type observation struct {
	subject string
	*carrier.Observation
}

// command is an operation that the server has for a client.
type command struct {
	order
	op      lwm2m.Operation
	values  lwm2m.Records // or the paths of a composite
	retried bool
}

// subject is the same for the Observe and the Cancel of one thing.
func (c *command) subject() string { return c.Path.String() + c.values.String() }

// end removes the registration. The reason is published, unless a new one takes its place.
func (r *registration) end(reason string) {
	if r.ended {
		return
	}
	r.ended = true
	r.expiry.Stop()
	delete(r.s.byLocation, r.location)
	if r.s.byName[r.Endpoint] == r {
		delete(r.s.byName, r.Endpoint)
	}
	r.peer.registrations = slices.DeleteFunc(slices.Clone(r.peer.registrations), func(other *registration) bool { return other == r })
	for len(r.observations) > 0 {
		r.unobserve(r.observations[0].subject).Forget()
	}
	for _, c := range r.queue {
		r.answer("response", c, coap.Message{}, errGone)
	}
	r.queue = nil
	if reason != "" {
		r.publish(report{Type: "deregister", Reason: reason})
	}
	if member := r.member; member != nil {
		r.member = nil
		member.Leave()
	}
}

// observeAll starts the observations that the settings ask for, anew at each registration (5.5.1).
func (s *server) observeAll(r *registration) {
	for _, text := range strings.Fields(s.env.Settings[ObservedKey]) {
		if p, err := lwm2m.ParsePath(text); err == nil && p.Level > lwm2m.RootLevel && r.Objects.Has(p.Up(lwm2m.InstanceLevel)) {
			r.enqueue(&command{order: order{Path: p}, op: lwm2m.Observe})
		}
	}
}

func (r *registration) enqueue(c *command) {
	var waiting int
	for _, queued := range r.queue {
		waiting += len(queued.Values) + len(queued.Ref) + len(queued.Arguments) + perRecord*len(queued.values)
	}
	if len(r.queue) >= maxQueued || waiting >= r.s.env.Room(maxQueuedBytes) {
		r.answer("response", c, coap.Message{}, errTooMany)
		return
	}
	r.queue = append(r.queue, c)
}

// advance sends the next command, one at a time, and in Queue Mode only while the client must still be awake (8.3).
func (r *registration) advance() {
	if r.ended || r.busy || len(r.queue) == 0 || r.Queued() && r.s.env.Now()-r.heardAt > r.s.config.Parameters.MaxTransmitSpan() {
		return
	}
	c := r.queue[0]
	r.queue, r.busy = r.queue[1:], true
	done := func(m coap.Message, err error) {
		r.busy = false
		if errors.Is(err, carrier.ErrTimeout) && r.Queued() && !c.retried && !r.ended {
			c.retried, r.queue = true, slices.Insert(r.queue, 0, c) // it fell asleep
		} else {
			r.answer("response", c, m, err)
		}
		r.advance()
	}
	q := lwm2m.Request{Op: c.op, Root: r.Objects.Root, Path: c.Path}
	switch m, err := c.message(q, &r.Registration); {
	case err != nil:
		done(m, err)
	case c.op == lwm2m.Observe || c.op == lwm2m.ObserveComposite:
		r.startObserving(c, m, done)
	case c.op != lwm2m.CancelObservation && c.op != lwm2m.CancelComposite:
		r.s.ask(r.peer, q, m, done)
	default:
		if o := r.unobserve(c.subject()); o != nil {
			o.Cancel(done)
		} else {
			done(m, errNotObserved)
		}
	}
}

func (r *registration) startObserving(c *command, m coap.Message, done outcome) {
	if old := r.unobserve(c.subject()); old != nil {
		old.Forget()
	}
	if len(r.observations) >= maxObservations {
		done(m, errTooMany)
		return
	}
	var o *carrier.Observation
	first := true
	o = r.s.observe(r.peer, m, func(m coap.Message, err error) {
		if !o.Active() {
			r.unobserve(c.subject())
		}
		if first {
			first = false
			done(m, err)
		} else {
			r.answer("notify", c, m, err)
		}
	})
	r.observations, r.s.byToken[string(o.Token())] = append(r.observations, observation{c.subject(), o}), r
}

func (r *registration) unobserve(subject string) *carrier.Observation {
	i := slices.IndexFunc(r.observations, func(o observation) bool { return o.subject == subject })
	if i < 0 {
		return nil
	}
	o := r.observations[i].Observation
	r.observations = slices.Delete(r.observations, i, i+1)
	delete(r.s.byToken, string(o.Token()))
	return o
}

// message is the command as this client is to get it.
func (c *command) message(q lwm2m.Request, r *lwm2m.Registration) (coap.Message, error) {
	m := q.Message()
	m.Payload = []byte(c.Arguments)
	if c.Arguments != "" {
		m = m.With(lwm2m.Text.ContentFormat())
	}
	m = m.With(coap.URIQuery.Each(c.attributes().Query()...)...)
	if c.Format != nil && c.op.Reads() {
		m = m.With(c.Format.Accept())
	}
	if c.values == nil {
		return m, nil
	}
	return lwm2m.Carrying(m, c.format(r), c.Path, c.values)
}

// format is the one that was asked for, or else one that the client has announced or must have.
func (c *command) format(r *lwm2m.Registration) lwm2m.MediaType {
	_, single := c.values.Get(c.Path)
	announced := slices.IndexFunc(r.Objects.Formats, func(t lwm2m.MediaType) bool { return t == lwm2m.SenMLJSON || t == lwm2m.SenMLCBOR })
	switch {
	case c.Format != nil && (c.op.Writes() || *c.Format != lwm2m.LwM2MCBOR):
		return *c.Format
	case r.Version > lwm2m.V10 && single && c.values[0].Value.Type == lwm2m.Opaque:
		return lwm2m.Octets
	case r.Version > lwm2m.V10 && single:
		return lwm2m.Text
	case announced >= 0:
		return r.Objects.Formats[announced]
	case c.Path.Level == lwm2m.RootLevel:
		return lwm2m.SenMLCBOR
	}
	return lwm2m.TLV
}
