package coap

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs/coap/internal/checker"
)

// remote is the origin of a history that uses the target as a proxy. Each of its responses has a number in an
// option that is safe to forward, which shows what the proxy has made a client's response from.
type remote struct {
	p         *player
	url, root string
	resources map[string]*remoteResource // by path
	given     []*given
	asked     map[string]bool // the Cache-Keys of our clients' requests
	// changedAtEnd is set once every registration that the proxy has forgotten has had a notification to reject.
	changedAtEnd bool
}

type remoteResource struct {
	name, path          string
	version             int
	absent, unknownCode bool
	maxAge              uint32
	registrations       []*peers.Observer
	registered          bool
	told                map[watcher]int // the latest version
	writes              []write
}

// watcher is a client's observation through the proxy.
type watcher struct {
	*client
	token string
}

// write is a change that the proxy has passed on, and the requirement under which that makes what it has stored stale.
type write struct {
	sent, answered time.Duration
	requirement    string
}

// given is a response of the origin.
type given struct {
	coap.Message
	key     string
	version int
	at      time.Duration
	// seen is when a client first got it, or 0. The proxy had it by then, however long it was on its way.
	seen time.Duration
}

// unassignedSuccess is a code that no proxy knows.
const unassignedSuccess coap.Code = 2<<5 | 29

func (p *player) throughProxy() *remote {
	if p.format.Stream {
		p.NA("our origin speaks only UDP")
	}
	if p.remote == nil {
		o := &remote{p: p, root: "/" + p.Name(""), resources: map[string]*remoteResource{}, asked: map[string]bool{}}
		config := peers.Config{Rand: p.Fresh(), Handler: o.serve}
		o.url = p.Serve("origin", func(c *netem.Conn) netem.Handler { return peers.NewEndpoint(p, c, config) })
		p.remote = o
	}
	return p.remote
}

func (o *remote) holds(uri string) bool { return o != nil && strings.HasPrefix(uri, o.url) }

func (o *remote) resource(name string) *remoteResource {
	path := o.root + "/" + name
	if o.resources[path] == nil {
		o.resources[path] = &remoteResource{name: name, path: path, maxAge: 30, told: map[watcher]int{}}
	}
	return o.resources[path]
}

// cacheKey tells apart the requests that one stored response must not serve alike.
func cacheKey(target string, m coap.Message) string {
	if m.Options.Has(unknownElective) {
		return target + " with an elective option"
	}
	return target
}

func (o *remote) take(c *client, step history.Step) {
	r := o.resource(resourceOf(step))
	switch uri := o.url + r.path; step.Verb {
	case changes:
		r.maxAge, r.unknownCode = uint32(step.Int("max-age", int(r.maxAge))), step.Has("unknown-code")
		o.change(r, false)
	case gets:
		o.get(c, r, step)
	case puts:
		o.write(c, r, carrying(coap.PUT, "", []byte(r.name), coap.ProxyURI.Text(uri)))
	case posts:
		o.write(c, r, carrying(coap.POST, "", []byte(r.name), coap.ProxyURI.Text(o.url+o.root)))
	case deletes:
		o.write(c, r, coap.Message{Code: coap.DELETE}.With(coap.ProxyURI.Text(uri)))
	case observes:
		o.asked[r.path] = true
		c.observe(uri, step)
	case deregisters:
		c.deregister(uri)
	case rejects:
		delete(c.observations, uri)
	}
}

func (o *remote) get(c *client, r *remoteResource, step history.Step) {
	target := r.path
	if step.Has("query") {
		target += "?c=1&d"
	}
	request := coap.Message{Code: coap.GET}.With(coap.ProxyURI.Text(o.url + target))
	if step.Has("by-scheme") {
		address := netip.MustParseAddrPort(strings.TrimPrefix(o.url, "coap://"))
		request = get(target, coap.ProxyScheme.Text("coap")).With(authority(address)...)
	}
	if step.Has("elective") {
		request = request.With(unknownElective.Text("x"))
	}
	key, sent := cacheKey(target, request), o.p.Now()
	o.asked[key] = true
	c.ask(&errand{request: request, twice: step.Has("twice"), then: func(m coap.Message) {
		if g := o.identify(key, m); g != nil {
			o.judgeReuse(r, g, m, sent)
		}
	}})
}

var expiries = map[coap.Code]string{coap.Created: "RFC7252-5.9.1.1-1", coap.Deleted: "RFC7252-5.9.1.2-1", coap.Changed: "RFC7252-5.9.1.4-1"}

func (o *remote) write(c *client, r *remoteResource, request coap.Message) {
	sent := o.p.Now()
	c.ask(&errand{request: request, then: func(m coap.Message) {
		if id := expiries[m.Code]; id != "" {
			r.writes = append(r.writes, write{sent, o.p.Now(), id})
		}
	}})
}

// serve answers the proxy. A port that another history has had may still get that one's requests.
func (o *remote) serve(x *peers.Exchange) {
	m := x.Request
	r := o.resources[m.Options.Path()]
	if m.Code == coap.POST && m.Options.Path() == o.root {
		r = o.resources[o.root+"/"+string(m.Payload)]
	}
	switch {
	case r == nil || m.Options.Has(coap.ProxyURI) || m.Options.Has(coap.ProxyScheme):
		if strings.Contains(m.Options.Key(), o.root[1:]) {
			o.breach("RFC7252-5.7.2-3", "the request's URI, split into Uri-* options", "the origin got %s", o.p.show(m))
		}
		x.Respond(coap.Message{Code: coap.NotFound})
	case m.Code == coap.GET:
		o.register(r, x)
		x.Respond(o.represent(r, m))
	default:
		response := coap.Message{Code: coap.Changed}
		switch {
		case m.Code == coap.DELETE:
			response.Code = coap.Deleted
		case m.Code == coap.POST:
			response = coap.Message{Code: coap.Created, Options: coap.LocationPath.Each(o.root[1:], r.name)}
		case r.absent:
			response.Code = coap.Created
		}
		x.Respond(response)
		o.change(r, m.Code == coap.DELETE)
	}
}

func (o *remote) register(r *remoteResource, x *peers.Exchange) {
	var registration *peers.Observer
	registration = x.Observe(func() {
		r.registrations = slices.DeleteFunc(r.registrations, func(other *peers.Observer) bool { return other == registration })
	})
	if registration != nil {
		r.registered, r.registrations = true, append(r.registrations, registration)
	}
}

func (o *remote) change(r *remoteResource, absent bool) {
	r.version++
	r.absent = absent
	for _, registration := range slices.Clone(r.registrations) {
		registration.Notify(o.represent(r, registration.Request()))
	}
}

func (o *remote) changeEverything() {
	if o == nil {
		return
	}
	for _, path := range slices.Sorted(maps.Keys(o.resources)) {
		o.resources[path].maxAge = 10 * coap.DefaultMaxAge
		o.change(o.resources[path], false)
	}
	o.changedAtEnd = true
}

func remoteBody(key string, version int) string { return fmt.Sprintf("v%d of %s", version, key) }

// represent returns the next numbered response to a GET.
func (o *remote) represent(r *remoteResource, request coap.Message) coap.Message {
	key, tag := cacheKey(request.Options.Target(), request), fmt.Sprint("v", r.version)
	m := text(remoteBody(key, r.version), coap.ETag.Text(tag))
	switch {
	case r.absent:
		m = coap.Message{Code: coap.NotFound}
	case r.unknownCode && !request.Options.Has(coap.Observe):
		m = coap.Message{Code: unassignedSuccess}
	case slices.Contains(request.Options.Strings(coap.ETag), tag):
		m = coap.Message{Code: coap.Valid}.With(coap.ETag.Text(tag))
	}
	m = m.With(coap.MaxAge.Uint(r.maxAge), unknownElective.Uint(uint32(len(o.given)+1)))
	o.given = append(o.given, &given{Message: m, key: key, version: r.version, at: o.p.Now()})
	return m
}

func (o *remote) breach(id, acceptable, seen string, args ...any) {
	o.p.Breach(nil, reports.Failure{Requirement: id, Acceptable: acceptable, Seen: fmt.Sprintf(seen, args...)})
}

// identify returns the response of the origin that a client's was made from, or nil if there is none that it may be.
func (o *remote) identify(key string, m coap.Message) *given {
	number, _ := m.Options.Uint(unknownElective)
	if number == 0 || int(number) > len(o.given) {
		switch {
		case m.Code != coap.Content:
		case strings.Contains(string(m.Payload), o.root):
			o.breach("RFC7252-5.7.1-7", "the origin's unknown safe option in the response", "%s", o.p.show(m))
		default:
			o.breach("RFC7252-5.7.2-3", "a response of the origin that the URI names", "%s", o.p.show(m))
		}
		return nil
	}
	g := o.given[number-1]
	if g.seen == 0 {
		g.seen = o.p.Now()
	}
	switch body := remoteBody(key, g.version); {
	case !o.asked[g.key]:
		o.breach("RFC7252-5.7.1-5", "a request for "+key+" at the origin", "one for %s", g.key)
	case g.key != key:
		o.breach("RFC7252-5.6-2", "a response for "+key, "one that the origin gave for %s", g.key)
	case is(coap.Content, coap.Valid)(g.Message) && m.Code == coap.Content && string(m.Payload) != body:
		o.breach("RFC7252-5.6.2-2", fmt.Sprintf("the origin's body, %q", body), "%s", o.p.show(m))
	default:
		return g
	}
	return nil
}

// judgeReuse asks whether the proxy could use a response that it had before the request was sent (RFC 7252, 5.6 and 5.9.1).
func (o *remote) judgeReuse(r *remoteResource, g *given, m coap.Message, sent time.Duration) {
	reused := g.seen <= sent
	o.p.Reached(4, int(g.Code), history.Bit(reused), history.Bit(maxAge(g.Message) == 0), min(len(r.writes), 2), min(len(r.registrations), 2))
	if !reused {
		return
	}
	fresh, age := time.Duration(maxAge(g.Message))*time.Second, sent-g.seen
	newer := slices.IndexFunc(o.given, func(other *given) bool { return other.key == g.key && other.at > sent })
	outdated := slices.IndexFunc(r.writes, func(w write) bool { return g.key == r.path && g.seen <= w.sent && w.answered <= sent })
	stored := fmt.Sprintf("the %v that it had stored %.1f s before, with Max-Age %d", g.Code, age.Seconds(), maxAge(g.Message))
	switch {
	case g.Code == unassignedSuccess:
		o.breach("RFC7252-5.6-1", "no response with an unknown success code stored", "%s", stored)
	case outdated >= 0:
		o.breach(r.writes[outdated].requirement, "the origin asked again, after a change that the proxy has passed on", "%s", stored)
	case fresh > 0 && age <= fresh+time.Second: // an age is counted in whole seconds
		o.judgeMaxAge("RFC7252-5.7.1-3", m, max(fresh-age, 0))
	case newer < 0:
		o.breach("RFC7252-5.6-3", "the origin asked again", "%s", stored)
	case o.given[newer].Code == coap.Valid:
		o.breach("RFC7252-5.9.1.3-3", "the options of the origin's 2.03", "those of %s", stored)
	default:
		o.breach("RFC7252-5.6.2-2", "the origin's new response", "%s", stored)
	}
}

func (o *remote) judgeMaxAge(id string, m coap.Message, left time.Duration) {
	const rounding = time.Second
	if time.Duration(maxAge(m))*time.Second > left+rounding {
		o.breach(id, fmt.Sprintf("a Max-Age of at most the %.0f s that are left of the origin's", left.Seconds()), "%s", o.p.show(m))
	}
}

// notified takes a response to a registration, or a notification.
func (o *remote) notified(uri string, c *client, m coap.Message) {
	r, w := o.resources[strings.TrimPrefix(uri, o.url)], watcher{c, string(m.Token)}
	if g := o.identify(r.path, m); g != nil && m.Options.Has(coap.Observe) {
		o.judgeMaxAge("RFC7641-5-3", m, time.Duration(maxAge(g.Message))*time.Second)
		r.told[w] = max(r.told[w], g.version)
	}
}

// due returns what the proxy owes those who observe through it, or nil (RFC 7641, 5).
func (o *remote) due() *checker.Debt {
	if o == nil {
		return nil
	}
	for _, path := range slices.Sorted(maps.Keys(o.resources)) {
		r, watchers := o.resources[path], 0
		for _, c := range o.p.clients {
			version, accepted := r.told[watcher{c, string(c.observations[o.url+path].Token)}]
			if !accepted || c.withholding || o.p.checker.Lapsed(c.name) {
				continue
			}
			watchers++
			var failure reports.Failure
			switch {
			case !r.registered:
				failure = reports.Failure{Requirement: "RFC7641-5-1", Acceptable: "a registration at the origin", Seen: "only plain requests"}
			case version < r.version:
				acceptable := fmt.Sprintf("a notification to %s that %s is now v%d", c.name, r.name, r.version)
				failure = reports.Failure{Requirement: checker.Latest, Acceptable: acceptable, Seen: fmt.Sprintf("its latest was of v%d", version)}
			case o.changedAtEnd && watchers > 1 && len(r.registrations) > 1:
				failure = reports.Failure{Requirement: "RFC7641-5-4", Acceptable: "one registration at the origin", Seen: fmt.Sprint(len(r.registrations))}
			default:
				continue
			}
			return &checker.Debt{Client: c.name, Failure: failure}
		}
	}
	return nil
}
