package coap

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
)

// Handler serves a request. A response that it gives before it returns is
// piggybacked. Otherwise the request is acknowledged, and the response is separate.
type Handler func(x *Exchange)

// Exchange is a request that has arrived, with the way to answer it.
type Exchange struct {
	Endpoint *Endpoint
	// Request has the whole body, and none of the Block options.
	Request coap.Message

	last         coap.Message // the message to answer: the request, or its last block
	observer     *Observer
	byGroup      bool
	acknowledged bool
	answered     bool
}

// Failure returns an error response with a diagnostic payload.
func Failure(code coap.Code, format string, args ...any) coap.Message {
	return coap.Message{Code: code, Payload: fmt.Appendf(nil, format, args...)}
}

// Content returns a 2.05 response.
func Content(format uint32, body []byte, options ...coap.Option) coap.Message {
	return coap.Message{Code: coap.Content, Options: coap.Options{coap.ContentFormat.Uint(format)}.Add(options...), Payload: body}
}

func (e *Endpoint) serve(m coap.Message, byGroup bool) {
	n, critical := e.sift(&m)
	if critical && !e.format.Stream && m.Type == coap.NON {
		e.reply(m, coap.Message{Type: coap.RST})
		return
	}
	e.peer.unanswered++
	x := &Exchange{Endpoint: e, Request: m.Without(coap.Block1, coap.Block2, coap.Size1, coap.Size2), last: m, byGroup: byGroup}
	b1, _ := m.Options.Block(coap.Block1)
	b2, _ := m.Options.Block(coap.Block2)
	switch {
	case critical:
		x.send(Failure(coap.BadOption, "option %d is not understood", n))
	case !e.format.Stream && max(b1.SZX, b2.SZX) == coap.BERT:
		x.send(Failure(coap.BadRequest, "SZX 7 is reserved"))
	case e.cfg.Handler == nil:
		x.send(coap.Message{Code: coap.NotImplemented})
	case b2.Num > 0 && (x.continueFetch() || x.continueDownload()):
	case m.Options.Has(coap.Block1) && !x.collect(b1):
	default:
		if m.Options.Has(coap.Observe) {
			e.observer(m.Token).Stop()
		}
		if !safe(m.Code) {
			e.downloads.take(transferKey(coap.Message{Code: coap.GET, Options: m.Options}))
		}
		e.cfg.Handler(x)
		x.Acknowledge()
	}
}

func safe(method coap.Code) bool { return method == coap.GET || method == coap.FETCH }

// Acknowledge sends an Empty Acknowledgement now, so that the response will be separate.
func (x *Exchange) Acknowledge() {
	if !x.acknowledged {
		x.acknowledged = true
		x.Endpoint.reply(x.last, coap.Message{Type: coap.ACK})
	}
}

// Respond answers the request, once, with m's code, options and body. A large
// body goes out in blocks. A separate response is Confirmable if the request was.
func (x *Exchange) Respond(m coap.Message) {
	if x.answered {
		return
	}
	if b, ok := x.last.Options.Block(coap.Block1); ok && m.Code.IsSuccess() {
		m = m.With(coap.Block1.Block(b))
	}
	if x.observer != nil {
		m = x.observer.begin(m)
	}
	x.send(x.Endpoint.slice(x.last, m))
}

func (x *Exchange) send(m coap.Message) {
	e := x.Endpoint
	x.answered, m.Token, m.Type = true, x.last.Token, x.last.Type
	// Each bit of No-Response turns down one class of response (RFC 7967).
	unwanted, _ := x.last.Options.Uint(coap.NoResponse)
	switch {
	case m.Code.IsResponse() && unwanted&(1<<(m.Code.Class()-1)) != 0:
		x.Acknowledge()
	case x.byGroup:
		e.respondAtLeisure(m)
	case e.format.Stream || m.Type == coap.NON:
		m.ID = e.nextID()
		e.write(m)
	case !x.acknowledged:
		x.acknowledged, m.Type = true, coap.ACK
		e.reply(x.last, m)
	default:
		e.transmit(&transmission{message: m, done: func(err error) {
			if err != nil {
				x.observer.Stop()
			}
		}})
	}
	e.answered()
}

// collect adds a block to its body, and reports whether that is now whole (RFC 7959, 2.5).
func (x *Exchange) collect(b coap.Block) bool {
	e, m := x.Endpoint, x.Request
	key := transferKey(m)
	whole, _ := e.uploads.get(key, e)
	if b.Num == 0 {
		whole = m
		whole.Payload = nil
	}
	e.uploads.take(key)
	size, _ := x.last.Options.Uint(coap.Size1)
	format, _ := m.Options.Uint(coap.ContentFormat)
	switch {
	case b.More && !b.Filled(len(m.Payload)):
		x.send(Failure(coap.BadRequest, "block %v has %d bytes", b, len(m.Payload)))
	case b.Offset() != len(whole.Payload):
		x.send(Failure(coap.RequestEntityIncomplete, "the next block starts at byte %d", len(whole.Payload)))
	case m.Options.Has(coap.ContentFormat) && !whole.Options.Is(coap.ContentFormat, format):
		x.send(Failure(coap.RequestEntityIncomplete, "the blocks differ in Content-Format"))
	case max(int64(size), int64(b.Offset()+len(m.Payload))) > int64(e.cfg.MaxBody):
		x.send(coap.Message{Code: coap.RequestEntityTooLarge}.With(coap.Size1.Uint(uint32(e.cfg.MaxBody))))
	case b.More:
		whole.Payload = append(whole.Payload, m.Payload...)
		e.uploads.put(key, whole, e)
		if b.Num == 0 && b.SZX != coap.BERT {
			b.SZX = min(b.SZX, e.szx())
		}
		x.send(coap.Message{Code: coap.Continue}.With(coap.Block1.Block(b)))
	default:
		x.Request.Options, x.Request.Payload = whole.Options, append(whole.Payload, m.Payload...)
		return true
	}
	return false
}

// continueDownload serves a later block from the response that began the transfer. Without
// one, a safe request is left to the handler, and any other must not be performed again.
func (x *Exchange) continueDownload() bool {
	e := x.Endpoint
	whole, ok := e.downloads.get(transferKey(x.last), e)
	switch {
	case ok:
		x.send(e.slice(x.last, whole))
	case !safe(x.last.Code):
		x.send(Failure(coap.RequestEntityIncomplete, "no response is being transferred"))
	}
	return x.answered
}

// blockFor returns the block that a request asks for, at a size that suits both ends.
func (e *Endpoint) blockFor(request coap.Message) coap.Block {
	if wish, asked := request.Options.Block(coap.Block2); asked {
		return coap.BlockAt(wish.Offset(), min(e.szx(), wish.SZX))
	}
	return coap.Block{SZX: e.szx()}
}

// slice returns the block of a response that a request asks for (RFC 7959, 2.4).
func (e *Endpoint) slice(request, m coap.Message) coap.Message {
	b, key := e.blockFor(request), transferKey(request)
	if request.Options.Has(coap.Size2) && m.Code == coap.Content {
		m = m.With(coap.Size2.Uint(uint32(len(m.Payload))))
	}
	switch {
	case !m.Code.IsSuccess() || m.Code == coap.Valid || b.Num == 0 && len(m.Payload) <= b.Size():
		e.downloads.take(key)
		return m
	case b.Offset() >= len(m.Payload):
		return Failure(coap.BadOption, "the body has %d bytes", len(m.Payload))
	case !m.Options.Has(coap.ETag) && m.Code == coap.Content:
		m = m.With(coap.ETag.Bytes(entityTag(m.Payload)))
	}
	part := m
	b, part.Payload = b.Cut(m.Payload)
	if b.More {
		e.downloads.put(key, m.Without(coap.Observe, coap.Block1, coap.Size2), e)
	} else {
		e.downloads.take(key)
	}
	if b.Num == 0 {
		part = part.With(coap.Size2.Uint(uint32(len(m.Payload))))
	}
	return part.With(coap.Block2.Block(b))
}

func entityTag(body []byte) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(body))
}

// transferKey is the same for all the messages of one block-wise transfer.
func transferKey(m coap.Message) string {
	options := m.Options.Only(coap.URIHost, coap.URIPath, coap.URIQuery, coap.Accept, coap.ProxyURI, coap.ProxyScheme)
	return m.Code.String() + options.Key()
}

// transfers are the few bodies that are on their way in blocks, the latest last.
type transfers []transfer

type transfer struct {
	key   string
	whole coap.Message
	at    time.Duration
}

const maxTransfers = 8

func (ts *transfers) get(key string, e *Endpoint) (coap.Message, bool) {
	for _, t := range *ts {
		if t.key == key && e.clock.Now()-t.at <= e.cfg.Parameters.ExchangeLifetime() {
			return t.whole, true
		}
	}
	return coap.Message{}, false
}

func (ts *transfers) take(key string) {
	*ts = slices.DeleteFunc(*ts, func(t transfer) bool { return t.key == key })
}

func (ts *transfers) put(key string, whole coap.Message, e *Endpoint) {
	ts.take(key)
	if len(*ts) == maxTransfers {
		*ts = slices.Delete(*ts, 0, 1)
	}
	*ts = append(*ts, transfer{key, whole, e.clock.Now()})
}

func (e *Endpoint) observer(token []byte) *Observer {
	for _, o := range e.observers {
		if bytes.Equal(o.request.Token, token) {
			return o
		}
	}
	return nil
}
