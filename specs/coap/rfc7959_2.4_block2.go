package coap

import (
	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
)

var _ = describe("RFC 7959, 2.4 Using the Block2 Option", func() {
	for _, c := range []struct {
		slug, title, covers string
		first               coap.Block
	}{
		{"early", "serves a body in blocks of at most the 64 bytes asked for", "TD_COAP_BLOCK_01", coap.Block{SZX: 2}},
		{"smallest", "serves a body in blocks of 16 bytes", "TD_COAP_BLOCK_06", coap.Block{SZX: 0}},
	} {
		spec("block2/"+c.slug, c.title,
			cites("RFC7959-2.1-1", "RFC7959-2.3-7").Also("RFC7959-2.3-1", "RFC7959-2.4-1", "RFC7959-2.4-3").Covers(c.covers).Tolerant(), func(s *session) {
				path, p := s.largeInBlocks(), s.login("client")
				first := p.expectResponse(get(path, coap.Block2.Block(c.first)))
				if first.Code == coap.Content && !first.Options.Has(coap.Block2) && len(s.read(path).Payload) <= c.first.Size() {
					s.unsuitable(largePath, "%s fits one block", path)
				}
				s.Judging("RFC7959-2.1-1")
				s.Expect(first).To(s.beBlockAt(0))
				s.CheckThat("RFC7959-2.1-1", len(first.Payload)).To(BeNumerically("<=", c.first.Size()), "no more bytes than one block holds")

				s.Judging("RFC7959-2.3-7")
				got, complete := p.expectRest(get(path), first)
				whole := s.read(path).Payload
				length := len(got.Payload)
				if complete {
					length = len(whole)
				}
				s.expectBytes(path, whole, 0, length, got)
			})
	}

	spec("block2/late", "lets the client choose a smaller size after the first block", cites("RFC7959-2.3-7").Covers("TD_COAP_BLOCK_02"), func(s *session) {
		path := s.largeInBlocks()
		whole := s.read(path).Payload
		for _, halvings := range []uint8{1, coap.MaxSZX} {
			p := s.login("client")
			first := p.prepare(get(path), coap.Content)
			b, _ := first.Options.Block(coap.Block2)
			if !b.More || b.SZX == 0 {
				s.NA("%s comes whole, or already in the smallest blocks", path)
			}
			smaller := coap.BlockAt(len(first.Payload), plain(b.SZX)-min(halvings, plain(b.SZX)))
			got := p.expectResponse(get(path, coap.Block2.Block(smaller)))
			s.Expect(got).To(s.beBlockAt(smaller.Offset()))
			length := len(whole) // a block with no M bit holds all the rest
			if hasMore(coap.Block2)(got) {
				length = max(len(got.Payload), 1)
			}
			s.expectBytes(path, whole, smaller.Offset(), length, got)
		}
	})

	spec("block2/out-of-order", "serves the block that is asked for, in any order", cites("RFC7959-2.3-7"), func(s *session) {
		path, p := s.largeInBlocks(), s.login("client")
		whole := s.read(path).Payload
		p.prepare(get(path, block2(0, 0)), coap.Content)
		for _, n := range []int{2, 1, 1, 3} {
			got := p.expectResponse(get(path, block2(uint32(n), 0)))
			if got.Code.IsError() {
				s.NA("it refuses block %d, out of turn, with %v, as it may", n, got.Code)
			}
			s.expectBytes(path, whole, 16*n, max(len(got.Payload), 1), got)
		}
	})

	spec("block2/past-the-end", "has nothing to give for a block past the end", cites("RFC7959-2.3-7"), func(s *session) {
		path := s.largeInBlocks()
		got := s.login("client").expectResponse(get(path, block2(1<<20-1, 0)))
		if len(got.Payload) > 0 {
			s.Expect(got).To(s.beError(), "a code such as 4.00, 4.02 or 4.08")
		}
	})

	spec("block2/more-bit", "ignores the M bit in a request", cites("RFC7959-2.2-2"), func(s *session) {
		path := s.largeInBlocks()
		got := s.login("client").expectResponse(get(path, coap.Block2.Block(coap.Block{More: true})))
		s.Expect(got).To(s.haveCode(coap.Content), "the same answer as without the bit")
	})

	spec("block2/reserved-size", "answers 4.00 to SZX 7", cites("RFC7959-2.2-4").Over(datagrams...), func(s *session) {
		path := s.largeInBlocks()
		got := s.login("client").expectResponse(get(path, block2(0, coap.BERT)))
		s.Expect(got).To(s.haveCode(coap.BadRequest))
	})

	spec("block2/etag", "tags the blocks of a resource that can change", cites("RFC7959-2.4-4").Holds(scratchResource), func(s *session) {
		s.Uses(blockWise)
		path, p := s.scratch(string(peers.Lines("tagged", 40))), s.login("client")
		for n := range uint32(2) {
			got := p.prepare(get(path, block2(n, 0)))
			if !got.Options.Has(coap.Block2) {
				s.NA("%s is not served in blocks", path)
			}
			s.Expect(got).To(s.haveOption(coap.ETag), "a tag with each block")
		}
	})

	clientSpec("client/block2/late", "fetches a body in the blocks that the server chose",
		cites("RFC7959-2.3-2", "RFC7959-2.2-1", "RFC7959-2.4-6").Covers("TD_COAP_BLOCK_02"), func(s *session) {
			s.Uses(blockWise)
			p, request := s.device("sent a GET", isGet)
			fetched := p.serveBlocks(request, 200, 2)
			if len(fetched.offsets) < 2 {
				s.Idle(askedForNextBlock)
			}
			s.checkPause("RFC7959-2.4-6", fetched.pause)
		})

	clientSpec("client/block2/early", "moves down to a smaller size than it asked for, and keeps to it",
		cites("RFC7959-2.3-2", "RFC7959-2.4-2").Also("RFC7959-4-1", "RFC7959-4-2").Does(peers.GetBlocks).Covers("TD_COAP_BLOCK_01", "TD_COAP_BLOCK_06"), func(s *session) {
			s.Uses(blockWise)
			p, request := s.device("asked for blocks of 64 bytes or more", func(m coap.Message) bool {
				b, ok := m.Options.Block(coap.Block2)
				return ok && isGet(m) && b.SZX >= 2
			})
			wentOn := len(p.serveBlocks(request, 100, 1).offsets) > 1
			if request.Options.Has(coap.Size2) {
				s.Check("RFC7959-4-2", wentOn, "the transfer continued, though the response has no Size2", "it stopped")
			}
			if !wentOn {
				s.Idle(askedForNextBlock)
			}
		})

	clientSpec("client/block2/changed", "does not join blocks whose ETags differ", cites("RFC7959-2.4-5"), func(s *session) {
		p, request := s.downloading()
		p.expectETagsCompared(request)
	})
})
