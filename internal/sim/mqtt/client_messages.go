package mqtt

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// maxClientQueue bounds the bytes of the messages that a client holds.
const maxClientQueue = 16 << 20

var (
	errQueueFull   = errors.New("the client's queue is full")
	errSessionLost = errors.New("the session ended before the message was acknowledged")
	errTooLarge    = errors.New("the packet is over the server's Maximum Packet Size")
)

// Publish sends a copy of a message, now or once it can. done, which may be nil, is called when
// the message is acknowledged, at QoS 0 when it is sent, or with the reason why neither will be.
// QoS and RETAIN are lowered to what the server supports.
func (c *Client) Publish(p *mqtt.Publish, done func(error)) {
	d := &Delivery{Message: newMessage(p.Topic, p.Payload, p.QoS, p.Retain), QoS: p.QoS, Retain: p.Retain, done: done}
	d.Props = p.Props.Clone()
	err := c.Version.CheckTopic(p.Topic)
	switch {
	case c.closed:
		err = ErrClosed
	case c.bytes > 0 && c.bytes+d.cost() > maxClientQueue:
		err = errQueueFull
	}
	if err == nil {
		c.push(d)
		c.pump(c)
	} else if done != nil {
		done(err)
	}
}

func (c *Client) quota() int {
	if !c.Up {
		return -1
	}
	// Identifiers are kept free for SUBSCRIBE and UNSUBSCRIBE.
	return min(int(c.Server.ReceiveMaximum), math.MaxUint16/2)
}

func (c *Client) prepare(d *Delivery) (*mqtt.Publish, error) {
	if d.ID == 0 {
		d.QoS = min(d.QoS, c.Server.MaximumQoS)
	}
	p := d.publish()
	if p.Retain = p.Retain && !c.Server.NoRetain; !c.Server.Fits(p) {
		return nil, errTooLarge
	}
	return p, nil
}

func (c *Client) nextID() uint16 { return c.NextID(c) }

func (c *Client) freeID() uint16 {
	for {
		if id := c.FreeID(); c.request(id) < 0 {
			return id
		}
	}
}

func (c *Client) forget() {
	c.Received = nil
	for _, d := range c.InOrder() {
		c.Finish(d, errSessionLost)
	}
}

func (c *Client) handlePublish(p *mqtt.Publish) {
	if code := c.Aliases.resolve(p, uint16(c.asked.Props.Num(mqtt.TopicAliasMaximum, 0))); code != mqtt.Success {
		c.Refuse(c, code, errors.New("the server used a topic alias that it may not"))
		return
	}
	repeated := c.repeated(p)
	c.answer(p, mqtt.Success, c)
	if !repeated {
		c.HandOver(c, p)
	}
}

func (c *Client) handOver(p *mqtt.Publish) {
	if c.OnMessage != nil {
		c.OnMessage(p)
	}
}

// request is a SUBSCRIBE or UNSUBSCRIBE that has not been answered. It is sent again on each new connection.
type request struct {
	packet mqtt.Packet
	id     *uint16 // in the packet
	done   func([]mqtt.Code, error)
}

// maxRequests bounds the requests that wait for an answer.
const maxRequests = 4096

// Subscribe sends p under an identifier of the client's choice, now or once it can. done,
// which may be nil, gets the server's codes, and an error if any of them is a refusal.
func (c *Client) Subscribe(p *mqtt.Subscribe, done func([]mqtt.Code, error)) {
	own := *p
	c.submit(&request{&own, &own.ID, done})
}

// Unsubscribe is like [Client.Subscribe].
func (c *Client) Unsubscribe(p *mqtt.Unsubscribe, done func([]mqtt.Code, error)) {
	own := *p
	c.submit(&request{&own, &own.ID, done})
}

func (c *Client) submit(r *request) {
	*r.id = c.nextID()
	c.requests = append(c.requests, r)
	_, err := c.Version.Recode(codec.Client, c.Version.Encode(r.packet))
	switch last := len(c.requests) - 1; {
	case c.closed:
		c.conclude(last, nil, ErrClosed)
	case err != nil:
		c.conclude(last, nil, err)
	case last >= maxRequests:
		c.conclude(last, nil, errQueueFull)
	default:
		c.ask(r)
	}
}

func (c *Client) ask(r *request) {
	switch {
	case !c.Up:
	case !c.Server.Fits(r.packet):
		c.conclude(c.request(*r.id), nil, errTooLarge)
	default:
		c.send(r.packet)
	}
}

func (c *Client) request(id uint16) int {
	return slices.IndexFunc(c.requests, func(r *request) bool { return *r.id == id })
}

func (c *Client) settle(id uint16, codes []mqtt.Code) {
	var err error
	if i := slices.IndexFunc(codes, mqtt.Code.Failed); i >= 0 {
		err = fmt.Errorf("the server refused the filter: %v", codes[i])
	}
	if i := c.request(id); i >= 0 {
		c.conclude(i, codes, err)
	}
}

func (c *Client) conclude(i int, codes []mqtt.Code, err error) {
	r := c.requests[i]
	if c.requests = slices.Delete(c.requests, i, i+1); r.done != nil {
		r.done(codes, err)
	}
}
