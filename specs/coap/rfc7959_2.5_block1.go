package coap

import (
	"bytes"
	"fmt"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// scratchPut returns a resource that holds "before", and a PUT of so many bytes to it.
func (s *session) scratchPut(size int) (path string, m coap.Message) {
	s.Uses(blockWise)
	path = s.scratch("before")
	return path, carrying(coap.PUT, path, peers.Lines("up", size))
}

// expectStored requires a resource to hold a body.
func (s *session) expectStored(path string, body []byte, acceptable string) {
	s.Expect(s.client().expectResponse(get(path))).To(haveBody(body), acceptable)
}

var _ = describe("RFC 7959, 2.5 Using the Block1 Option", func() {
	joins := cites("RFC7959-2.1-1", "RFC7959-2.3-7")

	spec("block1/put", "joins the blocks of a PUT", joins.Also("RFC7959-2.3-3").Holds(scratchResource).Covers("TD_COAP_BLOCK_03"), func(s *session) {
		path, m := s.scratchPut(300)
		got := s.login("uploader").expectUpload(m, 2)
		s.Expect(got).To(And(s.beSuccess(), Not(s.haveCode(coap.Continue))), "2.04 for the last block")
		s.expectStored(path, m.Payload, "the body that was sent")
	})

	spec("block1/lost-continue", "stores a block once when it is resent", cites("RFC7959-2.3-7").Over(datagrams...).Holds(scratchResource), func(s *session) {
		path, m := s.scratchPut(60)
		p := s.login("uploader", netem.Drop(netem.From(codec.Server, "ACK").Nth(2)))
		got := p.expectUpload(m, 0)
		if got.Code == coap.RequestEntityIncomplete {
			s.Note("it takes the resent block as out of sequence, and answers 4.08")
			s.expectStored(path, []byte("before"), "the resource as it was")
			return
		}
		s.expectStored(path, m.Payload, "the body that was sent")
	})

	spec("block1/post", "joins the blocks of a POST", joins.Covers("TD_COAP_BLOCK_04"), func(s *session) {
		s.Uses(blockWise)
		path, p := s.postable()[0], s.login("uploader")
		got := p.expectUpload(carrying(coap.POST, path, peers.Lines("post", 300)), 2)
		responses := p.logged(0, isResponse)
		for _, l := range responses {
			if !is(coap.RequestEntityIncomplete)(l.Packet) {
				s.posted(path, l.Packet)
			}
		}
		s.Expect(responses[0].Packet).To(Or(s.haveCode(coap.Continue), s.haveOption(coap.Block1)), "the first block taken as one")
		s.Expect(got).To(And(s.beSuccess(), Not(s.haveCode(coap.Continue))), "a final response to the last block")
		if got.Options.Has(coap.LocationPath) {
			// What a POST makes of its body is the server's own affair.
			created := s.setup().prepare(get(got.Options.Location()))
			s.Note("%s draws %v", got.Options.Location(), created.Code)
		}
	})

	spec("block1/two-way", "answers a POST in blocks with a response in blocks", cites("RFC7959-2.3-7").Covers("TD_COAP_BLOCK_05"), func(s *session) {
		s.Uses(blockWise)
		path := s.Values.Text(echoPath)
		if path == "" {
			s.NA("the profile names no resource that answers a large POST with a large body (fixtures.%s)", echoPath.Key)
		}
		p, m := s.login("uploader"), carrying(coap.POST, path, peers.Lines("both ways", 1500))
		first := p.expectUpload(m, 4)
		if !first.Code.IsSuccess() || !first.Options.Has(coap.Block2) {
			s.unsuitable(echoPath, "the POST drew %v, whole", first.Code)
		}
		p.expectRest(m, first)
	})

	spec("block1/missing-block", "answers 4.08 when the last block comes and one before it has not", cites("RFC7959-2.5-1").Holds(scratchResource), func(s *session) {
		path, m := s.scratchPut(40)
		p := s.login("uploader")
		p.beginAtomicUpload(m)
		got := p.expectResponse(blockOf(m, coap.Block{Num: 2}))
		s.Expect(got).To(s.haveCode(coap.RequestEntityIncomplete))
		s.expectStored(path, []byte("before"), "the resource as it was")
	})

	spec("block1/out-of-order", "puts swapped blocks in their places, or refuses them", cites("RFC7959-2.3-7").Holds(scratchResource), func(s *session) {
		path, m := s.scratchPut(60)
		p := s.login("uploader")
		p.beginAtomicUpload(m)
		for _, n := range []uint32{2, 1, 3} {
			got := p.expectResponse(blockOf(m, coap.Block{Num: n}))
			if got.Code.IsError() {
				s.Note("block %d draws %v", n, got.Code)
				s.expectStored(path, []byte("before"), "the resource as it was")
				return
			}
		}
		s.expectStored(path, m.Payload, "each block in its place")
	})

	spec("block1/mixed-formats", "does not join blocks of different Content-Formats", cites("RFC7959-2.3-6").Holds(scratchResource), func(s *session) {
		path, m := s.scratchPut(30)
		p := s.login("uploader")
		p.beginAtomicUpload(m)
		p.expectResponse(blockOf(m.With(coap.ContentFormat.Uint(coap.OctetStream)), coap.Block{Num: 1}))
		s.Expect(s.read(path)).NotTo(haveBody(m.Payload), "the blocks kept apart, usually with 4.08")
	})

	clientSpec("client/block1/smaller", "sends its blocks in order, at the smaller size that the server prefers",
		cites("RFC7959-2.3-1", "RFC7959-2.3-7", "RFC7959-2.3-4", "RFC7959-2.5-2", "RFC7959-2.5-3", "RFC7959-7.1-2").
			Also("RFC7959-3.2-1", "RFC7959-2.3-5", "RFC7959-2.10-1").Does(peers.PutBlocks).Covers("TD_COAP_BLOCK_03", "TD_COAP_BLOCK_04"), func(s *session) {
			p, request := s.uploading()
			first, _ := request.Options.Block(coap.Block1)
			if first.SZX == 0 {
				s.Idle("sent blocks of 32 bytes or more")
			}
			requests, pause := p.collectBlocks(request, plain(first.SZX)-1)
			last := requests[len(requests)-1]
			p.respond(last, plausible(last))
			s.checkPause("RFC7959-2.5-3 RFC7959-7.1-2", pause)

			var body []byte
			for _, m := range requests {
				b, _ := m.Options.Block(coap.Block1)
				s.CheckThat("RFC7959-2.5-2", b.Offset()).To(BeNumerically("<=", len(body)), "a block that starts where the last one ended")
				placing := "RFC7959-2.3-7"
				if b.SZX < first.SZX {
					placing += " RFC7959-3.2-1"
				}
				// A client that is asked for smaller blocks may send a part again, which must then be the same bytes.
				again := body[min(b.Offset(), len(body)):min(b.Offset()+len(m.Payload), len(body))]
				s.Check(placing, bytes.HasPrefix(m.Payload, again), fmt.Sprintf("a number that puts the block at byte %d", len(body)), "%s", s.show(m))
				body = append(body, make([]byte, max(b.Offset()-len(body), 0))...)
				body = append(body[:b.Offset()], m.Payload...)
			}
		})

	clientSpec("client/block1/two-way", "fetches the blocks of the response to a large request in order",
		cites("RFC7959-2.7-1").Does(peers.PutBlocks).Covers("TD_COAP_BLOCK_05"), func(s *session) {
			p, first := s.uploading()
			requests, _ := p.collectBlocks(first, coap.BERT)
			offsets := p.serveBlocks(requests[len(requests)-1], 60, 0).offsets
			if len(offsets) < 2 {
				s.Idle(askedForNextBlock)
			}
			inOrder := []int{0, 16, 32, 48}
			s.Expect(offsets).To(Equal(inOrder[:min(len(offsets), len(inOrder))]), "each block after the one before it, by its first byte")
		})
})
