package coap

import (
	"bytes"
	"fmt"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
	peers "github.com/mqdrill/mqdrill/sim/coap"
)

func block2(n uint32, szx uint8) coap.Option { return coap.Block2.Block(coap.Block{Num: n, SZX: szx}) }

// inBlocks returns a large resource, and shows that the server takes Block2 for it.
func (s *Session) inBlocks() string {
	s.Uses(blockWise)
	path := s.large()
	if s.setup().Prepare(get(path, block2(0, 0)), coap.Content, coap.BadOption).Code == coap.BadOption {
		s.Lacks(blockWise, "Block2 draws 4.02")
	}
	return path
}

// sameBody fails the spec if a part differs from the resource, unless the resource has changed meanwhile.
func (s *Session) sameBody(path string, whole []byte, offset int, part []byte, toEnd bool) {
	want := whole[min(offset, len(whole)):]
	if !toEnd {
		want = want[:min(len(part), len(want))]
	}
	if !bytes.Equal(want, part) {
		if !bytes.Equal(whole, s.setup().Read(path).Payload) {
			s.Skip("%s changes: set fixtures.%s in a profile: %s", path, largePath.Key, largePath.Help)
		}
		s.Fail(fmt.Sprintf("the %d bytes from byte %d on: %s", len(want), offset, codec.Brief(want)), "%d bytes: %s", len(part), codec.Brief(part))
	}
}

// takesBlocks ends the spec if a response to Block1 shows that the server has no use for it.
func (s *Session) takesBlocks(got coap.Message) coap.Message {
	switch got.Code {
	case coap.BadOption:
		s.NA("Block1 draws 4.02")
	case coap.RequestEntityTooLarge:
		s.Skip("set fixtures.%s in a profile to a resource that takes a body of 300 bytes", writablePath.Key)
	default:
	}
	return got
}

// upload is a PUT of four 16-byte blocks, the last not full.
func (s *Session) upload() (path string, m coap.Message) {
	s.Uses(blockWise)
	path = s.scratch("before")
	return path, carrying(coap.PUT, path, peers.Lines("up", 60))
}

// atomically sends the first block, and ends the spec unless the server collects blocks before it acts.
func (p *Peer) atomically(m coap.Message) {
	switch got := p.s.takesBlocks(p.Prepare(blockOf(m, coap.Block{}))); {
	case got.Code == coap.Continue:
	case got.Code.IsSuccess():
		p.s.NA("it acts on each block by itself")
	default:
		p.s.Inconclusive("the first block drew %s", p.s.show(got))
	}
}

var _ = Describe("RFC 7959, 2.4 Using the Block2 Option", func() {
	fetching := cites("RFC7959-2.1-1", "RFC7959-2.3-7")
	for _, c := range []struct {
		slug, title, covers string
		first               coap.Options
	}{
		{"early", "serves a body in blocks of at most the 64 bytes asked for", "BLOCK_01", coap.Options{block2(0, 2)}},
		{"smallest", "serves a body in blocks of 16 bytes", "BLOCK_06", coap.Options{block2(0, 0)}},
	} {
		Spec("block2/"+c.slug, c.title, fetching.Also("RFC7959-2.3-1", "RFC7959-2.4-1", "RFC7959-2.4-3").Covers(etsi(c.covers)...).Tolerant(), func(s *Session) {
			path, p := s.inBlocks(), s.Client()
			first := p.Expect(get(path, c.first...), "2.05", coap.Content)
			s.Check("RFC7959-2.1-1", len(first.Payload) <= c.first[0].Block().Size(), "one block of the body, or 4.02", "%s", s.show(first))
			s.Judging("RFC7959-2.3-7")
			got, whole := p.Complete(get(path), first)
			if changed(first, got) {
				s.Skip("%s changes: set fixtures.%s in a profile: %s", path, largePath.Key, largePath.Help)
			}
			s.Require(whole || len(got.Payload) >= 16*maxBlocks, "each block that was asked for", "%s", s.show(got))
			s.sameBody(path, s.setup().Read(path).Payload, 0, got.Payload, whole)
		})
	}

	Spec("block2/late", "lets the client choose a smaller size after the first block", cites("RFC7959-2.3-7").Covers(etsi("BLOCK_02")...), func(s *Session) {
		path, p := s.inBlocks(), s.Client()
		whole := s.setup().Read(path).Payload
		first := p.Prepare(get(path), coap.Content)
		b, _ := first.Options.Block(coap.Block2)
		if !b.More || b.SZX == 0 {
			s.NA("%s comes whole, or already in the smallest blocks", path)
		}
		smaller := coap.BlockAt(len(first.Payload), plain(b.SZX)-1)
		got := p.Expect(get(path, coap.Block2.Block(smaller)), "2.05 with the next block", coap.Content)
		s.sameBody(path, whole, smaller.Offset(), got.Payload, false)
	})

	Spec("block2/out-of-order", "serves the block that is asked for, in any order", cites("RFC7959-2.3-7"), func(s *Session) {
		path, p := s.inBlocks(), s.Client()
		whole := s.setup().Read(path).Payload
		for _, n := range []uint32{0, 2, 1, 1, 3} {
			if got := p.Ask(get(path, block2(n, 0))); got.Code.IsError() {
				s.Note("block %d, out of turn, draws %v", n, got.Code)
			} else {
				s.sameBody(path, whole, int(n)*16, got.Payload, false)
			}
		}
	})

	Spec("block2/past-the-end", "has nothing to give for a block past the end", cites("RFC7959-2.3-7"), func(s *Session) {
		path := s.inBlocks()
		got := s.Client().Ask(get(path, block2(1<<20-1, 0)))
		s.Require(got.Code.IsError() || len(got.Payload) == 0, "an error such as 4.00, 4.02 or 4.08", "%s", s.show(got))
	})

	Spec("block2/more-bit", "ignores the M bit in a request", cites("RFC7959-2.2-2"), func(s *Session) {
		path := s.inBlocks()
		s.Client().Expect(get(path, coap.Block2.Block(coap.Block{More: true})), "2.05, as without the bit", coap.Content)
	})

	Spec("block2/reserved-size", "answers 4.00 to SZX 7", datagrams("RFC7959-2.2-4"), func(s *Session) {
		path := s.inBlocks()
		s.Client().Expect(get(path, block2(0, coap.BERT)), "4.00", coap.BadRequest)
	})

	Spec("block2/etag", "tags the blocks of a resource that can change", writes(cites("RFC7959-2.4-4")), func(s *Session) {
		s.Uses(blockWise)
		path, p := s.scratch(string(peers.Lines("tagged", 40))), s.Client()
		for n := range uint32(2) {
			got := p.Prepare(get(path, block2(n, 0)))
			if !got.Options.Has(coap.Block2) {
				s.NA("%s is not served in blocks", path)
			}
			s.Require(got.Options.Has(coap.ETag), "an ETag with each block", "%s", s.show(got))
		}
	})
})

var _ = Describe("RFC 7959, 2.5 Using the Block1 Option", func() {
	joins := cites("RFC7959-2.1-1", "RFC7959-2.3-7")
	stored := func(s *Session, path string, body []byte) {
		got := s.setup().Read(path)
		s.Require(bytes.Equal(got.Payload, body), fmt.Sprintf("the %d bytes that were sent", len(body)), "%d bytes: %s", len(got.Payload), codec.Brief(got.Payload))
	}

	Spec("block1/put", "joins the blocks of a PUT", writes(joins).Also("RFC7959-2.3-3").Covers(etsi("BLOCK_03")...), func(s *Session) {
		path, m := s.upload()
		m.Payload = peers.Lines("put", 300)
		got := s.takesBlocks(s.Client().Upload(m, 2))
		s.Require(got.Code.IsSuccess() && got.Code != coap.Continue, "2.04 for the last block", "%s", s.show(got))
		stored(s, path, m.Payload)
	})

	Spec("block1/lost-continue", "stores a block once when it is resent", writes(datagrams("RFC7959-2.3-7")), func(s *Session) {
		path, m := s.upload()
		got := s.takesBlocks(s.Client(netem.Drop(netem.From(codec.Server, "ACK").Nth(2))).Upload(m, 0))
		if got.Code == coap.RequestEntityIncomplete {
			s.Note("it takes the resent block as out of sequence, and answers 4.08")
			m.Payload = []byte("before")
		}
		stored(s, path, m.Payload)
	})

	Spec("block1/post", "joins the blocks of a POST", joins.Covers(etsi("BLOCK_04")...), func(s *Session) {
		s.Uses(blockWise)
		path, body := s.postable()[0], peers.Lines("post", 300)
		p := s.Client()
		got := s.takesBlocks(p.Upload(carrying(coap.POST, path, body), 2))
		responses := p.logged(0, func(m coap.Message) bool { return m.Code.IsResponse() })
		for _, l := range responses {
			s.posted(path, l.Packet)
		}
		first := responses[0].Packet
		s.Require(first.Code == coap.Continue || first.Options.Has(coap.Block1), "2.31, or Block1, in answer to the first block", "%s", s.show(first))
		s.Require(got.Code != coap.Continue, "a final response to the last block", "%s", s.show(got))
		if got.Options.Has(coap.LocationPath) {
			// What a POST makes of its body is the server's own affair.
			created := s.setup().Prepare(get(got.Options.Location()))
			s.Note("%s draws %v", got.Options.Location(), created.Code)
		}
	})

	Spec("block1/two-way", "answers a POST in blocks with a response in blocks", cites("RFC7959-2.3-7").Covers(etsi("BLOCK_05")...), func(s *Session) {
		s.Uses(blockWise)
		path := s.Values.Text(echoPath)
		if path == "" {
			s.NA("the profile names no resource that answers a large POST with a large body (fixtures.%s)", echoPath.Key)
		}
		p, m := s.Client(), carrying(coap.POST, path, peers.Lines("both ways", 1500))
		first := s.takesBlocks(p.Upload(m, 4))
		if !first.Code.IsSuccess() || !first.Options.Has(coap.Block2) {
			s.Skip("the POST drew %v, whole: set fixtures.%s in a profile: %s", first.Code, echoPath.Key, echoPath.Help)
		}
		got, whole := p.Complete(m, first)
		s.Require(whole, "each block of the response", "%s", s.show(got))
	})

	Spec("block1/missing-block", "answers 4.08 when the last block comes and one before it has not", writes(cites("RFC7959-2.5-1")), func(s *Session) {
		path, m := s.upload()
		m.Payload = m.Payload[:40]
		p := s.Client()
		p.atomically(m)
		got := p.Ask(blockOf(m, coap.Block{Num: 2}))
		s.Require(got.Code == coap.RequestEntityIncomplete, "4.08", "%s, and the resource now holds %s", s.show(got), codec.Brief(s.setup().Read(path).Payload))
		stored(s, path, []byte("before"))
	})

	Spec("block1/out-of-order", "puts swapped blocks in their places, or refuses them", writes(cites("RFC7959-2.3-7")), func(s *Session) {
		path, m := s.upload()
		p := s.Client()
		p.atomically(m)
		for _, n := range []uint32{2, 1, 3} {
			if got := p.Ask(blockOf(m, coap.Block{Num: n})); got.Code.IsError() {
				s.Note("block %d draws %v", n, got.Code)
				m.Payload = []byte("before")
				break
			}
		}
		stored(s, path, m.Payload)
	})

	Spec("block1/mixed-formats", "does not join blocks of different Content-Formats", writes(cites("RFC7959-2.3-6")), func(s *Session) {
		path, m := s.upload()
		m.Payload = m.Payload[:30]
		p := s.Client()
		p.atomically(m)
		got := p.Ask(blockOf(m.With(coap.ContentFormat.Uint(coap.OctetStream)), coap.Block{Num: 1}))
		s.Require(!s.holds(path, string(m.Payload)), "the blocks kept apart, usually with 4.08", "%s, and the resource holds both", s.show(got))
	})
})

var _ = Describe("RFC 7959, 2.6 Blocks and Observe", func() {
	Spec("block2/notifications", "notifies of a large state with its first block, and of a small one whole",
		writes(cites("RFC7641-4.1-1")).Also("RFC7959-2.6-1", "RFC7959-2.6-2", "RFC7959-2.3-7").Covers(etsi("OBS_13", "OBS_14")...), func(s *Session) {
			s.Uses(blockWise)
			path := s.scratch(string(peers.Lines("first", 150)))
			if s.setup().Prepare(get(path, block2(0, 2))).Code == coap.BadOption {
				s.Lacks(blockWise, "Block2 draws 4.02")
			}
			o := s.observeScratch(path, block2(0, 2))
			o.Complete(o.registration, o.response)
			for _, state := range [][]byte{peers.Lines("second", 200), []byte("small"), peers.Lines("fourth", 130)} {
				s.overwrite(path, string(state))
				m := o.reaches(state)
				if b, _ := m.Options.Block(coap.Block2); b.More {
					s.Check("RFC7959-2.6-2", m.Options.Has(coap.ETag), "an ETag with the first block", "%s", s.show(m))
					got, _ := o.Complete(o.registration, m)
					s.Check("RFC7959-2.3-7", bytes.Equal(got.Payload, state), "the rest of that state", "%s", s.show(got))
				}
			}
		})
})
