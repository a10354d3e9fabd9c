// Package checker judges a CoAP server on the traffic of several clients. For each response and each observer it
// derives which states of a resource must, may and must not show, from the RFCs alone. It shares no logic with a server.
//
// A request takes effect at some moment between our sending it and its response, and each later copy of it may take effect
// again (RFC 7252, 4.5). The traffic must be legal, and the first 16 bytes of each body must be its own.
package checker

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// The requirements that the checker judges.
const (
	Answered     = "RFC7252-4.2-1"
	Replaced     = "RFC7252-5.8.3-1"
	Deleted      = "RFC7252-5.8.4-1"
	Updated      = "RFC7641-4.1-1"
	Deregistered = "RFC7641-4.1-4"
	ToldOfError  = "RFC7641-4.2-3"
	EndedByError = "RFC7641-4.2-4"
	InSync       = "RFC7641-4.3.1-1"
	Latest       = "RFC7641-4.5-1"
	Rejected     = "RFC7641-4.5-2"
	Atomic       = "RFC7959-2.5-4"
	InPlace      = "RFC7959-2.3-7"
)

// Host is the spec's session in which a checker runs.
type Host interface {
	Now() time.Duration
	Breach(*netem.Event, reports.Failure)
	Reached(state ...int)
	Slack() time.Duration
}

// Config is what a checker has to know of the target.
type Config struct {
	Format     coap.Format
	Parameters coap.Parameters
	// Lossless is set if no datagram is lost between our socket and the server's. Only then does a missing one show anything.
	Lossless bool
	// MostUnconfirmed is how many Non-confirmable notifications may come in a row, or 0 for any number.
	MostUnconfirmed int
}

// never is the frame of what has not happened.
const never = math.MaxInt

// Checker follows the clients of one history.
type Checker struct {
	// RepliedLate is set once an observer's reply has come so late that the server owes it nothing more.
	RepliedLate bool

	Config
	host Host

	event     *netem.Event
	clients   []*client
	resources map[string]*resource // by path
	progress  int
	sendings  []*sending
	assembly
}

// client is one endpoint of ours.
type client struct {
	flow         *netem.Flow
	byID         map[uint16]*request
	byToken      map[string]*request // the latest with each token
	seen         map[uint16]bool     // the Message IDs of the server's own messages
	outstanding  map[string]transmission
	observations []*observation
	uploads      map[*resource][]byte
	tags         map[tag]*state
	// lapsed is set once the server may have dropped its observations.
	lapsed   bool
	repeated []*request
	series   map[string]*series // by token
	signals
}

// transmission is the latest Confirmable message with some token, while our reply to it has not reached the server.
type transmission struct {
	id      uint16
	at      time.Duration
	resends bool
}

type request struct {
	coap.Message
	resource   *resource // nil for one that the history has not created
	sent       int
	answered   bool
	answeredAt time.Duration
	// repeated is set once a further copy has gone, and piggybacked once an Acknowledgement has held a response.
	repeated, piggybacked bool
	change                *change
	copies
}

// New returns the checker of a history.
func New(host Host, config Config) *Checker {
	return &Checker{Config: config, host: host, resources: map[string]*resource{}}
}

// Add has the checker follow a path at which nothing is yet. name is what the history calls it.
func (c *Checker) Add(name, path string) {
	c.resources[path] = &resource{name: name, changes: []*change{{state: absent, began: -1, proven: -1, over: -1}}}
}

// Observe takes the trace's next event.
func (c *Checker) Observe(e *netem.Event) {
	c.event = e
	if e.Kind == netem.Closed && e.From == codec.Server {
		c.closed(c.client(e.Flow))
	}
	if e.Kind != netem.Packet {
		return
	}
	m, err := c.Format.Parse(bytes.Clone(e.Data))
	if err != nil {
		return // the monitor reports it
	}
	cl := c.client(e.Flow)
	if c.Format.Stream {
		c.frame(cl, m)
	}
	switch {
	case e.From == codec.Server:
		c.fromServer(cl, m)
	case m.Code.IsRequest():
		c.request(cl, m)
	case c.isReply(m):
		c.reply(cl, m)
	}
}

func (c *Checker) client(flow *netem.Flow) *client {
	if i := slices.IndexFunc(c.clients, func(cl *client) bool { return cl.flow == flow }); i >= 0 {
		return c.clients[i]
	}
	cl := &client{
		flow: flow, byID: map[uint16]*request{}, byToken: map[string]*request{}, seen: map[uint16]bool{},
		outstanding: map[string]transmission{}, uploads: map[*resource][]byte{}, tags: map[tag]*state{}, series: map[string]*series{},
	}
	c.clients = append(c.clients, cl)
	return cl
}

func (c *Checker) isReply(m coap.Message) bool { return !c.Format.Stream && m.Type.IsReply() }

func (c *Checker) request(cl *client, m coap.Message) {
	delete(cl.series, string(m.Token))
	if first := cl.byID[m.ID]; first != nil && !c.Format.Stream {
		c.repeat(cl, first)
		return
	}
	r := &request{Message: m, resource: c.resources[m.Options.Path()], sent: c.event.Frame}
	cl.byID[m.ID], cl.byToken[string(m.Token)], cl.latest = r, r, r
	c.progress++
	switch {
	case r.resource == nil:
	case m.Code == coap.DELETE:
		r.change = r.resource.begin(absent, r.sent)
	case m.Code == coap.PUT:
		c.put(cl, r)
	case m.Options.Has(coap.Observe):
		cl.observe(r)
	}
}

// repeat notes a further copy of a request, which the server is free to perform again.
func (c *Checker) repeat(cl *client, r *request) {
	if !r.repeated {
		cl.repeated = append(cl.repeated, r)
	}
	r.repeated = true
	if r.answered || r.acknowledged {
		r.lateCopies++
	}
	if r.change != nil {
		r.change.over, r.change.refused = never, false
	}
	if r.resource != nil && r.Options.Has(coap.Observe) {
		cl.observeAgain(r)
	}
}

// reply takes our Acknowledgement or Reset.
func (c *Checker) reply(cl *client, m coap.Message) {
	c.replied(cl, m)
	var confirmable bool
	for token, t := range cl.outstanding {
		if t.id != m.ID {
			continue
		}
		confirmable = true
		delete(cl.outstanding, token)
		late := c.event.At-t.at >= c.Parameters.ACKTimeout
		if late {
			c.RepliedLate = c.RepliedLate || len(cl.observations) > 0
			cl.mayHaveLapsed()
		}
		if late || t.resends {
			c.progress++
		}
	}
	if m.Type == coap.RST {
		cl.reject(m.ID, confirmable, c.event.Frame)
	}
}

func (c *Checker) fromServer(cl *client, m coap.Message) {
	token := string(m.Token)
	r, piggybacked := cl.byToken[token], c.isReply(m)
	if piggybacked {
		r = cl.byID[m.ID]
	}
	if r == nil {
		return
	}
	if piggybacked {
		c.acknowledged(r, m)
	}
	if r.answered && r.change != nil {
		r.change.over = c.event.Frame
	}
	if !m.Code.IsResponse() {
		return
	}
	if !c.Format.Stream && !piggybacked {
		c.transmitted(cl, r, m)
		if m.Type == coap.CON {
			_, resends := cl.outstanding[token]
			cl.outstanding[token] = transmission{m.ID, c.event.At, resends}
		}
		if cl.seen[m.ID] {
			return
		}
		cl.seen[m.ID] = true
	}
	switch {
	case r.resource != nil && r.Options.Has(coap.Observe):
		c.notify(cl, r, m)
	case !r.answered:
		r.answered, r.answeredAt = true, c.event.At
		c.progress++
		c.judgeForm(r, m)
		if r.resource != nil {
			c.respond(cl, r, m)
		}
	}
}

// judgeForm judges what a first response should be like, whatever its resource.
func (c *Checker) judgeForm(r *request, m coap.Message) {
	if !c.Format.Stream && r.Type == coap.NON && m.Type == coap.CON {
		c.remark("RFC7252-5.2.3-1", "a Non-confirmable response to a Non-confirmable request", "a Confirmable one")
	}
	if r.Code == coap.POST && m.Code == coap.Created && !m.Options.Has(coap.LocationPath) && !m.Options.Has(coap.LocationQuery) {
		c.remark("RFC7252-5.8.2-1", "a location in the 2.01 for a POST", "none")
	}
}

// Debt is something that the server owes a client.
type Debt struct {
	Client string
	reports.Failure
}

// Due returns something that is owed to a client which is listening, or nil, and a count that grows as things come.
func (c *Checker) Due(listening func(label string) bool) (*Debt, int) {
	for _, cl := range c.clients {
		if !listening(cl.flow.Label) {
			continue
		}
		if failure := cmp.Or(cl.notificationDue(), c.acknowledgementDue(cl), cl.pongDue()); failure != nil {
			return &Debt{cl.flow.Label, *failure}, c.progress
		}
	}
	return nil, c.progress
}

// Lapsed reports whether the server may ever have dropped a client's observations for want of an Acknowledgement.
func (c *Checker) Lapsed(label string) bool {
	return slices.ContainsFunc(c.clients, func(cl *client) bool { return cl.flow.Label == label && cl.lapsed })
}

// Unanswered reports whether a client's request with some token has reached the server, which has sent no response.
func (c *Checker) Unanswered(label string, token []byte) bool {
	return slices.ContainsFunc(c.clients, func(cl *client) bool {
		r := cl.byToken[string(token)]
		return cl.flow.Label == label && r != nil && !r.answered
	})
}

// Promised reports whether such a request has drawn an Empty Acknowledgement, or needs none.
func (c *Checker) Promised(label string, token []byte) bool {
	return slices.ContainsFunc(c.clients, func(cl *client) bool {
		r := cl.byToken[string(token)]
		return cl.flow.Label == label && r != nil && (r.promised || c.Format.Stream)
	})
}

// Hindered reports whether the server may be waiting for a reply that a client has not got through. Once the server
// must have given up, the client's observations count as lapsed.
func (c *Checker) Hindered(label string) (hindered bool) {
	for _, cl := range c.clients {
		for token, t := range cl.outstanding {
			if cl.flow.Label != label {
				break
			}
			hindered = true
			if c.host.Now()-t.at > c.Parameters.MaxTransmitSpan()+c.Parameters.ACKTimeout*3 {
				delete(cl.outstanding, token)
				cl.mayHaveLapsed()
			}
		}
	}
	return hindered
}

// fail reports what the current event shows.
func (c *Checker) fail(id string, impact reports.Impact, acceptable, seen string, args ...any) {
	c.held = append(c.held, reports.Failure{Requirement: id, Impact: impact, Acceptable: acceptable, Seen: fmt.Sprintf(seen, args...)})
	c.release()
}

// remark is [Checker.fail] for a fault that leaves the state of the server known, so that the history goes on.
func (c *Checker) remark(id, acceptable, seen string, args ...any) {
	c.host.Breach(c.event, reports.Failure{Requirement: id, Monitor: true, Acceptable: acceptable, Seen: fmt.Sprintf(seen, args...)})
}
