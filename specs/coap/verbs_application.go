package coap

import (
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/application"
)

// The paths that an adapter is told to use.
const (
	commandPath  = "/mqdrill/commands"
	readingsPath = "/mqdrill/readings"
)

// The commands of the actions. A QoS of 0 is Non-confirmable.
var (
	getCall      = application.Command(adapter.Get, commandPath, 1, "")
	getOtherCall = application.Command(adapter.Get, readingsPath, 1, "")
	getNonCalls  = slices.Repeat([]adapter.Command{application.Command(adapter.Get, commandPath, 0, "")}, 30)
	uploadCall   = application.Command(adapter.Publish, readingsPath, 1, strings.Repeat("21.5 ", 1000))
	observeCall  = application.Command(adapter.Subscribe, commandPath, 1, "")
)

func connectThen(commands ...adapter.Command) []adapter.Command {
	return application.Connect(adapter.Connection{Clean: true}, commands...)
}

// applicationServer is the server of a client behind an adapter, on all of its ports. A delivery is the response to a GET.
type applicationServer struct {
	s     *session
	ports []*peer
	// gets are the first requests of calls, which nothing has answered.
	gets []asked
	// offered is the representation whose later blocks are served.
	offered representation
	// uploads are the bodies that are coming in blocks, by their Request-Tag.
	uploads   map[string][]byte
	published []application.Publication
	count     uint64 // of the bodies, tags and paths so far
	// stuck is set once a call has not ended with its response. The later ones are then not waited for.
	stuck bool
}

// asked is a request, with the port that it came from.
type asked struct {
	*peer
	request coap.Message
}

type representation struct {
	body, tag string
	szx       uint8 // of the largest block
}

func acceptApplication(base *specs.Session) *applicationServer {
	d := &applicationServer{s: newSession(base), uploads: map[string][]byte{}}
	addPort := func(conn *netem.Conn) netem.Handler {
		p := d.s.newPeer()
		p.Conn = conn
		p.serve = func(m coap.Message) bool {
			d.serve(asked{p, m})
			return true
		}
		d.ports = append(d.ports, p)
		return p.greet()
	}
	d.s.Accept("device", 0, addPort) // it starts the client, which has nothing to send before its first call
	d.s.AcceptRest("device", addPort)
	return d
}

func (d *applicationServer) serve(a asked) {
	switch m := a.request; {
	case m.Code != coap.GET:
		d.collect(a)
	case isDeregistration(m):
		a.respond(m, plausible(m))
	case asksForBlock(0)(m) && !m.Options.Has(coap.ETag) && d.offered.body == "":
		d.gets = append(d.gets, a)
	default:
		a.respond(m, d.offered.block(m))
	}
}

// block returns the response to a request for the representation, or for a block of it. No cache may use it again.
func (r representation) block(request coap.Message) coap.Message {
	m := peers.Content(coap.OctetStream, []byte(r.body)).With(coap.MaxAge.Uint(0))
	m.Token = request.Token
	szx := r.szx
	wish, wished := request.Options.Block(coap.Block2)
	if wished {
		szx = min(szx, wish.SZX)
	}
	b := coap.BlockAt(wish.Offset(), szx)
	if !wished && len(r.body) <= b.Size() {
		return m
	}
	b, m.Payload = b.Cut(m.Payload)
	return m.With(coap.Block2.Block(b), coap.ETag.Text(r.tag))
}

// offer makes a body the current representation.
func (d *applicationServer) offer(body string, szx uint8) {
	d.count++
	d.offered = representation{body, strconv.FormatUint(d.count, 10), szx}
}

// request has the application make a call, and returns the request for it, unanswered.
func (d *applicationServer) request(command adapter.Command) (*adapter.Call, asked) {
	s := d.s
	d.offered, d.gets = representation{}, nil
	call := s.Call(command)
	s.Wait(s.Initiative(), func() bool { return len(d.gets) > 0 || call.Failed || s.Exited() })
	if len(d.gets) == 0 {
		s.Idle("sent a GET")
	}
	return call, d.gets[0]
}

// finish lets a call end, as the client may still have blocks to fetch.
func (d *applicationServer) finish(call *adapter.Call) {
	if !d.stuck {
		d.stuck = !d.s.Await(func() bool { return call.Answered() || d.s.Exited() })
	}
}

func (d *applicationServer) Deliver(_ uint8, payload string) { d.deliverInBlocks(payload, coap.MaxSZX) }

func (d *applicationServer) deliverInBlocks(payload string, szx uint8) {
	call, a := d.request(getCall)
	d.offer(payload, szx)
	a.respond(a.request, d.offered.block(a.request))
	d.finish(call)
}

// observe has the application observe a new resource, whose first state it is then owed.
func (d *applicationServer) observe(due func(string) string) (n notifier, path string) {
	d.count++
	path = commandPath + "/" + strconv.FormatUint(d.count, 10)
	call, a := d.request(application.Command(adapter.Subscribe, path, 1, ""))
	if !isRegistration(a.request) {
		d.s.Idle("registered as an observer")
	}
	n = notifier{a.peer, a.request}
	n.respond(a.request, n.stateOf(10, due(path)))
	application.GetSuccess(d.s.Session, call)
	n.settle()
	return n, path
}

func (n notifier) stateOf(sequence uint32, payload string) coap.Message {
	m := n.state(sequence)
	m.Payload = []byte(payload)
	return m
}

// settle lets the application take a state, as a client may pass over one that a newer has overtaken.
func (n notifier) settle() { n.s.Sleep(n.s.Quiet() / 4) }

// collect takes a request that has a body, or a block of one. Its response is separate, so that the client can go on with other requests.
func (d *applicationServer) collect(a asked) {
	const requestTag coap.Number = 292 // RFC 9175
	m := a.request
	body := m.Payload
	if b, inBlocks := m.Options.Block(coap.Block1); inBlocks {
		tag, _ := m.Options.Get(requestTag)
		held := d.uploads[string(tag)]
		body = slices.Concat(held[:min(b.Offset(), len(held))], m.Payload)
		d.uploads[string(tag)] = body
		if b.More && len(body) < maxUpload {
			a.respond(m, plausible(m))
			return
		}
	}
	a.acknowledge(m)
	d.count++
	d.published = append(d.published, application.Publication{
		ID: d.count, Topic: m.Options.Path(), Payload: string(body),
		Accept: func() { a.respondSeparately(plausible(m)) },
		Refuse: func() { a.respondSeparately(coap.Message{Code: coap.Forbidden, Token: m.Token}) },
	})
}

// respondSeparately sends a Confirmable response until it is answered, and waits for nothing.
func (p *peer) respondSeparately(m coap.Message) {
	m = p.stamp(as(coap.CON, m))
	schedule := sim.Doubling(p.s.parameters.ACKTimeout*5/4, p.s.parameters.MaxRetransmit)
	sim.Retransmit(p.s, schedule, func(transmission int) {
		if transmission == 0 || !p.s.format.Stream && len(p.logged(0, p.replyTo(m))) == 0 {
			p.write(m)
		}
	}, nil)
}

func (d *applicationServer) Published() []application.Publication {
	published := d.published
	d.published = nil
	return published
}

func (d *applicationServer) Ended() bool {
	return len(d.ports) > 0 && !slices.ContainsFunc(d.ports, func(p *peer) bool { return !p.Ended() })
}

// AwaitSubscription is never called, as a GET needs none.
func (d *applicationServer) AwaitSubscription() {}

// Drain has nothing to wait for, as each delivery ends before the next.
func (d *applicationServer) Drain() {}
