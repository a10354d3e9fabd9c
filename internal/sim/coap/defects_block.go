package coap

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
)

func inRequest(n coap.Number, f func(w *wire, m *coap.Message, b *coap.Block)) edit {
	return when(isRequest, inBlock(n, f))
}

func inResponse(n coap.Number, f func(w *wire, m *coap.Message, b *coap.Block)) edit {
	return when(isResponse, inBlock(n, f))
}

// serverBlockDefects are those of block-wise transfer at the server (RFC 7959).
func serverBlockDefects(of sides) {
	of.server.defect("ignores-block2", "serves a request as if it had no Block2", "RFC7959-2.1-1 RFC7959-2.4-1", in(when(isRequest, strip(coap.Block2))))
	of.server.defect("ignores-block1", "takes each block for a whole body", "RFC7959-2.1-1", in(when(isRequest, strip(coap.Block1))))
	of.server.defect("always-first-block", "serves block 0 whichever is asked for", "RFC7959-2.3-7",
		in(inRequest(coap.Block2, func(_ *wire, _ *coap.Message, b *coap.Block) { b.Num = 0 })))
	of.server.defect("truncates", "cuts a body off at the size that was asked for", "RFC7959-2.1-1", out(when(isResponse, func(w *wire, m *coap.Message) {
		if b, asked := w.request(m).Options.Block(coap.Block2); asked && b.Num == 0 {
			*m = m.Without(coap.Block2)
		}
	})))
	of.server.defect("keeps-first-size", "reads a request for a block of 512 bytes as one for a block of its own size", "RFC7959-2.3-7",
		in(inRequest(coap.Block2, func(_ *wire, _ *coap.Message, b *coap.Block) {
			if b.SZX == coap.MaxSZX-1 {
				b.SZX = coap.MaxSZX
			}
		})))
	of.server.defect("stale-buffer", "fills each small block after the first with the bytes of the first", "RFC7959-2.3-7",
		out(inResponse(coap.Block2, func(w *wire, m *coap.Message, b *coap.Block) {
			if b.Num == 0 {
				w.kept = m.Clone()
			} else if b.SZX < coap.MaxSZX {
				copy(m.Payload, w.kept.Payload)
			}
		})))
	of.server.defect("appends-blocks", "adds each block to the end, whatever its number", "RFC7959-2.5-1 RFC7959-2.3-7", func(p *parts) {
		in(inRequest(coap.Block1, func(w *wire, _ *coap.Message, b *coap.Block) {
			if b.Num == 0 {
				w.count = 0
			}
			b.Num = uint32(w.count)
			w.count++
		}))(p)
		forgetsDuplicates(has(coap.Block1))(p)
	})
	of.server.defect("joins-any-format", "joins blocks whatever their Content-Format", "RFC7959-2.3-6", in(inRequest(coap.Block1, func(_ *wire, m *coap.Message, b *coap.Block) {
		if b.Num > 0 {
			*m = m.Without(coap.ContentFormat)
		}
	})))
	of.server.defect("refuses-more-bit", "answers 4.00 to Block2 with the M bit", "RFC7959-2.2-2", in(inRequest(coap.Block2, func(w *wire, m *coap.Message, b *coap.Block) {
		if b.More {
			w.refuse(m, coap.BadRequest)
		}
	})))
	of.server.defect("accepts-szx-7", "reads SZX 7 as 6", "RFC7959-2.2-4", in(inRequest(coap.Block2, func(_ *wire, _ *coap.Message, b *coap.Block) { b.SZX = min(b.SZX, coap.MaxSZX) })))
	of.server.defect("sends-szx-7", "writes SZX 7 for its largest blocks", coap.RuleReservedSZX, out(inResponse(coap.Block2, func(_ *wire, _ *coap.Message, b *coap.Block) {
		if b.SZX == coap.MaxSZX {
			b.SZX = coap.BERT
		}
	})))
	of.server.defect("short-blocks", "leaves a byte of each block for a terminator", coap.RuleFullBlock, out(inResponse(coap.Block2, func(_ *wire, m *coap.Message, b *coap.Block) {
		if b.More {
			m.Payload = m.Payload[:len(m.Payload)-1]
		}
	})))
	of.server.defect("two-block2", "sends Block2 twice", coap.RuleOneBlock, out(when(isResponse, twice(coap.Block2))))
	of.server.defect("two-size2", "sends Size2 twice", coap.RuleOneSize, out(when(isResponse, twice(coap.Size2))))
	of.server.defect("block2-in-continue", "adds Block2 to a 2.31", coap.RuleContinueBlock2, out(when(is(coap.Continue), set(coap.Block2.Uint(0)))))
	of.server.defect("format-per-block", "labels later blocks as application/octet-stream", "RFC7959-2.3-5", out(inResponse(coap.Block2, func(_ *wire, m *coap.Message, b *coap.Block) {
		if b.Num > 0 {
			*m = m.With(coap.ContentFormat.Uint(coap.OctetStream))
		}
	})))
	of.server.defect("shrinks-midway", "halves the block size at the third block", "RFC7959-2.4-3", in(inRequest(coap.Block2, func(_ *wire, _ *coap.Message, b *coap.Block) {
		if b.Num == 2 && b.SZX > 0 {
			*b = coap.BlockAt(b.Offset(), b.SZX-1)
		}
	})))
	of.server.defect("untagged-blocks", "sends blocks with no ETag", "RFC7959-2.4-4 RFC7959-2.6-2", out(when(has(coap.Block2), strip(coap.ETag))))
	of.server.defect("whole-notifications", "forgets the block size of a registration", "RFC7959-2.6-1", handling(func(_ *parts, x *Exchange, next Handler) {
		next(x)
		if x.observer != nil {
			x.observer.request = x.observer.request.Without(coap.Block2)
		}
	}))
}

// laterBlocks edits a client's requests for the blocks after the first.
func laterBlocks(n coap.Number, f func(w *wire, m *coap.Message, b *coap.Block)) change {
	return out(inRequest(n, func(w *wire, m *coap.Message, b *coap.Block) {
		if b.Num > 0 {
			f(w, m, b)
		}
	}))
}

// dawdles makes a client see each block 15 s late.
func dawdles(w *wire, m *coap.Message) {
	late := m.Clone()
	w.drop()
	if !w.format.Stream && m.Type != coap.NON {
		if m.Type == coap.CON {
			w.send(coap.Message{Type: coap.ACK, ID: m.ID})
		} else {
			w.deliver(coap.Message{Type: coap.ACK, ID: m.ID})
		}
		late.Type = coap.NON
	}
	w.After(15*time.Second, func() { w.deliver(late) })
}

// clientBlockDefects are those of block-wise transfer at the client (RFC 7959).
func clientBlockDefects(of sides) {
	of.client.defect("echoes-more-bit", "copies the M bit into its request", coap.RuleRequestMore, laterBlocks(coap.Block2, func(_ *wire, _ *coap.Message, b *coap.Block) { b.More = true }))
	of.client.defect("grows-blocks", "goes back to a larger size as soon as it can", "RFC7959-2.3-2 RFC7959-2.4-2", laterBlocks(coap.Block2, func(_ *wire, _ *coap.Message, b *coap.Block) {
		if b.Num%2 == 0 && b.SZX < coap.MaxSZX {
			*b = coap.BlockAt(b.Offset(), b.SZX+1)
		}
	}))
	of.client.defect("skips-a-block", "asks for the third block of a response before the second", "RFC7959-2.7-1", laterBlocks(coap.Block2, func(_ *wire, _ *coap.Message, b *coap.Block) {
		if b.Num <= 2 {
			b.Num = 3 - b.Num
		}
	}))
	of.client.defect("ignores-etags", "joins blocks without comparing their ETags", "RFC7959-2.4-5 RFC7959-2.6-3", in(when(has(coap.Block2), strip(coap.ETag))))
	of.client.defect("dawdles", "waits 15 s between blocks", "RFC7959-2.4-6 RFC7959-2.5-3 RFC7959-2.6-4 RFC7959-7.1-2",
		in(when(func(m *coap.Message) bool {
			return m.Code.IsResponse() && len(m.Options.Only(coap.Block1, coap.Block2)) > 0
		}, dawdles)))
	of.client.defect("size2-as-limit", "puts its buffer's size in Size2", coap.RuleSizeRequest, out(when(has(coap.Size2), set(coap.Size2.Uint(4096)))))
	of.client.defect("needs-size2", "gives up when it is not told the size", "RFC7959-4-2", in(inResponse(coap.Block2, func(w *wire, m *coap.Message, b *coap.Block) {
		b.More = b.More && (m.Options.Has(coap.Size2) || !w.request(m).Options.Has(coap.Size2))
	})))
	of.client.defect("keeps-block-size", "sends its own size of block, whatever the server prefers", "RFC7959-2.3-4",
		in(inResponse(coap.Block1, func(_ *wire, _ *coap.Message, b *coap.Block) { b.SZX = coap.MaxSZX })))
	of.client.defect("unscaled-numbers", "does not scale the block number when the size shrinks", "RFC7959-2.3-7 RFC7959-3.2-1",
		laterBlocks(coap.Block1, func(_ *wire, _ *coap.Message, b *coap.Block) { b.Num-- }))
	of.client.defect("numbers-from-one", "numbers the blocks of a request from 1", "RFC7959-2.5-2", out(inRequest(coap.Block1, func(_ *wire, m *coap.Message, b *coap.Block) {
		b.Num++
		*m = m.Without(coap.IfNoneMatch)
	})))
	of.client.defect("condition-in-each-block", "sends If-None-Match with every block", coap.RuleIfNoneMatch,
		laterBlocks(coap.Block1, func(_ *wire, m *coap.Message, _ *coap.Block) { *m = m.With(coap.IfNoneMatch.Bytes(nil)) }))
}
