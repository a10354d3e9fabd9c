package lwm2m

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/netem"
	carrier "github.com/mqdrill/mqdrill/sim/coap"
)

// Device is the client under test, as we, its server and Bootstrap-Server, know it.
type Device struct {
	s *Session
	// Registration is what it has told us.
	lwm2m.Registration
	location string
	// Hold, if set, sees each of its requests first, and reports true to answer it in our place.
	Hold func(*request) bool

	line          *line // where it last registered, updated or asked to be bootstrapped
	lines         []*line
	heard         []*request
	taken         int // how many of them Next has passed
	bootstrapping bool
	format        lwm2m.MediaType
}

// line is one of the device's ports.
type line struct {
	conn *netem.Conn
	*carrier.Endpoint
}

func (l *line) Receive(packet []byte) { l.Endpoint.Receive(packet) }
func (l *line) Closed(why error)      { l.Endpoint.Closed(why) }

// Device starts the client, and returns once it has sent something.
func (s *Session) Device(hold func(*request) bool, faults ...*netem.Fault) *Device {
	d := &Device{s: s, Hold: hold}
	if s.Accept("device", s.Initiative(), d.accept, faults...) == nil {
		s.Idle("sent anything")
	}
	if s.Target.Physical() {
		s.Defer(d.handOver)
	}
	return d
}

// Registered starts the client, and returns once it has registered.
func (s *Session) Registered() *Device {
	d := s.Device(nil)
	q := d.Next(s.Initiative(), lwm2m.Register, lwm2m.BootstrapRequest)
	if q != nil && q.Op == lwm2m.BootstrapRequest {
		s.Need(mayBootstrap)
		d.Provide()
		q = d.Next(s.Initiative(), lwm2m.Register)
	}
	if q == nil {
		s.Idle("registered")
	}
	s.Sleep(s.Quiet() / 10) // a request that overtook our response would rightly be ignored
	return d
}

// handOver makes a device that nobody restarts come to the next spec. It asks for an
// Update and leaves that unanswered, so that the next spec gets its resend and refuses it.
func (d *Device) handOver() {
	if instances := d.listed().Instances(lwm2m.At(lwm2m.ServerObject)); len(instances) == 1 && d.location != "" {
		for _, l := range d.lines {
			l.conn.Aim(netem.Drop(netem.From(codec.Client, "CON").Every()))
		}
		d.line.Request(d.message(lwm2m.Execute, instances[0].Child(lwm2m.UpdateTrigger)), func(coap.Message, error) {})
		d.s.Sleep(d.s.Quiet() / 4)
	}
}

func (d *Device) accept(conn *netem.Conn) netem.Handler {
	l := &line{conn: conn}
	d.lines = append(d.lines, l)
	d.renew(l)
	return l
}

// renew forgets a port's past, as a device that restarts may use its message IDs again.
func (d *Device) renew(l *line) {
	l.Endpoint = carrier.NewEndpoint(d.s, l.conn, d.s.config(func(x *carrier.Exchange) {
		q := &request{lwm2m.Classify(codec.Client, &x.Request), x.Request, x, d.s.Now()}
		if d.heard = append(d.heard, q); q.Op == lwm2m.Register || q.Op == lwm2m.BootstrapRequest || d.ours(q) {
			d.line = l
		}
		if d.Hold == nil || !d.Hold(q) {
			d.Answer(q)
		}
	}))
}

// ours reports whether a request is for the registration that we hold.
func (d *Device) ours(q *request) bool { return q.m.Options.Path() == d.location }

// Answer responds to a request of the device's as a sound server does.
func (d *Device) Answer(q *request) {
	m := coap.Message{Code: coap.Changed}
	r, _ := lwm2m.ParseRegistration(q.Op, &q.m) // the monitor reports its faults
	switch {
	case q.Op == lwm2m.Register && r.Objects == nil && r.Profiles != nil:
		m.Code = coap.Conflict // we know no profiles, so it must list its objects
	case q.Op == lwm2m.Register:
		id := d.s.Name(fmt.Sprint(len(d.heard)))
		d.Registration, d.location, d.bootstrapping = r, "/rd/"+id, false
		d.s.spoken = r.Version
		m = coap.Message{Code: coap.Created, Options: coap.LocationPath.Each("rd", id)}
	case q.Op == lwm2m.BootstrapRequest && d.s.Values.On(mayBootstrap):
		d.location, d.bootstrapping = "", true
	case q.Op == lwm2m.BootstrapRequest:
		m.Code = coap.BadRequest
	case q.Op == lwm2m.Send:
	case !d.ours(q):
		m.Code = coap.NotFound
	case q.Op == lwm2m.Deregister:
		d.location, m.Code = "", coap.Deleted
	default:
		d.Lifetime, d.Objects = cmp.Or(r.Lifetime, d.Lifetime), cmp.Or(r.Objects, d.Objects)
	}
	q.x.Respond(m)
}

// wait is [specs.Session.Wait], during which the device may turn up from new ports.
func (d *Device) wait(limit time.Duration, done func() bool) bool {
	s := d.s
	for deadline := s.Now() + limit; ; {
		exited := s.Exited()
		if s.Wait(min(deadline-s.Now(), s.Quiet()/4), done) {
			return true
		}
		s.Accept("device", 0, d.accept)
		if exited || s.Now() >= deadline {
			return done()
		}
	}
}

// Next returns the device's next request of one of these operations, or nil.
func (d *Device) Next(limit time.Duration, ops ...lwm2m.Operation) (q *request) {
	d.wait(limit, func() bool {
		for ; q == nil && d.taken < len(d.heard); d.taken++ {
			if slices.Contains(ops, d.heard[d.taken].Op) {
				q = d.heard[d.taken]
			}
		}
		return q != nil
	})
	return q
}

// fromNow makes Next pass over what has come so far.
func (d *Device) fromNow() { d.taken = len(d.heard) }

func (d *Device) listed() *lwm2m.Directory { return cmp.Or(d.Objects, new(lwm2m.Directory)) }

// Since makes the spec na for an older client.
func (d *Device) Since(v lwm2m.Version) {
	if d.Version < v {
		d.s.NA("the client's version is before %s", v)
	}
}

// Only10 makes the spec na for a later client.
func (d *Device) Only10() {
	if d.Version != lwm2m.V10 {
		d.s.NA("it applies only to 1.0")
	}
}

// Instance returns the first Instance of an Object, or makes the spec na.
func (d *Device) Instance(object uint16) lwm2m.Path {
	instances := d.listed().Instances(lwm2m.At(object))
	if instances == nil {
		d.s.NA("the client lists no Instance of the %s Object", lwm2m.Core[object].Name)
	}
	return instances[0]
}

// Account returns the Server Object Instance that stands for us.
func (d *Device) Account() lwm2m.Path {
	instances := d.listed().Instances(lwm2m.At(lwm2m.ServerObject))
	if len(instances) != 1 {
		d.s.Skip("the client lists %d Instances of the Server Object: give it one account, so that we know ours", len(instances))
	}
	return instances[0]
}

func (d *Device) message(op lwm2m.Operation, p lwm2m.Path, options ...coap.Option) coap.Message {
	q := lwm2m.Request{Op: op, Path: p}
	if !d.bootstrapping {
		q.Root = d.listed().Root
	}
	return q.Message(options...)
}

// Ask makes a request, and waits for its end.
func (d *Device) Ask(m coap.Message) reply {
	r := d.s.exchange(d.line.Endpoint, m, d.wait)
	if r.err != nil && d.s.Exited() {
		d.s.Idle("stayed to answer")
	}
	return r
}

// Do asks for an operation that has no payload.
func (d *Device) Do(op lwm2m.Operation, p lwm2m.Path, options ...coap.Option) reply {
	return d.Ask(d.message(op, p, options...))
}

// Put asks for an operation with values.
func (d *Device) Put(op lwm2m.Operation, p lwm2m.Path, t lwm2m.MediaType, rs ...lwm2m.Record) reply {
	m, err := lwm2m.Carrying(d.message(op, p), t, p, rs)
	if err != nil {
		d.s.Inconclusive("the client's format, %v, cannot hold %v", t, lwm2m.Records(rs))
	}
	return d.Ask(m)
}

// Raw asks for an operation with a payload as it is.
func (d *Device) Raw(op lwm2m.Operation, p lwm2m.Path, t lwm2m.MediaType, payload []byte) reply {
	m := d.message(op, p, t.ContentFormat())
	m.Payload = payload
	return d.Ask(m)
}

func record(p lwm2m.Path, v lwm2m.Value) lwm2m.Record { return lwm2m.Record{Path: p, Value: v} }

// content decodes a reply. One with no Content-Format, which the monitor reports, is taken for text.
func (s *Session) content(r reply, p lwm2m.Path) (lwm2m.Records, error) {
	if !r.Options.Has(coap.ContentFormat) && len(r.Payload) > 0 {
		return s.model.Decode(lwm2m.Text, p, r.Payload)
	}
	return s.model.Content(&r.Message, p)
}

// values returns the content of a reply that is on trial.
func (d *Device) values(r reply, p lwm2m.Path) lwm2m.Records {
	d.s.want(r, coap.Content)
	rs, err := d.s.content(r, p)
	d.s.Require(err == nil, "values that can be read", "%v", err)
	return rs
}

// Read returns the values at a path. The Read is on trial.
func (d *Device) Read(p lwm2m.Path, options ...coap.Option) lwm2m.Records {
	return d.values(d.Do(lwm2m.Read, p, options...), p)
}

// Get returns the values at a path and their format, as a step that only prepares or checks.
func (d *Device) Get(p lwm2m.Path) (lwm2m.Records, lwm2m.MediaType) {
	r := d.s.given(d.Do(lwm2m.Read, p), "read "+p.String())
	rs, err := d.s.content(r, p)
	if err != nil {
		d.s.Inconclusive("could not read %v: %v", p, err)
	}
	t, _ := lwm2m.MediaTypeOf(&r.Message)
	return rs, t
}

// Value is Get for a single Resource.
func (d *Device) Value(p lwm2m.Path) lwm2m.Value {
	rs, _ := d.Get(p)
	v, ok := rs.Get(p)
	if !ok {
		d.s.Inconclusive("the Read of %v returned %v", p, rs)
	}
	return v
}

// Optional makes the spec na if the client lacks a Resource.
func (d *Device) Optional(p lwm2m.Path) {
	r := d.s.given(d.Do(lwm2m.Discover, p.Up(lwm2m.InstanceLevel)), "discover the Resources")
	if listing, _ := lwm2m.ParseDirectory(r.Payload); !listing.Has(p) {
		d.s.NA("the client has no %v", p)
	}
}

// Structured returns a format for several values that the client has used, or must have.
func (d *Device) Structured() lwm2m.MediaType {
	if d.format == 0 {
		if d.format = lwm2m.TLV; d.Version > lwm2m.V10 {
			_, d.format = d.Get(lwm2m.Device)
		}
	}
	return d.format
}

// Variable is a Resource that we may write. Its value is put back after the spec.
type Variable struct {
	d *Device
	lwm2m.Path
	format lwm2m.MediaType // the client's own choice for it
}

// Borrow returns a Resource to write to.
func (d *Device) Borrow(p lwm2m.Path) Variable {
	rs, t := d.Get(p)
	was, ok := rs.Get(p)
	if !ok {
		d.s.Inconclusive("the Read of %v returned %v", p, rs)
	}
	v := Variable{d, p, t}
	d.s.Defer(func() { d.s.given(v.Write(was), "put back "+p.String()) })
	return v
}

// Integer returns the Resource that the profile lets us write, with the value 10.
func (d *Device) Integer() Variable {
	v := d.Borrow(d.s.fixturePath(integer))
	v.Set(10)
	return v
}

// Setting returns a Resource of our account.
func (d *Device) Setting(id uint16) Variable {
	d.s.Need(mayChange)
	p := d.Account().Child(id)
	if !lwm2m.Core[lwm2m.ServerObject].Resources[id].Is(lwm2m.Mandatory) {
		d.Optional(p)
	}
	return d.Borrow(p)
}

// Write asks for a Write.
func (v Variable) Write(value lwm2m.Value) reply {
	return v.d.Put(lwm2m.Write, v.Path, v.format, record(v.Path, value))
}

// Set writes a number, as a step that only prepares.
func (v Variable) Set(n int64) { v.d.s.given(v.Write(lwm2m.Int(n)), "write "+v.String()) }

// Holds fails the spec unless a Resource has this value.
func (d *Device) Holds(p lwm2m.Path, n int64) {
	v := d.Value(p)
	d.s.Require(v == lwm2m.Int(n), fmt.Sprintf("the value %d at %v", n, p), "%v", v)
}

// WriteAttributes asks for attributes such as "pmin=1&pmax=2". They are unset after the spec.
func (d *Device) WriteAttributes(p lwm2m.Path, query string) reply {
	d.s.Need(mayWrite)
	var names []string
	arguments := strings.Split(query, "&")
	for _, argument := range arguments {
		name, _, _ := strings.Cut(argument, "=")
		names = append(names, name)
	}
	r := d.Do(lwm2m.WriteAttributes, p, coap.URIQuery.Each(arguments...)...)
	if r.is(coap.Changed) {
		d.s.Defer(func() { d.Do(lwm2m.WriteAttributes, p, coap.URIQuery.Each(names...)...) })
	}
	return r
}

// Attach sets attributes, as a step that only prepares. A client need not have them.
func (d *Device) Attach(p lwm2m.Path, query string) {
	r := d.WriteAttributes(p, query)
	if r.refused() {
		d.s.NA("the client does not take %s at %v: %v", query, p, r)
	}
	d.s.given(r, "write attributes")
}

// Discover returns the links at a path. The Discover is on trial.
func (d *Device) Discover(p lwm2m.Path, options ...coap.Option) lwm2m.Directory {
	r := d.s.want(d.Do(lwm2m.Discover, p, options...), coap.Content)
	listing, err := lwm2m.ParseDirectory(r.Payload)
	d.s.Require(err == nil, "links", "%s", codec.Brief(r.Payload))
	return listing
}

// Observation is an observation of ours, with its notifications.
type Observation struct {
	*carrier.Observation
	d     *Device
	First reply
	notes []reply
}

// Observe starts an observation, and returns once it is answered. It is cancelled after the spec.
func (d *Device) Observe(m coap.Message) *Observation {
	o := &Observation{d: d}
	o.Observation = d.line.Observe(m, func(m coap.Message, err error) { o.notes = append(o.notes, reply{m, err, d.s.Now()}) })
	o.First = o.Next(d.s.Patience())
	d.s.Defer(func() {
		if o.First.err == nil && o.Active() {
			o.Stop()
		}
	})
	return o
}

// Watch is Observe of a path, as a step that only prepares.
func (d *Device) Watch(p lwm2m.Path) *Observation {
	o := d.Observe(d.message(lwm2m.Observe, p))
	if d.s.given(o.First, "observe "+p.String()); !o.Active() {
		d.s.Inconclusive("the client answered the Observe of %v as a Read", p)
	}
	return o
}

// Next returns the next notification.
func (o *Observation) Next(limit time.Duration) reply {
	if !o.d.wait(limit, func() bool { return len(o.notes) > 0 }) {
		if o.d.s.Exited() {
			o.d.s.Idle("stayed to be observed")
		}
		return reply{err: fmt.Errorf("nothing in %v", limit.Round(100*time.Millisecond))}
	}
	r := o.notes[0]
	o.notes = o.notes[1:]
	return r
}

// Stop cancels the observation with Observe=1.
func (o *Observation) Stop() reply {
	r := reply{err: carrier.ErrTimeout}
	o.Cancel(func(m coap.Message, err error) { r = reply{m, err, o.d.s.Now()} })
	o.d.wait(o.d.s.Patience(), func() bool { return r.at > 0 })
	return r
}
