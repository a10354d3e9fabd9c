package coap

import (
	"fmt"

	"github.com/mqdrill/mqdrill/codec/coap"
)

// transfer is how far a body has got, as of its latest block.
type transfer struct {
	next   int   // the offset that follows
	szx    uint8 // the size that the server last used or asked for
	agreed bool  // the client has named a size, and the server has answered that
	format string
	tag    string
	body   []byte // only of /.well-known/core
}

// transferKey is the same for all the requests of one transfer.
func transferKey(r *request) string {
	return r.Code.String() + r.Options.Only(coap.URIHost, coap.URIPath, coap.URIQuery, coap.Accept, coap.ProxyURI).Key()
}

// plain is a size exponent with BERT counted as its 1,024-byte unit.
func plain(szx uint8) uint8 { return min(szx, coap.MaxSZX) }

// blockRequest judges a request that continues a transfer. One that starts
// anywhere else is a new transfer, which may choose its size freely.
func (f *flow) blockRequest(r *request) {
	if b, ok := r.Options.Block(coap.Block2); ok {
		f.passSZX()
		f.pass(coap.RuleRequestMore)
		if t := f.from.downloads.get(transferKey(r)); t != nil && b.Num > 0 && b.Offset() == t.next {
			acceptable := fmt.Sprintf("blocks of %d bytes, as the server used", 16<<t.szx)
			f.check("RFC7959-2.3-2", plain(b.SZX) <= t.szx, acceptable)
			if t.agreed {
				f.check("RFC7959-2.4-2", plain(b.SZX) == t.szx, acceptable)
			}
		}
	}
	b, ok := r.Options.Block(coap.Block1)
	if !ok {
		return
	}
	f.passSZX()
	if b.More {
		f.pass(coap.RuleFullBlock)
	}
	if t := f.from.uploads.get(transferKey(r)); t != nil && b.Num > 0 {
		f.pass(coap.RuleIfNoneMatch)
		f.check("RFC7959-2.3-4", plain(b.SZX) <= t.szx, fmt.Sprintf("blocks of at most %d bytes, as the server prefers", 16<<t.szx))
		if b.Offset() == t.next {
			f.sameFormat(t)
		}
	}
}

func (f *flow) passSZX() {
	if !f.format.Stream {
		f.pass(coap.RuleReservedSZX)
	}
}

func formatOf(options coap.Options) string {
	if format, ok := options.Uint(coap.ContentFormat); ok {
		return fmt.Sprint(format)
	}
	return ""
}

func (f *flow) sameFormat(t *transfer) {
	if format := formatOf(f.m.Options); format != "" && t.format != "" {
		f.check("RFC7959-2.3-5", format == t.format, "Content-Format "+t.format+", as in the block before")
	}
}

// blockResponse judges a 2.xx response to a sound request.
func (f *flow) blockResponse(r *request) {
	if sent, ok := r.Options.Block(coap.Block1); ok {
		f.block1Response(r, sent)
	}
	m := &f.m
	wish, asked := r.Options.Block(coap.Block2)
	b, split := m.Options.Block(coap.Block2)
	if asked && wish.SZX != coap.BERT && len(m.Payload) > 0 {
		f.check("RFC7959-2.4-1", len(m.Payload) <= wish.Size() && (!b.More || b.SZX <= wish.SZX),
			fmt.Sprintf("a block of at most %d bytes, as was asked", wish.Size()))
	}
	if !split || m.Code == coap.Valid {
		return
	}
	f.passSZX()
	if b.More {
		f.pass(coap.RuleFullBlock)
	}
	f.check("RFC7959-2.3-7", b.Offset() == wish.Offset(), fmt.Sprintf("the block that starts at byte %d", wish.Offset()))
	key := transferKey(r)
	tag, _ := m.Options.Get(coap.ETag)
	now := &transfer{next: b.Offset() + len(m.Payload), szx: plain(b.SZX), agreed: asked && b.SZX <= wish.SZX, format: formatOf(m.Options), tag: string(tag)}
	t := f.peer.downloads.get(key)
	continues := t != nil && b.Num > 0 && b.Offset() == t.next && t.tag == now.tag
	if continues {
		f.sameFormat(t)
		if t.agreed && b.More && plain(wish.SZX) == t.szx {
			f.check("RFC7959-2.4-3", now.szx == t.szx, fmt.Sprintf("blocks of %d bytes to the end", 16<<t.szx))
		}
	}
	const maxDocument = 64 << 10
	if isDiscovery(r) && b.Num == 0 && b.More {
		now.body = append(now.body, m.Payload...)
	} else if continues && t.body != nil && len(t.body) < maxDocument {
		// Without ETags the document may have changed between blocks, but not often enough to doubt a fault.
		now.body = append(t.body, m.Payload...)
		if !b.More {
			f.links(now.body)
		}
	}
	if !b.More {
		now = nil
	}
	f.peer.downloads.put(key, now)
}

func (f *flow) block1Response(r *request, sent coap.Block) {
	b, echoed := f.m.Options.Block(coap.Block1)
	var now *transfer
	if echoed {
		// A server that asks for smaller blocks may count in either size.
		within := b.Offset() >= sent.Offset() && b.Offset() < sent.Offset()+max(r.size, 1)
		f.check("RFC7959-2.3-7", b.Num == sent.Num || within, fmt.Sprintf("a Block1 option that acknowledges block %d", sent.Num))
		if b.More {
			f.pass(coap.RuleContinueBlock2)
		}
		if sent.More {
			now = &transfer{next: sent.Offset() + r.size, szx: plain(b.SZX), format: formatOf(r.Options)}
		}
	}
	f.peer.uploads.put(transferKey(r), now)
}
