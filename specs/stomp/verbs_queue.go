package stomp

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/reports"
)

// queue is a destination of the spec's own. The standard gives destinations no
// meaning, so specs subscribe before they send, and assume no order of delivery.
type queue struct {
	name    string
	headers []string
}

func (s *session) isActiveMQ() bool {
	return strings.HasPrefix(s.Fact(stomp.HeaderServer), "ActiveMQ/")
}

// queue returns a new destination that will not outlive the spec, as far as the broker allows:
// STOMP has no frame that deletes one.
func (s *session) queue() queue {
	template, headers, name := s.Values.Text(queueTemplate), s.Values.Text(queueHeaders), s.Name(s.newID("q"))
	if template == "" && s.isActiveMQ() {
		return s.temporaryQueue(name)
	}
	if template == "" && headers == "" && strings.HasPrefix(s.Fact(stomp.HeaderServer), "RabbitMQ/") {
		headers = "auto-delete:true,x-expires:300000" // it expires if we are killed before it has had a consumer
	}
	if template != "" && !strings.Contains(template, "{name}") {
		s.Skip("put {name} in fixtures.%s, so that each spec has a destination of its own", queueTemplate.Key)
	}
	q := queue{name: strings.ReplaceAll(cmp.Or(template, "/queue/{name}"), "{name}", name)}
	for pair := range strings.SplitSeq(headers, ",") {
		switch key, value, ok := strings.Cut(pair, ":"); {
		case ok:
			q.headers = append(q.headers, strings.TrimSpace(key), strings.TrimSpace(value))
		case strings.TrimSpace(pair) != "":
			s.Skip("write fixtures.%s as name:value pairs, with commas between them", queueHeaders.Key)
		}
	}
	s.DeferRemoval(func() { s.cleanUp(q) })
	return q
}

// temporaryQueue is for ActiveMQ, which keeps every other destination for good. The queue
// goes with the connection that made it, and others know it by that connection's id.
func (s *session) temporaryQueue(name string) queue {
	owner := s.login("queue owner")
	owner.prepare(queue{name: "/temp-queue/" + name}.subscribeFrame("0"), stomp.New(stomp.Unsubscribe, stomp.HeaderID, "0"))
	return queue{name: "/remote-temp-queue/" + owner.connected.Get(stomp.HeaderSession) + ":1"}
}

// cleanUp consumes what is left in a queue. As its last consumer, it also sets off RabbitMQ's auto-delete.
func (s *session) cleanUp(q queue) {
	c := s.login("clean-up")
	// An ERROR here means that the queue is being deleted already.
	answer, _ := c.request(q.subscribeFrame("0"))
	if answer.Command == stomp.Receipt {
		for more := true; more; {
			_, more = c.Within(s.Quiet()/10, nil)
		}
	}
	c.disconnect()
}

// subscribeFrame returns a SUBSCRIBE, with more headers.
func (q queue) subscribeFrame(id string, headers ...string) stomp.Frame {
	return stomp.New(stomp.Subscribe, stomp.HeaderID, id, stomp.HeaderDestination, q.name).With(q.headers...).With(headers...)
}

// sendFrame returns the SEND of a text, with more headers.
func (q queue) sendFrame(text string, headers ...string) stomp.Frame {
	return stomp.New(stomp.Send, stomp.HeaderDestination, q.name, stomp.HeaderContentType, "text/plain").
		With(q.headers...).With(headers...).WithBody([]byte(text))
}

// route is a queue with a sender and a subscriber.
type route struct {
	queue
	sender, subscriber *peer
}

// route returns a route whose subscription has the id "0" and any further headers.
func (s *session) route(headers ...string) route {
	r := route{queue: s.queue(), subscriber: s.login("subscriber")}
	r.subscriber.prepare(r.subscribeFrame("0", headers...))
	r.sender = s.login("sender")
	return r
}

// workingRoute returns a route that has carried a plain message.
func (s *session) workingRoute() route {
	r := s.route()
	r.deliver("plain")
	return r
}

// deliver sends a text that only sets the scene, and returns its MESSAGE.
func (r route) deliver(text string) stomp.Frame {
	r.sender.prepare(r.sendFrame(text))
	return r.subscriber.Get("a plain message", saying(text))
}

// expectDelivery sends a frame that is on trial, and returns the next MESSAGE.
func (r route) expectDelivery(send stomp.Frame) stomp.Frame {
	r.sender.expectReceipts(send)
	return r.subscriber.expectMessage()
}

// expectDeliveryWith is [route.expectDelivery] for a text with these headers.
func (r route) expectDeliveryWith(headers ...string) stomp.Frame {
	return r.expectDelivery(r.sendFrame("text", headers...))
}

func (p *peer) expectMessage() stomp.Frame { return p.Expect("a MESSAGE", is(stomp.Message)) }

// expectTexts requires that these texts come, in any order.
func (p *peer) expectTexts(acceptable string, texts ...string) {
	for _, text := range texts {
		answer, _ := p.Await(func(f stomp.Frame) bool { return saying(text)(f) || f.Command == stomp.Error })
		if answer.Command != stomp.Message {
			p.s.FailAs(reports.Loss, acceptable, "no MESSAGE %s: %s", codec.Brief(text), p.seen(answer))
		}
	}
}

// expectAllOrNone reports whether the texts come. Once one of them has, the others must.
func (p *peer) expectAllOrNone(acceptable string, texts ...string) bool {
	first, came := p.Within(p.s.Quiet(), saying(texts...))
	if came {
		p.expectTexts(acceptable, slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return text == string(first.Body) })...)
	}
	return came
}

// expectNoTexts requires that none of the texts comes, by the time that a later message has and for a while after.
func (r route) expectNoTexts(acceptable string, texts ...string) {
	r.deliver(r.subscriber.s.newID("marker"))
	r.subscriber.ExpectNone(acceptable, saying(texts...))
}

// sendWithin begins a transaction and sends texts in it. They ask for no receipt, which a broker may hold until COMMIT.
func (r route) sendWithin(p *peer, transaction string, texts ...string) {
	p.prepare(begin(transaction))
	for _, text := range texts {
		p.send(r.sendFrame(text, stomp.HeaderTransaction, transaction))
	}
}

// expectUnsubscribed requires that an UNSUBSCRIBE ends the route's subscription and no other.
func (r route) expectUnsubscribed(unsubscribe stomp.Frame) {
	s := r.subscriber.s
	other := s.queue()
	r.subscriber.prepare(other.subscribeFrame("1"))
	late := []stomp.Frame{r.sendFrame("late")}
	if slices.Contains(r.headers, "auto-delete") {
		// The queue would go with its last subscriber. Another one keeps it, and takes its turn at the messages.
		s.login("bystander").prepare(r.subscribeFrame("0"))
		late = slices.Repeat(late, 4)
	}
	r.subscriber.expectReceipts(unsubscribe)
	r.subscriber.ping() // in 1.0, its own RECEIPT says only that it came
	r.sender.prepare(append(late, other.sendFrame("marker"))...)
	r.subscriber.expectTexts("the other subscription going on", "marker")
	r.subscriber.ExpectNone("nothing more from the subscription", saying("late"))
}
