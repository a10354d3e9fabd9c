package stomp

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
)

// Queue is a destination of the spec's own. The standard gives destinations no
// meaning, so specs subscribe before they send, and assume no order of delivery.
type Queue struct {
	Name    string
	headers []string
}

func (s *Session) isActiveMQ() bool {
	return strings.HasPrefix(s.Fact(stomp.HeaderServer), "ActiveMQ/")
}

// Queue returns a new destination that will not outlive the spec, as far as the broker allows:
// STOMP has no frame that deletes one.
func (s *Session) Queue() Queue {
	template, headers, name := s.Values.Text(queueTemplate), s.Values.Text(queueHeaders), s.Name(s.next("q"))
	if template == "" && s.isActiveMQ() {
		return s.temporaryQueue(name)
	}
	if template == "" && headers == "" && strings.HasPrefix(s.Fact(stomp.HeaderServer), "RabbitMQ/") {
		headers = "auto-delete:true,x-expires:300000" // it expires if we are killed before it has had a consumer
	}
	if template != "" && !strings.Contains(template, "{name}") {
		s.Skip("put {name} in fixtures.%s, so that each spec has a destination of its own", queueTemplate.Key)
	}
	q := Queue{Name: strings.ReplaceAll(cmp.Or(template, "/queue/{name}"), "{name}", name)}
	for pair := range strings.SplitSeq(headers, ",") {
		switch key, value, ok := strings.Cut(pair, ":"); {
		case ok:
			q.headers = append(q.headers, strings.TrimSpace(key), strings.TrimSpace(value))
		case strings.TrimSpace(pair) != "":
			s.Skip("write fixtures.%s as name:value pairs, with commas between them", queueHeaders.Key)
		}
	}
	s.Defer(func() { s.drain(q) })
	return q
}

// temporaryQueue is for ActiveMQ, which keeps every other destination for good. The queue
// goes with the connection that made it, and others know it by that connection's id.
func (s *Session) temporaryQueue(name string) Queue {
	owner := s.Login("queue owner")
	owner.Prepare(Queue{Name: "/temp-queue/" + name}.Subscribe("0"), stomp.New(stomp.Unsubscribe, stomp.HeaderID, "0"))
	return Queue{Name: "/remote-temp-queue/" + owner.Connected.Get(stomp.HeaderSession) + ":1"}
}

// drain consumes what is left in a queue. As its last consumer, it also sets off RabbitMQ's auto-delete.
func (s *Session) drain(q Queue) {
	for _, c := range s.conns {
		if c.Conn != nil {
			c.Heal()
			c.Close()
		}
	}
	c := s.Login("clean-up")
	// An ERROR here means that the queue is being deleted already.
	if answer, _ := c.Ask(q.Subscribe("0")); answer.Command == stomp.Receipt {
		for more := true; more; {
			_, more = c.Within(s.Quiet()/10, nil)
		}
	}
	c.Leave()
}

// Subscribe returns a SUBSCRIBE, with more headers.
func (q Queue) Subscribe(id string, headers ...string) stomp.Frame {
	return stomp.New(stomp.Subscribe, stomp.HeaderID, id, stomp.HeaderDestination, q.Name).With(q.headers...).With(headers...)
}

// Send returns the SEND of a text, with more headers.
func (q Queue) Send(text string, headers ...string) stomp.Frame {
	return stomp.New(stomp.Send, stomp.HeaderDestination, q.Name, stomp.HeaderContentType, "text/plain").
		With(q.headers...).With(headers...).WithBody([]byte(text))
}

// Route is a queue with a sender and a subscriber.
type Route struct {
	Queue
	From, To *Conn
}

// Route returns a route whose subscription has the id "0" and any further headers.
func (s *Session) Route(headers ...string) Route {
	r := Route{Queue: s.Queue(), To: s.Login("subscriber")}
	r.To.Prepare(r.Subscribe("0", headers...))
	r.From = s.Login("sender")
	return r
}

// ProvenRoute returns a route that has carried a plain message.
func (s *Session) ProvenRoute() Route {
	r := s.Route()
	r.Pass("plain")
	return r
}

// Pass sends a text that only sets the scene, and returns its MESSAGE.
func (r Route) Pass(text string) stomp.Frame {
	r.From.Prepare(r.Send(text))
	m, ok := r.To.Await(saying(text))
	if !ok {
		r.To.s.Inconclusive("a plain message was not delivered: %s", r.To.Silence())
	}
	return m
}

// Carry sends a frame that is on trial, and returns the next MESSAGE.
func (r Route) Carry(send stomp.Frame) stomp.Frame {
	r.From.Do(send)
	return r.To.Message()
}

// Message fails the spec unless a MESSAGE comes.
func (c *Conn) Message() stomp.Frame {
	m, ok := c.Await(is(stomp.Message, stomp.Error))
	c.s.Require(m.Command == stomp.Message, "a MESSAGE", "%s", c.Saw(m, ok))
	return m
}

// Gets fails the spec unless these texts come, in any order.
func (c *Conn) Gets(acceptable string, texts ...string) {
	for _, text := range texts {
		_, ok := c.Await(saying(text))
		c.s.Require(ok, acceptable, "no MESSAGE %s: %s", codec.Brief(text), c.Silence())
	}
}

// GetsNone fails the spec if one of these texts comes while it listens.
func (c *Conn) GetsNone(acceptable string, texts ...string) {
	m, came := c.Within(c.s.Quiet(), saying(texts...))
	c.s.Require(!came, acceptable, "MESSAGE %s", codec.Brief(m.Body))
	if c.Ended() {
		c.s.Inconclusive("the subscriber could not listen: %s", c.Silence())
	}
}

func saying(texts ...string) func(stomp.Frame) bool {
	return func(f stomp.Frame) bool { return f.Command == stomp.Message && slices.Contains(texts, string(f.Body)) }
}

// sameBody fails the spec unless a MESSAGE has the body that was sent.
func (s *Session) sameBody(m stomp.Frame, want []byte) {
	s.Require(bytes.Equal(m.Body, want), "the body "+codec.Brief(want), "%s", codec.Brief(m.Body))
}

// sameHeader fails the spec unless a frame has a header with that value.
func (s *Session) sameHeader(f stomp.Frame, name, want string) {
	got, ok := f.Lookup(name)
	acceptable := "the header " + codec.Brief(name) + " with the value " + codec.Brief(want)
	s.Require(ok, acceptable, "%s", f)
	s.Require(got == want, acceptable, "the value %s", codec.Brief(got))
}
