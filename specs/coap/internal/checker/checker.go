// Package checker judges a CoAP server on the traffic of several clients. For each response and each observer it
// derives which states of a resource must, may and must not show, from the RFCs alone. It shares no logic with a server.
//
// A request takes effect at some moment between our sending it and its response, and each later copy of it may take effect
// again (RFC 7252, 4.5). The traffic must be legal, and the first 16 bytes of each body must be its own.
package checker

import (
	"bytes"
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
}

// never is the frame of what has not happened.
const never = math.MaxInt

// Checker follows the clients of one history.
type Checker struct {
	// RepliedLate is set once an observer's reply has come so late that the server owes it nothing more.
	RepliedLate bool

	host       Host
	format     coap.Format
	parameters coap.Parameters

	event     *netem.Event
	clients   []*client
	resources map[string]*resource // by path
	progress  int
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
}

// transmission is the latest Confirmable message with some token, while our reply to it has not reached the server.
type transmission struct {
	id      uint16
	at      time.Duration
	resends bool
}

type request struct {
	coap.Message
	resource *resource
	sent     int
	answered bool
	// repeated is set once a further copy has gone, and piggybacked once an Acknowledgement has held a response.
	repeated, piggybacked bool
	change                *change
}

// New returns the checker of a history.
func New(host Host, format coap.Format, parameters coap.Parameters) *Checker {
	return &Checker{host: host, format: format, parameters: parameters, resources: map[string]*resource{}}
}

// Add has the checker follow a path at which nothing is yet. name is what the history calls it.
func (c *Checker) Add(name, path string) {
	c.resources[path] = &resource{name: name, changes: []*change{{state: absent, began: -1, proven: -1, over: -1}}}
}

// Observe takes the trace's next event.
func (c *Checker) Observe(e *netem.Event) {
	if e.Kind != netem.Packet {
		return
	}
	m, err := c.format.Parse(bytes.Clone(e.Data))
	if err != nil {
		return // the monitor reports it
	}
	c.event = e
	switch cl := c.client(e.Flow); {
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
		outstanding: map[string]transmission{}, uploads: map[*resource][]byte{}, tags: map[tag]*state{},
	}
	c.clients = append(c.clients, cl)
	return cl
}

func (c *Checker) isReply(m coap.Message) bool { return !c.format.Stream && m.Type.IsReply() }

func (c *Checker) request(cl *client, m coap.Message) {
	if first := cl.byID[m.ID]; first != nil && !c.format.Stream {
		c.repeat(cl, first)
		return
	}
	r := &request{Message: m, resource: c.resources[m.Options.Path()], sent: c.event.Frame}
	if r.resource == nil {
		return
	}
	cl.byID[m.ID], cl.byToken[string(m.Token)] = r, r
	c.progress++
	switch {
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
	r.repeated = true
	if r.change != nil {
		r.change.over = never
	}
	if r.Options.Has(coap.Observe) {
		cl.observeAgain(r)
	}
}

// reply takes our Acknowledgement or Reset.
func (c *Checker) reply(cl *client, m coap.Message) {
	var confirmable bool
	for token, t := range cl.outstanding {
		if t.id != m.ID {
			continue
		}
		confirmable = true
		delete(cl.outstanding, token)
		late := c.event.At-t.at >= c.parameters.ACKTimeout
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
	if r.answered && r.change != nil {
		r.change.over = c.event.Frame
	}
	if !m.Code.IsResponse() {
		return
	}
	if !c.format.Stream && !piggybacked {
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
	case r.Options.Has(coap.Observe):
		c.notify(cl, r, m)
	case !r.answered:
		r.answered = true
		c.progress++
		c.respond(cl, r, m)
	}
}

// Unanswered reports whether a client's request with some token has reached the server, which has sent no response.
func (c *Checker) Unanswered(label string, token []byte) bool {
	return slices.ContainsFunc(c.clients, func(cl *client) bool {
		r := cl.byToken[string(token)]
		return cl.flow.Label == label && r != nil && !r.answered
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
			if c.host.Now()-t.at > c.parameters.MaxTransmitSpan()+c.parameters.ACKTimeout*3 {
				delete(cl.outstanding, token)
				cl.mayHaveLapsed()
			}
		}
	}
	return hindered
}

// fail reports what the current event shows.
func (c *Checker) fail(id string, impact reports.Impact, acceptable, seen string, args ...any) {
	c.host.Breach(c.event, reports.Failure{Requirement: id, Impact: impact, Acceptable: acceptable, Seen: fmt.Sprintf(seen, args...)})
}
