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
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// device is the client under test, as we, its server and Bootstrap-Server, know it.
type device struct {
	s *session
	// Registration is what it has told us.
	lwm2m.Registration
	location string
	// withhold leaves its requests of one operation for the spec to answer.
	withhold lwm2m.Operation

	peer          *peer   // where it last registered, updated or asked to be bootstrapped
	peers         []*peer // one for each of its ports
	heard         []*request
	taken         int             // how many of them nextRequest has passed
	outdated      map[string]bool // the locations that it used before it registered with this spec
	bootstrapping bool
	format        lwm2m.MediaType
	altered       bool // it has kept attributes that we tried to unset
}

// noOperation is one that no request has.
const noOperation = ^lwm2m.Operation(0)

// accept starts the client, and returns once it has sent something.
func (s *session) accept(withhold lwm2m.Operation, faults ...*netem.Fault) *device {
	d := &device{s: s, withhold: withhold, outdated: map[string]bool{}}
	if s.Accept("device", s.Initiative(), d.addPort, faults...) == nil {
		s.Idle("sent anything")
	}
	s.AcceptRest("device", d.addPort)
	if s.Target.Physical() {
		s.Defer(d.handOver)
	}
	return d
}

// device starts the client, and returns once it has registered.
func (s *session) device() *device {
	var fresh device
	login := func() *device {
		d := s.registeredDevice()
		fresh = *d
		return d
	}
	return specs.Shared(s.Session, "registered", login, func(d *device) bool {
		sameObjects := func() bool { return slices.Equal(d.listed().Encode(), fresh.listed().Encode()) }
		s.Wait(s.Quiet(), sameObjects) // the Update that follows a Delete of the clean-up
		again := slices.ContainsFunc(d.heard[len(fresh.heard):], func(q *request) bool { return q.Op != lwm2m.Update })
		if again || d.altered || !sameObjects() || d.location != fresh.location || d.peer != fresh.peer || d.peer.silent {
			return false
		}
		d.withhold, d.format = noOperation, 0
		d.drain()
		return true
	})
}

func (s *session) registeredDevice() *device {
	d := s.accept(noOperation)
	if d.requestOrSkip("registered", lwm2m.Register, lwm2m.BootstrapRequest).Op == lwm2m.BootstrapRequest {
		s.Need(mayBootstrap)
		d.provision()
		d.requestOrSkip("registered", lwm2m.Register)
	}
	s.Sleep(s.Quiet() / 10) // a request that overtook our response would rightly be ignored
	return d
}

// deviceSince is [session.device] for a spec that is na for an older client.
func (s *session) deviceSince(v lwm2m.Version) *device {
	d := s.device()
	d.since(v)
	return d
}

func (d *device) since(v lwm2m.Version) {
	if d.Version < v {
		d.s.NA("the client's version is before %s", v)
	}
}

// deviceOf10 is [session.device] for a spec that is na for a later client.
func (s *session) deviceOf10() *device {
	d := s.device()
	if d.Version != lwm2m.V10 {
		s.NA("it applies only to 1.0")
	}
	return d
}

// handOver makes a device that nobody restarts come to the next spec. It asks for an
// Update and leaves that unanswered, so that the next spec gets its resend and refuses it.
func (d *device) handOver() {
	if instances := d.listed().Instances(serverObject); len(instances) == 1 && d.location != "" {
		for _, p := range d.peers {
			p.conn.Aim(netem.Drop(netem.From(codec.Client, "CON").Every()))
		}
		d.peer.send(d.message(lwm2m.Execute, instances[0].Child(lwm2m.UpdateTrigger)))
		d.s.Sleep(d.s.Quiet() / 4)
	}
}

func (d *device) addPort(conn *netem.Conn) netem.Handler {
	p := &peer{s: d.s, conn: conn}
	d.peers = append(d.peers, p)
	d.serveAnew(p)
	return p
}

// serveAnew forgets a port's past, as a device that restarts may use its message IDs again.
func (d *device) serveAnew(p *peer) {
	p.start(p.conn, func(q *request) {
		if d.isOutdated(q) {
			q.x.Respond(coap.Message{Code: coap.NotFound})
			return
		}
		d.heard = append(d.heard, q)
		if q.Op == lwm2m.Register || q.Op == lwm2m.BootstrapRequest || d.isOurs(&q.m) {
			d.peer = p
		}
		if q.Op != d.withhold {
			d.answer(q)
		}
	})
}

// isOutdated reports whether a request is for a registration from before this spec, which it has no part in.
func (d *device) isOutdated(q *request) bool {
	if q.Op != lwm2m.Update && q.Op != lwm2m.Deregister {
		return false
	}
	location := q.m.Options.Path()
	anotherSpecs := strings.HasPrefix(location, "/rd/mqd") && !strings.HasPrefix(location, "/rd/"+d.s.Name(""))
	if d.registerMessage() == nil || anotherSpecs {
		d.outdated[location] = true
	}
	return d.outdated[location] && location != d.location
}

// isOurs reports whether a request is for the registration that we hold.
func (d *device) isOurs(m *coap.Message) bool { return m.Options.Path() == d.location }

// registerMessage returns the Register that the device last sent, or nil.
func (d *device) registerMessage() *coap.Message {
	for _, q := range slices.Backward(d.heard) {
		if q.Op == lwm2m.Register {
			return &q.m
		}
	}
	return nil
}

// parameters returns what a request of the Registration Interface says. The monitor reports its faults.
func (q *request) parameters() lwm2m.Registration {
	r, _ := lwm2m.ParseRegistration(q.Op, &q.m)
	return r
}

// answer responds to a request of the device's as a sound server does.
func (d *device) answer(q *request) {
	m, r := coap.Message{Code: coap.Changed}, q.parameters()
	switch {
	case q.Op == lwm2m.Register && r.Objects == nil && r.Profiles != nil:
		m.Code = coap.Conflict // we know no profiles, so it must list its objects
	case q.Op == lwm2m.Register:
		id := d.s.Name(fmt.Sprint(len(d.heard)))
		d.Registration, d.location, d.bootstrapping = r, "/rd/"+id, false
		d.s.speak(r.Version)
		m = coap.Message{Code: coap.Created, Options: coap.LocationPath.Each("rd", id)}
	case q.Op == lwm2m.BootstrapRequest && d.s.Values.On(mayBootstrap):
		d.location, d.bootstrapping = "", true
	case q.Op == lwm2m.BootstrapRequest:
		m.Code = coap.BadRequest
	case q.Op == lwm2m.Send:
	case !d.isOurs(&q.m):
		m.Code = coap.NotFound
	case q.Op == lwm2m.Deregister:
		d.location, m.Code = "", coap.Deleted
	default:
		d.Lifetime, d.Objects = cmp.Or(r.Lifetime, d.Lifetime), cmp.Or(r.Objects, d.Objects)
	}
	q.x.Respond(m)
}

// nextMatching returns the device's next request that matches, or nil.
func (d *device) nextMatching(limit time.Duration, match func(*request) bool) (q *request) {
	d.s.listen(limit, func() bool {
		for ; q == nil && d.taken < len(d.heard); d.taken++ {
			if match(d.heard[d.taken]) {
				q = d.heard[d.taken]
			}
		}
		return q != nil
	})
	return q
}

// nextRequest returns the device's next request of one of these operations, or nil.
func (d *device) nextRequest(limit time.Duration, ops ...lwm2m.Operation) *request {
	return d.nextMatching(limit, func(q *request) bool { return slices.Contains(ops, q.Op) })
}

// requestOrSkip waits for a request that the device makes by itself, or never.
func (d *device) requestOrSkip(did string, ops ...lwm2m.Operation) *request {
	q := d.nextRequest(d.s.Initiative(), ops...)
	if q == nil {
		d.s.Idle("%s", did)
	}
	return q
}

// expectRequest waits for a request that the device owes.
func (d *device) expectRequest(limit time.Duration, acceptable string, ops ...lwm2m.Operation) *request {
	q := d.nextRequest(limit, ops...)
	d.s.Require(q != nil, acceptable, "none came in %v", limit)
	return q
}

// restartTime is how long a device may take to come back, as when it registers anew.
func (s *session) restartTime() time.Duration { return max(s.Initiative(), s.Patience()) }

// drain passes over the requests that have come so far.
func (d *device) drain() { d.taken = len(d.heard) }

// triggerUpdate asks for an Update, as a step that only prepares, and returns how long that may take.
// A client that ignores the trigger sends one by itself, within its lifetime.
func (d *device) triggerUpdate(trigger lwm2m.Path) time.Duration {
	d.drain()
	r := d.do(lwm2m.Execute, trigger)
	if lifetime, watchable := d.watchableLifetime(); watchable && !r.succeeded() {
		return lifetime + d.s.Patience()
	}
	d.s.assumeSuccess(r, "execute the Registration Update Trigger")
	return d.s.Patience()
}

// watchableLifetime returns the lifetime of the registration, if that is short enough to wait for.
func (d *device) watchableLifetime() (time.Duration, bool) {
	if d.Lifetime == nil {
		return 0, false
	}
	lifetime := time.Duration(*d.Lifetime) * time.Second
	return lifetime, lifetime > 0 && lifetime <= d.s.Values.Duration(profiles.DeviceWait)
}

func (d *device) updateTrigger() lwm2m.Path { return d.account().Child(lwm2m.UpdateTrigger) }

// getUpdate triggers an Update, and returns it.
func (d *device) getUpdate() *request {
	limit := d.triggerUpdate(d.updateTrigger())
	q := d.nextRequest(limit, lwm2m.Update)
	d.s.Assume(q != nil, "an Update after the trigger", "none")
	return q
}

func (d *device) listed() *lwm2m.Directory { return cmp.Or(d.Objects, new(lwm2m.Directory)) }

// instance returns the first Instance of an Object, or makes the spec na.
func (d *device) instance(object uint16) lwm2m.Path {
	instances := d.listed().Instances(lwm2m.At(object))
	if instances == nil {
		d.s.NA("the client lists no Instance of the %s Object", lwm2m.Core[object].Name)
	}
	return instances[0]
}

// account returns the Server Object Instance that stands for us.
func (d *device) account() lwm2m.Path {
	instances := d.listed().Instances(serverObject)
	if len(instances) != 1 {
		d.s.Skip("the client lists %d Instances of the Server Object: give it one account, so that we know ours", len(instances))
	}
	return instances[0]
}
