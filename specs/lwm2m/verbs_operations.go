package lwm2m

import (
	"errors"
	"fmt"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
)

var (
	root           = lwm2m.Path{}
	securityObject = lwm2m.At(lwm2m.SecurityObject)
	serverObject   = lwm2m.At(lwm2m.ServerObject)
	deviceObject   = lwm2m.At(lwm2m.DeviceObject)
)

// Identifiers that no device has: the last of the ranges for Objects, and for private Resources.
const noObject, noInstance, noResource = 42799, 65000, 32767

// unknownFormat is from CoAP's range for experiments.
const unknownFormat lwm2m.MediaType = 65001

func record(p lwm2m.Path, v lwm2m.Value) lwm2m.Record { return lwm2m.Record{Path: p, Value: v} }

// unknownIn returns the value of a Resource that an Instance does not have.
func unknownIn(instance lwm2m.Path) lwm2m.Record {
	return record(instance.Child(noResource), lwm2m.Int(1))
}

func instanceOf(p lwm2m.Path) lwm2m.Path { return p.Up(lwm2m.InstanceLevel) }

func (d *device) message(op lwm2m.Operation, p lwm2m.Path, options ...coap.Option) coap.Message {
	q := lwm2m.Request{Op: op, Path: p}
	if !d.bootstrapping {
		q.Root = d.listed().Root
	}
	return q.Message(options...)
}

// request makes a request, and waits for its end.
func (d *device) request(m coap.Message) reply {
	r := d.peer.exchange(m)
	if r.err != nil && d.s.Exited() {
		d.s.Idle("stayed to answer")
	}
	return r
}

// do requests an operation that has no payload.
func (d *device) do(op lwm2m.Operation, p lwm2m.Path, options ...coap.Option) reply {
	return d.request(d.message(op, p, options...))
}

// doWith requests an operation with values.
func (d *device) doWith(op lwm2m.Operation, p lwm2m.Path, t lwm2m.MediaType, rs ...lwm2m.Record) reply {
	m, err := lwm2m.Carrying(d.message(op, p), t, p, rs)
	d.s.Assume(err == nil, fmt.Sprint("a format that can hold ", lwm2m.Records(rs)), "the client's is %v", t)
	return d.request(m)
}

// tryWriteBytes requests a Write with a payload as it is.
func (d *device) tryWriteBytes(p lwm2m.Path, t lwm2m.MediaType, payload []byte) reply {
	m := d.message(lwm2m.Write, p, t.ContentFormat())
	m.Payload = payload
	return d.request(m)
}

// content decodes a reply. One with no Content-Format, which the monitor reports, is taken for text.
func (s *session) content(r reply, p lwm2m.Path) (lwm2m.Records, error) {
	if !r.Options.Has(coap.ContentFormat) && len(r.Payload) > 0 {
		return s.model.Decode(lwm2m.Text, p, r.Payload)
	}
	return s.model.Content(&r.Message, p)
}

// expectValues returns the content of a reply that is on trial.
func (s *session) expectValues(r reply, p lwm2m.Path) lwm2m.Records {
	s.Expect(r).To(s.haveSuccess(coap.Content), "the values at %v", p)
	rs, err := s.content(r, p)
	s.Require(err == nil, "values that can be read", "%v", err)
	return rs
}

// expectRead returns the values at a path. The Read is on trial.
func (d *device) expectRead(p lwm2m.Path) lwm2m.Records {
	return d.s.expectValues(d.do(lwm2m.Read, p), p)
}

// expectInteger requires a Resource to have a value.
func (d *device) expectInteger(p lwm2m.Path, n int64) {
	d.s.Expect(d.expectRead(p)).To(haveValue(p, lwm2m.Int(n)))
}

// expectDiscover returns the links at a path. The Discover is on trial.
func (d *device) expectDiscover(p lwm2m.Path, options ...coap.Option) lwm2m.Directory {
	r := d.do(lwm2m.Discover, p, options...)
	d.s.Expect(r).To(d.s.haveSuccess(coap.Content), "the links at %v", p)
	listing, err := lwm2m.ParseDirectory(r.Payload)
	d.s.Require(err == nil, "links", "%s", codec.Brief(r.Payload))
	return listing
}

// read returns the values at a path and their format, as a step that only prepares.
func (d *device) read(p lwm2m.Path) (lwm2m.Records, lwm2m.MediaType) {
	r := d.s.assumeSuccess(d.do(lwm2m.Read, p), "read "+p.String())
	rs, err := d.s.content(r, p)
	d.s.Assume(err == nil, "to read "+p.String(), "%v", err)
	t, _ := lwm2m.MediaTypeOf(&r.Message)
	return rs, t
}

// value is [device.read] for a single Resource.
func (d *device) value(p lwm2m.Path) lwm2m.Value {
	v, _ := d.valueAndFormat(p)
	return v
}

func (d *device) valueAndFormat(p lwm2m.Path) (lwm2m.Value, lwm2m.MediaType) {
	rs, t := d.read(p)
	v, ok := rs.Get(p)
	d.s.Assume(ok, "the value of "+p.String(), "%v", rs)
	return v, t
}

// discover returns the links at a path, as a step that only prepares.
func (d *device) discover(p lwm2m.Path) lwm2m.Directory {
	r := d.s.assumeSuccess(d.do(lwm2m.Discover, p), "discover "+p.String())
	listing, _ := lwm2m.ParseDirectory(r.Payload)
	return listing
}

// uses makes the spec na if the client lacks a Resource.
func (d *device) uses(p lwm2m.Path) {
	if listing := d.discover(instanceOf(p)); !listing.Has(p) {
		d.s.NA("the client has no %v", p)
	}
}

// usesOperation makes the spec na if the client refuses an operation that it need not have. It must still answer.
func (s *session) usesOperation(op lwm2m.Operation, r reply) reply {
	if s.expectAnswer(r).refused() {
		s.NA("the client has no %v: %v", op, r)
	}
	return r
}

// structured returns a format for several values that the client has used, or must have.
func (d *device) structured() lwm2m.MediaType {
	switch {
	case d.format != 0:
	case d.Version > lwm2m.V10:
		_, d.format = d.read(lwm2m.Device)
	default:
		d.format = lwm2m.TLV
	}
	return d.format
}

// tryReadIn asks for a path in a format, and reports whether it came in that one.
func (d *device) tryReadIn(p lwm2m.Path, t lwm2m.MediaType) (reply, bool) {
	if (t == lwm2m.CBOR || t.Composite()) && d.Version == lwm2m.V10 {
		return reply{err: errors.New("the format came after 1.0")}, false
	}
	r := d.do(lwm2m.Read, p, t.Accept())
	if r.err != nil { // formats/unacceptable judges such silence, if a plain Read is answered
		control := d.do(lwm2m.Read, p)
		d.s.Assume(control.err == nil, "an answer to a Read of "+p.String(), "%v", control)
	}
	return r, r.is(coap.Content) && r.Options.Is(coap.ContentFormat, uint32(t))
}

// offered returns the first of some formats in which the client gives a path.
func (d *device) offered(p lwm2m.Path, formats ...lwm2m.MediaType) (lwm2m.MediaType, bool) {
	for _, t := range formats {
		if _, ok := d.tryReadIn(p, t); ok {
			return t, true
		}
	}
	return 0, false
}

// senML returns a SenML format that the client has, or makes the spec na.
func (d *device) senML() lwm2m.MediaType {
	d.since(lwm2m.V11)
	if d.format != lwm2m.SenMLCBOR && d.format != lwm2m.SenMLJSON {
		t, ok := d.offered(lwm2m.Bindings, lwm2m.SenMLCBOR, lwm2m.SenMLJSON)
		if !ok {
			d.s.NA("the client has no SenML")
		}
		d.format = t
	}
	return d.format
}

// composite returns a request for some paths.
func (d *device) composite(op lwm2m.Operation, paths ...lwm2m.Path) coap.Message {
	var names lwm2m.Records
	for _, p := range paths {
		names = append(names, lwm2m.Record{Path: p})
	}
	t := d.senML()
	m, _ := lwm2m.Carrying(d.message(op, root, t.Accept()), t, root, names)
	return m
}

// variable is a Resource that we may write. Its value is put back after the spec.
type variable struct {
	d *device
	lwm2m.Path
	format lwm2m.MediaType // the client's own choice for it
}

// borrow returns a Resource to write to.
func (d *device) borrow(p lwm2m.Path) variable {
	was, t := d.valueAndFormat(p)
	v := variable{d, p, t}
	d.s.Defer(func() { d.s.assumeSuccess(v.tryWrite(was), "put back "+p.String()) })
	return v
}

// integer returns the Resource that the profile lets us write, with the value 10.
func (d *device) integer() variable {
	v := d.borrow(d.s.fixturePath(integer))
	v.set(10)
	return v
}

// setting returns a Resource of our account.
func (d *device) setting(id uint16) variable {
	d.s.Need(mayChange)
	p := d.account().Child(id)
	if !lwm2m.Core[lwm2m.ServerObject].Resources[id].Is(lwm2m.Mandatory) {
		d.uses(p)
	}
	return d.borrow(p)
}

// configure writes a number to a Resource of our account. A client may have limits of its own for it.
func (d *device) configure(id uint16, n int64) {
	v := d.setting(id)
	r := v.tryWrite(lwm2m.Int(n))
	if r.is(coap.BadRequest, coap.NotAcceptable) {
		d.s.Skip("the client refuses the value %d at %v (%v): widen its limits", n, v.Path, r)
	}
	d.s.assumeSuccess(r, "write "+v.String())
}

func (v variable) tryWrite(value lwm2m.Value) reply {
	return v.d.doWith(lwm2m.Write, v.Path, v.format, record(v.Path, value))
}

// set writes a number, as a step that only prepares.
func (v variable) set(n int64) { v.d.s.assumeSuccess(v.tryWrite(lwm2m.Int(n)), "write "+v.String()) }

// vacancy returns the Resource of the Instance that we may create. Whatever is then there is deleted after the spec.
func (d *device) vacancy() lwm2m.Path {
	p := d.s.fixturePath(creatable)
	if d.listed().Has(instanceOf(p)) {
		d.s.Skip("%v exists: name a free Instance in fixtures.%s", instanceOf(p), creatable.Key)
	}
	d.s.Defer(func() { d.do(lwm2m.Delete, instanceOf(p)) })
	return p
}

// tryCreate asks for an Instance with some values.
func (d *device) tryCreate(rs ...lwm2m.Record) reply {
	return d.doWith(lwm2m.Create, rs[0].Path.Up(lwm2m.ObjectLevel), d.structured(), rs...)
}

// create returns the Resource of an Instance that we have created, with the value 10.
func (d *device) create() lwm2m.Path {
	p := d.vacancy()
	d.s.assumeSuccess(d.tryCreate(record(p, lwm2m.Int(10))), "create an Instance")
	return p
}

// provenVacancy is [device.vacancy], having shown that a sound Create succeeds there.
func (d *device) provenVacancy() lwm2m.Path {
	p := d.create()
	d.s.assumeSuccess(d.do(lwm2m.Delete, instanceOf(p)), "delete the Instance again")
	return p
}

// tryWriteAttributes asks for attributes such as "pmin=1&pmax=2". They are unset after the spec.
func (d *device) tryWriteAttributes(p lwm2m.Path, query string) reply {
	d.s.Need(mayWrite)
	var names []string
	arguments := strings.Split(query, "&")
	for _, argument := range arguments {
		name, _, _ := strings.Cut(argument, "=")
		names = append(names, name)
	}
	r := d.do(lwm2m.WriteAttributes, p, coap.URIQuery.Each(arguments...)...)
	if r.is(coap.Changed) {
		d.s.Defer(func() {
			unset := d.do(lwm2m.WriteAttributes, p, coap.URIQuery.Each(names...)...)
			d.altered = d.altered || !unset.succeeded()
		})
	}
	return r
}

// writeAttributes sets attributes, as a step that only prepares. A client need not have them.
func (d *device) writeAttributes(p lwm2m.Path, query string) {
	r := d.tryWriteAttributes(p, query)
	if r.refused() {
		d.s.NA("the client does not take %s at %v: %v", query, p, r)
	}
	d.s.assumeSuccess(r, "write attributes")
}

// multipleResource returns a Multiple Resource of the Device Object with as many Instances as any.
func (d *device) multipleResource() (p lwm2m.Path, instances lwm2m.Records) {
	rs, _ := d.read(lwm2m.Device)
	for _, r := range rs {
		if resource := r.Path.Up(lwm2m.ResourceLevel); r.Path != resource && len(rs.Under(resource)) > len(instances) {
			p, instances = resource, rs.Under(resource)
		}
	}
	if instances == nil {
		d.s.NA("the Device Object shows no Multiple Resource")
	}
	return p, instances
}

// resourceOfType returns a readable Resource of a type, or an Instance of a multiple one, from the core objects.
func (d *device) resourceOfType(t lwm2m.Type) lwm2m.Path {
	for _, instance := range d.listed().Instances(root) {
		if _, core := lwm2m.Core[instance.Object()]; !core {
			continue
		}
		r := d.do(lwm2m.Discover, instance)
		d.s.Assume(r.err == nil, "to discover "+instance.String(), "%v", r)
		listing, _ := lwm2m.ParseDirectory(r.Payload)
		for _, l := range listing.Links {
			if def, _ := lwm2m.Core.Resource(l.Path); def.Type == t && def.Is(lwm2m.Readable) {
				return l.Path
			}
		}
	}
	d.s.NA("the client's core objects show no readable Resource of type %v", t)
	return root
}
