package coap

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// representation is a resource's state in one Content-Format.
type representation struct {
	Format uint32
	Body   []byte
}

// resource is something that a [resourceTree] serves.
type resource struct {
	Representations []representation // the first is the default
	Attributes      []coap.Param     // of its link
	Options         coap.Options     // added to each 2.05 and 2.03, such as Max-Age
	Writable        bool             // it takes PUT and DELETE
	Post            func(r *resourceTree, request coap.Message) coap.Message
	Delay           time.Duration // before a GET is answered, separately

	Observable bool
	Notify     coap.Type // CON or NON
	// Sample, if set, gives the body for each period of the clock.
	Sample func(period int) []byte
	Period time.Duration

	builtIn   bool
	observers []*Observer
	ticker    *netem.Timer
}

// The most that clients can make a server hold.
const maxResources, maxStored = 10_000, 64 << 20

// resourceTree are an origin server's state, shared by all its connections. A PUT
// or POST to an unknown path creates a resource there.
type resourceTree struct {
	clock   netem.Clock
	byPath  map[string]*resource
	stored  int
	created int
}

// newResourceTree returns a server that has only /.well-known/core.
func newResourceTree(clock netem.Clock) *resourceTree {
	return &resourceTree{clock: clock, byPath: map[string]*resource{}}
}

// Add serves a resource at a percent-encoded path, and lists it in /.well-known/core.
func (rs *resourceTree) Add(path string, r *resource) {
	r.builtIn = true
	rs.byPath[path] = r
	for _, rep := range r.Representations {
		rs.stored += len(rep.Body)
	}
}

// Serve is a [Handler].
func (rs *resourceTree) Serve(x *Exchange) {
	m := x.Request
	path := m.Options.Path()
	r := rs.byPath[path]
	switch {
	case m.Options.Has(coap.ProxyURI) || m.Options.Has(coap.ProxyScheme):
		x.Respond(coap.Message{Code: coap.ProxyingNotSupported})
	case m.Code > coap.DELETE, path == coap.WellKnownCore && m.Code != coap.GET:
		x.Respond(coap.Message{Code: coap.MethodNotAllowed})
	case path == coap.WellKnownCore:
		x.Respond(rs.get(&resource{Representations: []representation{{coap.LinkFormat, rs.links(m.Options.Strings(coap.URIQuery))}}}, m))
	case m.Code != coap.GET:
		x.Respond(rs.change(path, r, m))
	case r == nil:
		x.Respond(coap.Message{Code: coap.NotFound})
	case r.Delay > 0:
		rs.clock.After(r.Delay, func() { x.Respond(rs.get(r, m)) })
	default:
		rs.register(r, x)
		x.Respond(rs.get(r, m))
	}
}

func (rs *resourceTree) links(filters []string) []byte {
	var links []coap.Link
	for _, path := range slices.Sorted(maps.Keys(rs.byPath)) {
		r := rs.byPath[path]
		if !r.builtIn {
			continue
		}
		l := coap.Link{Target: path, Params: slices.Clone(r.Attributes)}
		var formats []string
		for _, rep := range r.Representations {
			formats = append(formats, strconv.Itoa(int(rep.Format)))
		}
		if formats != nil {
			l.Params = append(l.Params, coap.Param{Name: "ct", Value: strings.Join(formats, " "), Quoted: len(formats) > 1})
			if size := len(rs.current(r)[0].Body); size > 1024 {
				l.Params = append(l.Params, coap.Param{Name: "sz", Value: strconv.Itoa(size)})
			}
		}
		if r.Observable {
			l.Params = append(l.Params, coap.Param{Name: "obs"})
		}
		if len(filters) == 0 || l.Matches(filters[0]) {
			links = append(links, l)
		}
	}
	return coap.EncodeLinks(links)
}

func (rs *resourceTree) current(r *resource) []representation {
	if r.Sample != nil {
		return []representation{{r.Representations[0].Format, r.Sample(int(rs.clock.Now() / r.Period))}}
	}
	return r.Representations
}

func (rep representation) tag() []byte { return append(entityTag(rep.Body), byte(rep.Format)) }

func (rs *resourceTree) get(r *resource, request coap.Message) coap.Message {
	all := rs.current(r)
	accept, choosy := request.Options.Uint(coap.Accept)
	i := slices.IndexFunc(all, func(rep representation) bool { return !choosy || rep.Format == accept })
	switch {
	case len(all) == 0:
		return coap.Message{Code: coap.MethodNotAllowed}
	case i < 0:
		return coap.Message{Code: coap.NotAcceptable}
	case !rs.holds(r, request):
		return coap.Message{Code: coap.PreconditionFailed}
	}
	tag := all[i].tag()
	options := r.Options.Add(coap.ETag.Bytes(tag))
	if slices.Contains(request.Options.Strings(coap.ETag), string(tag)) {
		return coap.Message{Code: coap.Valid, Options: options}
	}
	return Content(all[i].Format, all[i].Body, options...)
}

// holds evaluates If-Match and If-None-Match (RFC 7252, 5.10.8).
func (rs *resourceTree) holds(r *resource, request coap.Message) bool {
	tags := request.Options.Strings(coap.IfMatch)
	if r == nil {
		return tags == nil
	}
	matches := func(rep representation) bool { return slices.Contains(tags, string(rep.tag())) }
	return !request.Options.Has(coap.IfNoneMatch) &&
		(tags == nil || slices.Contains(tags, "") || slices.ContainsFunc(rs.current(r), matches))
}

func (rs *resourceTree) change(path string, r *resource, m coap.Message) coap.Message {
	switch {
	case r != nil && (m.Code == coap.POST && r.Post == nil && r.builtIn || m.Code != coap.POST && !r.Writable):
		return coap.Message{Code: coap.MethodNotAllowed}
	case !rs.holds(r, m):
		return coap.Message{Code: coap.PreconditionFailed}
	case m.Code == coap.DELETE:
		rs.remove(path)
		return coap.Message{Code: coap.Deleted}
	case m.Code == coap.POST && r != nil && r.Post != nil:
		return r.Post(rs, m)
	}
	response := rs.store(path, m)
	if m.Code == coap.POST && response.Code == coap.Created {
		response = response.With(location(path)...)
	}
	return response
}

// store makes a request's body the state of a resource, new or old.
func (rs *resourceTree) store(path string, m coap.Message) coap.Message {
	r, code := rs.byPath[path], coap.Changed
	if r == nil && len(rs.byPath) >= maxResources || rs.stored+len(m.Payload) > maxStored {
		return Failure(coap.ServiceUnavailable, "the store is full")
	}
	if r == nil {
		r, code = &resource{Writable: true, Observable: true}, coap.Created
		rs.byPath[path] = r
	}
	format, ok := m.Options.Uint(coap.ContentFormat)
	if !ok {
		format = coap.OctetStream
	}
	rs.release(r)
	rep := representation{format, bytes.Clone(m.Payload)}
	r.Representations, r.Sample, rs.stored = []representation{rep}, nil, rs.stored+len(rep.Body)
	rs.notify(r)
	return coap.Message{Code: code}.With(coap.ETag.Bytes(rep.tag()))
}

// Create stores a request's body under a new name below parent, and returns the 2.01 that says where.
func (rs *resourceTree) Create(parent string, m coap.Message) coap.Message {
	rs.created++
	path := parent + "/" + strconv.Itoa(rs.created)
	response := rs.store(path, m)
	if response.Code.IsSuccess() {
		response = response.With(location(path)...)
	}
	return response
}

func location(reference string) coap.Options {
	uri := coap.URI(reference)
	return coap.LocationPath.Each(uri.Strings(coap.URIPath)...).Add(coap.LocationQuery.Each(uri.Strings(coap.URIQuery)...)...)
}

func (rs *resourceTree) release(r *resource) {
	for _, rep := range r.Representations {
		rs.stored -= len(rep.Body)
	}
}

func (rs *resourceTree) remove(path string) {
	if r := rs.byPath[path]; r != nil {
		rs.release(r)
		delete(rs.byPath, path)
		for _, o := range slices.Clone(r.observers) {
			o.Notify(coap.Message{Type: r.Notify, Code: coap.NotFound})
		}
	}
}

func (rs *resourceTree) register(r *resource, x *Exchange) {
	if !r.Observable {
		return
	}
	var o *Observer
	o = x.Observe(func() { r.observers = slices.DeleteFunc(r.observers, func(other *Observer) bool { return other == o }) })
	if o != nil {
		r.observers = append(r.observers, o)
		rs.tick(r)
	}
}

// tick keeps a sampled resource changing for as long as somebody observes it.
func (rs *resourceTree) tick(r *resource) {
	if r.Sample != nil && len(r.observers) > 0 && !r.ticker.Pending() {
		r.ticker = rs.clock.After(r.Period-rs.clock.Now()%r.Period, func() {
			rs.notify(r)
			rs.tick(r)
		})
	}
}

func (rs *resourceTree) notify(r *resource) {
	for _, o := range slices.Clone(r.observers) {
		m := rs.get(r, o.Request())
		m.Type = r.Notify
		o.Notify(m)
	}
}
