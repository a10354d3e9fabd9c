package coap

import (
	"fmt"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// capabilities are what the peer's CSMs have said (RFC 8323, 5.3).
type capabilities struct {
	greeted    bool
	maxMessage int
	unanswered int      // its requests that we still owe a response
	afterwards []func() // what waits for those responses
}

func (e *Endpoint) greet() {
	e.peer.maxMessage = coap.BaseMessageSize
	e.write(coap.Message{Code: coap.CSM, Options: coap.Options{
		coap.MaxMessageSize.Uint(uint32(e.cfg.MaxBody + coap.BaseMessageSize)), coap.BlockWiseTransfer.Bytes(nil),
	}})
}

func (e *Endpoint) receiveFrame(m coap.Message, err error) {
	switch {
	case err != nil:
		e.abort(err.Error())
	case m.Code == coap.Empty:
	case !e.peer.greeted && m.Code != coap.CSM:
		e.abort("the first message is not a CSM")
	case m.Code.IsSignal():
		e.receiveSignal(m)
	case m.Code.IsRequest():
		e.serve(m, false)
	default:
		e.receiveResponse(m)
	}
}

func (e *Endpoint) receiveSignal(m coap.Message) {
	if n, critical := e.sift(&m); critical {
		var detail coap.Options
		if m.Code == coap.CSM {
			detail = coap.Options{coap.BadCSMOption.Uint(uint32(n))}
		}
		e.abort(fmt.Sprintf("option %d of %v is not understood", n, m.Code), detail...)
		return
	}
	switch m.Code {
	case coap.CSM:
		e.peer.greeted = true
		if size, ok := m.Options.Uint(coap.MaxMessageSize); ok {
			e.peer.maxMessage = int(min(size, 1<<30))
		}
	case coap.Ping:
		pong := func() { e.write(coap.Message{Code: coap.Pong, Token: m.Token, Options: m.Options.Only(coap.Custody)}) }
		if m.Options.Has(coap.Custody) {
			e.whenAnswered(pong)
		} else {
			pong()
		}
	case coap.Pong:
		if p := e.pending[string(m.Token)]; p != nil && p.sent.message.Code == coap.Ping {
			e.resolve(p, m, nil)
		}
	case coap.Release:
		e.whenAnswered(e.Close)
	case coap.Abort:
		e.Close()
	}
}

// whenAnswered calls f once no request is waiting for its response.
func (e *Endpoint) whenAnswered(f func()) {
	if e.peer.unanswered == 0 {
		f()
	} else if len(e.peer.afterwards) < maxQueue {
		e.peer.afterwards = append(e.peer.afterwards, f)
	}
}

func (e *Endpoint) answered() {
	e.peer.unanswered--
	if e.peer.unanswered == 0 {
		waiting := e.peer.afterwards
		e.peer.afterwards = nil
		for _, f := range waiting {
			f()
		}
	}
}

func (e *Endpoint) abort(why string, options ...coap.Option) {
	e.write(coap.Message{Code: coap.Abort, Options: options, Payload: []byte(why)})
	e.Close()
	e.Closed(netem.ErrClosed)
}
