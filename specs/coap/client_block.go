package coap

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/sim/coap"
)

// undue is the pause between two blocks from which a delay counts as undue. No RFC gives a figure.
const undue = 10 * time.Second

func asksForAnyBlock(m coap.Message) bool { return m.Options.Has(coap.Block2) || isGet(m) }

// brisk judges the pause before the request that was last taken.
func (p *Peer) brisk(since time.Duration, ids ...string) {
	for _, id := range ids {
		p.s.Check(id, p.TakenAt-since < undue+p.s.Slack(), "the next block without undue delay", "a pause of %.1f s", (p.TakenAt - since).Seconds())
	}
}

// serveBlocks answers requests for the blocks of n bytes until the last, and returns the offsets that were asked for.
func (p *Peer) serveBlocks(request coap.Message, n int, szx uint8, ids ...string) (offsets []int) {
	for range maxBlocks {
		m := blockFor(request, n, szx, "v1")
		b, _ := m.Options.Block(coap.Block2)
		offsets = append(offsets, b.Offset())
		if p.Respond(request, m); !b.More {
			break
		}
		var ok bool
		since := p.s.Now()
		if request, ok = p.NextRequest(p.s.Patience(), asksForAnyBlock); !ok {
			break
		}
		p.brisk(since, ids...)
	}
	return offsets
}

// comparesTags changes the representation after its first block. The client may stop, or go back to that block.
// It may also fetch the rest and compare only then, so the wire alone cannot convict it.
func (p *Peer) comparesTags(request coap.Message) {
	const size = 60
	for range maxBlocks {
		if asksForBlock(0)(request) {
			p.Respond(request, blockFor(request, 10, 0, "v2"))
			return
		}
		m := blockFor(request, size, 0, "v2")
		p.Respond(request, m)
		var ok bool
		if request, ok = p.NextRequest(p.s.prompt(), asksForAnyBlock); !ok {
			if b, _ := m.Options.Block(coap.Block2); b.More {
				return
			}
			joined := strings.Contains(p.s.Output(), strings.Join(strings.Fields(string(document[:size])), " "))
			p.s.Require(!joined || p.s.Errored(), "the transfer given up or begun again when the ETag changed",
				"it fetched every later block, never block 0 again, and printed them as one body")
			p.s.Skip("it fetched every block after the ETag had changed, and the wire does not show whether it joined them: use a command that prints the body")
		}
	}
}

// uploading returns the first block of a request's body.
func (s *Session) uploading() (*Peer, coap.Message) {
	s.Uses(blockWise)
	return s.Device("sent a body in blocks", func(m coap.Message) bool {
		b, _ := m.Options.Block(coap.Block1)
		return b.More
	})
}

// collect takes a body's blocks, asking for a size, and returns the request that has the last. If judged, so are their pace and order.
func (p *Peer) collect(request coap.Message, szx uint8, judged bool) coap.Message {
	s := p.s
	var body []byte
	first, _ := request.Options.Block(coap.Block1)
	for len(body) < 64<<10 {
		next := len(body)
		b, _ := request.Options.Block(coap.Block1)
		if judged {
			s.Check("RFC7959-2.5-2", b.Offset() <= next, fmt.Sprintf("the block at byte %d", next), "%s", s.show(request))
			// A client that is asked for smaller blocks may send a part again, which must then be the same bytes.
			again := body[min(b.Offset(), next):min(b.Offset()+len(request.Payload), next)]
			placed, acceptable := bytes.HasPrefix(request.Payload, again), fmt.Sprintf("a number that puts the block at byte %d", next)
			if s.Check("RFC7959-2.3-7", placed, acceptable, "%s", s.show(request)); b.SZX < first.SZX {
				s.Check("RFC7959-3.2-1", placed, acceptable, "%s", s.show(request))
			}
		}
		if !b.More {
			return request
		}
		if b.Offset() > 64<<10 {
			break
		}
		body = append(append(body, make([]byte, max(b.Offset()-next, 0))...)[:b.Offset()], request.Payload...)
		b.SZX = min(b.SZX, szx)
		p.Respond(request, plausible(request).With(coap.Block1.Block(b)))
		since := s.Now()
		var ok bool
		if request, ok = p.NextRequest(s.Patience(), func(m coap.Message) bool { return m.Options.Has(coap.Block1) }); !ok {
			s.Idle("sent the last block of its body")
		}
		if judged {
			p.brisk(since, "RFC7959-2.5-3", "RFC7959-7.1-2")
		}
	}
	s.Idle("ended its body within 64 KiB")
	return request
}

var _ = Describe("RFC 7959, 2.4 Using the Block2 Option", func() {
	ClientSpec("client/block2/late", "fetches a body in the blocks that the server chose",
		cites("RFC7959-2.3-2", "RFC7959-2.2-1", "RFC7959-2.4-6").Covers(etsi("BLOCK_02")...), func(s *Session) {
			s.Uses(blockWise)
			p, request := s.Device("sent a GET", isGet)
			if len(p.serveBlocks(request, 200, 2, "RFC7959-2.4-6")) < 2 {
				s.Idle("asked for the next block of a response")
			}
		})

	ClientSpec("client/block2/early", "moves down to a smaller size than it asked for, and keeps to it",
		cites("RFC7959-2.3-2", "RFC7959-2.4-2").Also("RFC7959-4-1", "RFC7959-4-2").Does(peers.GetBlocks).Covers(etsi("BLOCK_01", "BLOCK_06")...), func(s *Session) {
			s.Uses(blockWise)
			p, request := s.Device("asked for blocks of 64 bytes or more", func(m coap.Message) bool {
				b, ok := m.Options.Block(coap.Block2)
				return ok && isGet(m) && b.SZX >= 2
			})
			offsets := p.serveBlocks(request, 100, 1)
			if request.Options.Has(coap.Size2) {
				s.Check("RFC7959-4-2", len(offsets) > 1, "the transfer continued, though the response has no Size2", "it stopped")
			}
			if len(offsets) < 2 {
				s.Idle("asked for the next block of a response")
			}
		})

	ClientSpec("client/block2/changed", "does not join blocks whose ETags differ", cites("RFC7959-2.4-5"), func(s *Session) {
		p, request := s.downloading()
		p.comparesTags(request)
	})
})

var _ = Describe("RFC 7959, 2.5 Using the Block1 Option", func() {
	ClientSpec("client/block1/smaller", "sends its blocks in order, at the smaller size that the server prefers",
		cites("RFC7959-2.3-1", "RFC7959-2.3-7", "RFC7959-2.3-4", "RFC7959-2.5-2", "RFC7959-2.5-3", "RFC7959-7.1-2").
			Also("RFC7959-3.2-1", "RFC7959-2.3-5", "RFC7959-2.10-1").Does(peers.PutBlocks).Covers(etsi("BLOCK_03", "BLOCK_04")...), func(s *Session) {
			p, first := s.uploading()
			b, _ := first.Options.Block(coap.Block1)
			if b.SZX == 0 {
				s.Idle("sent blocks of 32 bytes or more")
			}
			last := p.collect(first, plain(b.SZX)-1, true)
			p.Respond(last, plausible(last))
		})

	ClientSpec("client/block1/two-way", "fetches the blocks of the response to a large request in order",
		cites("RFC7959-2.7-1").Does(peers.PutBlocks).Covers(etsi("BLOCK_05")...), func(s *Session) {
			p, first := s.uploading()
			offsets := p.serveBlocks(p.collect(first, coap.BERT, false), 60, 0)
			if len(offsets) < 2 {
				s.Idle("asked for the next block of a response")
			}
			for i, offset := range offsets {
				s.Require(offset == 16*i, "each block after the one before it", "the blocks at bytes %v", offsets)
			}
		})
})

var _ = Describe("RFC 7959, 2.6 Blocks and Observe", func() {
	ClientSpec("client/block2/notification-changed", "does not join a notification to blocks with another ETag",
		observes(cites("RFC7959-2.6-3", "RFC7959-2.6-4")).Covers(etsi("OBS_14")...), func(s *Session) {
			s.Uses(blockWise)
			o := s.observer(1)
			o.notify(nextBlock(o.registration).With(o.state(2).Options...))
			since := s.Now()
			request := o.continues(1)
			o.brisk(since, "RFC7959-2.6-4")
			s.Judging("RFC7959-2.6-3")
			o.comparesTags(request)
		})
})
