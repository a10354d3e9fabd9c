package coap

import (
	"bytes"
	"errors"
	"maps"
	"slices"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// pending is one request message that awaits its response.
type pending struct {
	token   string
	sent    *transmission
	timer   *netem.Timer
	done    func(coap.Message, error)
	observe bool // notifications keep it alive
	cancels bool // it deregisters, so notifications may cross it
}

// ask sends one request message. Without a token of its own, it gets a new one.
func (e *Endpoint) ask(m coap.Message, done func(coap.Message, error)) *pending {
	if m.Token == nil {
		m.Token = e.cfg.Token()
	}
	e.forget(e.pending[string(m.Token)])
	p := &pending{token: string(m.Token), done: done, observe: m.Options.Is(coap.Observe, coap.Register)}
	p.cancels = m.Options.Is(coap.Observe, coap.Deregister)
	e.pending[p.token] = p
	p.sent = &transmission{message: m, done: func(err error) {
		if err != nil {
			e.resolve(p, coap.Message{}, err)
			return
		}
		p.timer = e.clock.After(e.cfg.Parameters.ExchangeLifetime(), func() { e.resolve(p, coap.Message{}, ErrTimeout) })
	}}
	e.transmit(p.sent)
	return p
}

// settle ends the wait for a response. One that overtakes the Acknowledgement serves as that too (5.2.2).
func (e *Endpoint) settle(p *pending) {
	p.sent.done = nil
	p.timer.Stop()
	e.finish(p.sent, nil)
}

func (e *Endpoint) forget(p *pending) {
	if p != nil && e.pending[p.token] == p {
		delete(e.pending, p.token)
		e.settle(p)
	}
}

func (e *Endpoint) resolve(p *pending, m coap.Message, err error) {
	if e.pending[p.token] != p {
		return
	}
	switch notification := err == nil && m.Code.IsSuccess() && m.Options.Has(coap.Observe); {
	case notification && p.observe:
		e.settle(p)
	case notification && p.cancels && m.Type != coap.ACK:
		return // it is no sign that the request has arrived
	default:
		e.forget(p)
	}
	p.done(m, err)
}

func (e *Endpoint) failPending(why error) {
	for _, token := range slices.Sorted(maps.Keys(e.pending)) {
		if p := e.pending[token]; p != nil {
			e.resolve(p, coap.Message{}, why)
		}
	}
}

func (e *Endpoint) receiveResponse(m coap.Message) {
	p := e.pending[string(m.Token)]
	_, critical := e.sift(&m)
	if p == nil || critical {
		e.reply(m, coap.Message{Type: coap.RST})
		// A rejected Acknowledgement is as if it never came, so the request goes on being sent.
		if p != nil && m.Type != coap.ACK {
			e.resolve(p, coap.Message{}, ErrBadResponse)
		}
		return
	}
	e.reply(m, coap.Message{Type: coap.ACK})
	e.resolve(p, m, nil)
}

// ping asks whether the peer is there: with an Empty message, or on a stream with a Ping.
func (e *Endpoint) ping(done func(error)) {
	if e.format.Stream {
		e.ask(coap.Message{Code: coap.Ping}, func(_ coap.Message, err error) { done(err) })
		return
	}
	e.transmit(&transmission{done: func(err error) {
		if errors.Is(err, ErrRejected) {
			err = nil
		}
		done(err)
	}})
}

// Call is a request under way, which may take many messages.
type Call struct {
	e        *Endpoint
	request  coap.Message
	done     func(coap.Message, error)
	current  *pending
	restarts int
}

// Request sends a request, Confirmable unless its Type is NON, and calls done
// once, later, with the response. Large bodies go and come in blocks: done gets
// the whole body. A Block2 option in m says which size of block to ask for.
func (e *Endpoint) Request(m coap.Message, done func(coap.Message, error)) *Call {
	c := &Call{e: e, request: m, done: done}
	if first := (coap.Block{SZX: e.szx()}); len(m.Payload) > first.Size() {
		c.upload(first)
	} else {
		c.step(m, c.download)
	}
	return c
}

// tell sends a Non-confirmable request at once, and asks for no response unless it fails (RFC 7967). Nothing
// waits for it, so its pace is the caller's to keep. All such requests share a token, and the latest refused.
func (e *Endpoint) tell(m coap.Message, refused func(coap.Message)) {
	const notOnSuccess = 2
	if e.told == nil || e.pending[e.told.token] != e.told {
		e.told = &pending{token: string(e.cfg.Token()), sent: &transmission{finished: true}}
		e.pending[e.told.token] = e.told
	}
	e.told.done = func(response coap.Message, err error) {
		if err == nil {
			refused(response)
		}
	}
	m.Type, m.ID, m.Token = coap.NON, e.nextID(), []byte(e.told.token)
	e.write(m.With(coap.NoResponse.Uint(notOnSuccess)))
}

// Cancel gives the request up. Its done is not called.
func (c *Call) Cancel() {
	if c != nil {
		c.e.forget(c.current)
	}
}

func (c *Call) step(m coap.Message, next func(coap.Message)) {
	c.current = c.e.ask(m, func(response coap.Message, err error) {
		if err != nil {
			c.done(coap.Message{}, err)
		} else {
			next(response)
		}
	})
}

// upload sends the body from block b on (RFC 7959, 2.5).
func (c *Call) upload(b coap.Block) {
	m := c.request
	b, m.Payload = b.Cut(m.Payload)
	m = m.With(coap.Block1.Block(b))
	if b.Num == 0 {
		m = m.With(coap.Size1.Uint(uint32(len(c.request.Payload))))
	} else {
		m = m.Without(coap.IfNoneMatch)
	}
	c.step(m, func(response coap.Message) {
		wish, ok := response.Options.Block(coap.Block1)
		switch {
		case ok && response.Code == coap.RequestEntityTooLarge && wish.SZX < b.SZX:
			c.upload(coap.Block{SZX: wish.SZX})
		case !b.More || !response.Code.IsSuccess():
			c.download(response)
		case !ok:
			c.done(coap.Message{}, ErrBadResponse)
		default:
			c.upload(coap.BlockAt(b.Offset()+b.Size(), min(b.SZX, wish.SZX)))
		}
	})
}

// download completes a response from its first block (RFC 7959, 2.4).
func (c *Call) download(first coap.Message) {
	if b, _ := first.Options.Block(coap.Block2); b.Num != 0 {
		c.done(coap.Message{}, ErrBadResponse)
		return
	}
	c.fetch(first, first)
}

func (c *Call) fetch(whole, last coap.Message) {
	b, _ := last.Options.Block(coap.Block2)
	switch {
	case !b.More:
		c.done(whole.Without(coap.Block1, coap.Block2), nil)
		return
	case !b.Filled(len(last.Payload)) || len(whole.Payload) > c.e.cfg.MaxBody:
		c.done(coap.Message{}, ErrBadResponse)
		return
	}
	m := c.request.Without(coap.Observe, coap.ETag, coap.IfMatch, coap.IfNoneMatch)
	m.Token = nil
	if m.Code != coap.FETCH {
		m.Payload = nil
	}
	szx := min(b.SZX, coap.MaxSZX)
	c.step(m.With(coap.Block2.Block(coap.BlockAt(len(whole.Payload), szx))), func(next coap.Message) {
		got, ok := next.Options.Block(coap.Block2)
		was, _ := whole.Options.Get(coap.ETag)
		is, tagged := next.Options.Get(coap.ETag)
		changed := tagged && !bytes.Equal(was, is)
		switch {
		case next.Code != whole.Code:
			c.done(next, nil)
		case changed && m.Code == coap.GET && c.restarts < 3:
			c.restarts++
			c.step(m.With(coap.Block2.Block(coap.Block{SZX: szx})), c.download)
		case changed || !ok || got.Offset() != len(whole.Payload):
			c.done(coap.Message{}, ErrBadResponse)
		default:
			whole.Payload = append(whole.Payload, next.Payload...)
			c.fetch(whole, next)
		}
	})
}
