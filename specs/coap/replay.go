package coap

import (
	"fmt"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
	"github.com/mqdrill/mqdrill/sim"
)

// newReplayer is CoAP's part of `mqdrill replay`. Message ids and tokens of the client's are kept, as each flow has a new port.
func newReplayer(*replays.Playback) replays.Replayer { return &replayer{altered: map[string]bool{}} }

type replayer struct {
	// altered are the resources that the recorded client changed and the replay did not.
	altered map[string]bool
}

func (*replayer) CleanUp() {}

// The kinds of value that a server chooses.
const (
	replayETags     = "ETag"
	replayLocations = "location"
)

type replayFlow struct {
	*replays.Track
	all        *replayer
	format     coap.Format
	messageIDs string                         // the kind of the ids of notifications
	requests   map[string]replayRequest       // by token
	observing  map[string]coap.Message        // by token
	unanswered map[uint16]*sim.Retransmission // confirmable messages, by id
	lastID     uint16
}

type replayRequest struct {
	key      string // of its responses
	path     string
	leftOut  bool
	observes bool
}

func (r *replayer) Flow(t *replays.Track) replays.Player {
	format, _ := t.Format.(coap.Format)
	f := &replayFlow{
		Track: t, all: r, format: format, messageIDs: fmt.Sprint("message id on flow ", t.Number),
		requests: map[string]replayRequest{}, observing: map[string]coap.Message{}, unanswered: map[uint16]*sim.Retransmission{},
	}
	t.Farewell = f.stopObserving
	return f
}

func (f *replayFlow) Request(packet []byte) {
	m, err := f.format.Parse(packet)
	switch {
	case err != nil && !f.Verbatim && !replaySafe(m.Code):
		f.Stop(replays.Unmovable)
	case err != nil, m.Code.IsSignal():
		f.Leaving = f.Leaving || m.Code == coap.Release || m.Code == coap.Abort
		f.Send(packet)
	case m.Code.IsRequest():
		f.request(m)
	case !f.format.Stream && m.Type.IsReply():
		// Separate responses have been acknowledged as they came.
		var mapping replays.Mapping
		m.ID, mapping = replays.Map(f.Playback, f.messageIDs, m.ID)
		if mapping == replays.Mapped {
			f.Send(f.format.Encode(m))
		}
	default:
		f.transmit(m)
	}
}

func replaySafe(code coap.Code) bool {
	return !code.IsRequest() || code == coap.GET || code == coap.FETCH
}

func (f *replayFlow) request(m coap.Message) {
	path := m.Options.Path()
	request := replayRequest{key: fmt.Sprintf("response to %s %s", m.Code, path), path: path, observes: m.Options.Is(coap.Observe, coap.Register)}
	if !f.Verbatim {
		request.leftOut = m.Options.Has(coap.ProxyURI) || m.Options.Has(coap.ProxyScheme)
		if request.leftOut {
			f.LeaveOut("requests that a proxy would send elsewhere; --verbatim sends them")
		} else if !replaySafe(m.Code) {
			request.leftOut = true
			f.all.altered[path], f.all.altered[coap.WellKnownCore] = true, true
			f.LeaveOut("requests that would change a resource; --verbatim sends them")
		}
		m = m.Without(coap.URIHost, coap.URIPort)
	}
	f.requests[string(m.Token)] = request
	if request.leftOut {
		return
	}
	for i, option := range m.Options {
		if option.Number == coap.ETag || option.Number == coap.IfMatch {
			tag, _ := replays.Map(f.Playback, replayETags, string(option.Value))
			m.Options[i].Value = []byte(tag)
		}
	}
	if location, mapping := replays.Map(f.Playback, replayLocations, path); mapping == replays.Mapped {
		m = m.With(coap.URI(location)...)
	}
	if request.observes {
		f.observing[string(m.Token)] = m
	} else if m.Options.Has(coap.Observe) {
		delete(f.observing, string(m.Token))
	}
	f.transmit(m)
}

// transmit sends a message and, as the link may be bad, retransmits a confirmable one as RFC 7252 4.2 does.
func (f *replayFlow) transmit(m coap.Message) {
	packet := f.format.Encode(m)
	f.lastID = m.ID
	if f.format.Stream || m.Type != coap.CON || f.unanswered[m.ID] != nil {
		f.Send(packet)
		return
	}
	f.Resending++
	schedule := sim.Doubling(coap.DefaultParameters.ACKTimeout, coap.DefaultParameters.MaxRetransmit)
	f.unanswered[m.ID] = sim.Retransmit(f, schedule, func(int) { f.Send(packet) }, func() { f.answered(m.ID) })
}

func (f *replayFlow) answered(id uint16) {
	if resending := f.unanswered[id]; resending != nil {
		resending.Stop()
		delete(f.unanswered, id)
		f.Resending--
	}
}

func (f *replayFlow) stopObserving() {
	for _, resending := range f.unanswered {
		resending.Stop()
	}
	clear(f.unanswered)
	for _, m := range f.observing {
		f.lastID++
		m.Type, m.ID = coap.NON, f.lastID+1<<15 // far from the ids in use
		f.Send(f.format.Encode(m.With(coap.Observe.Uint(coap.Deregister))))
	}
}

func (f *replayFlow) Reader(a *replays.Answers) func([]byte) {
	seen := map[string]bool{}
	registered := map[string]bool{}
	return func(packet []byte) {
		m, err := f.format.Parse(packet)
		if err != nil {
			a.Add("an illegal message", replays.Fields{"rule": codec.RuleOf(err)})
			return
		}
		notification := registered[string(m.Token)] && f.requests[string(m.Token)].observes
		if m.Code.IsResponse() {
			registered[string(m.Token)] = m.Options.Has(coap.Observe)
		}
		if !f.format.Stream {
			if a.Live && m.Type.IsReply() {
				f.answered(m.ID)
			} else if a.Live && m.Type == coap.CON && m.Code.IsResponse() && !notification {
				f.Send(f.format.Encode(coap.Message{Type: coap.ACK, ID: m.ID}))
			}
			// Whether a message is repeated depends on the link.
			identity := fmt.Sprintf("%t %d %x %d", m.Type.IsReply(), m.ID, m.Token, m.Code)
			if seen[identity] {
				return
			}
			seen[identity] = true
		}
		switch {
		case m.Code.IsResponse():
			f.response(a, m, notification)
		case m.Code.IsRequest():
			replays.Choose(a, f.messageIDs, m.ID, "a request")
			a.Add(fmt.Sprintf("request %s %s", m.Code, m.Options.Path()), nil)
		case m.Code.IsSignal():
			a.Add(m.Code.String(), nil)
		case !f.format.Stream && m.Type == coap.RST:
			a.Add(fmt.Sprint("RST id=", m.ID), nil)
		}
	}
}

func (f *replayFlow) response(a *replays.Answers, m coap.Message, notification bool) {
	request, known := f.requests[string(m.Token)]
	location := m.Options.Location()
	switch {
	case !known && a.Live:
		request.key = "response with a token that no request had"
	case !known:
		return // its request came before the capture
	case request.leftOut:
		f.all.altered[location] = true
		return
	}
	if tag, ok := m.Options.Get(coap.ETag); ok {
		replays.Choose(a, replayETags, string(tag), request.key)
	}
	if m.Options.Has(coap.LocationPath) {
		replays.Choose(a, replayLocations, location, request.key)
	}
	fields, altered := replayFields(m), f.all.altered[request.path]
	if altered && !a.Live {
		fields = nil
	}
	if !notification {
		a.Add(request.key, fields)
		return
	}
	key := "notification in " + request.key
	replays.Choose(a, f.messageIDs, m.ID, key)
	if a.Live || altered { // how many there are depends on the time
		a.Optional(key, fields)
	} else {
		a.Add(key, fields)
	}
}

func replayFields(m coap.Message) replays.Fields {
	fields := replays.Fields{"code": m.Code.String()}
	for _, n := range []coap.Number{coap.Block1, coap.Block2} {
		if block, ok := m.Options.Block(n); ok {
			fields[strings.ToLower(n.String())] = block.String()
		}
	}
	if m.Code.IsError() { // its payload is a remark for people
		return fields
	}
	if format, ok := m.Options.Uint(coap.ContentFormat); ok {
		fields["content-format"] = fmt.Sprint(format)
	}
	if m.Options.Has(coap.Observe) {
		fields["observe"] = "true"
	}
	// A value that is observed, or that goes stale soon, has changed since the recording.
	age, aged := m.Options.Uint(coap.MaxAge)
	if !m.Options.Has(coap.Observe) && (!aged || age >= coap.DefaultMaxAge) {
		fields["payload"] = replays.Content(m.Payload)
	}
	return fields
}
