package coap

import (
	"bytes"
	"fmt"

	"github.com/mqdrill/mqdrill/codec/coap"
)

// maxBlocks bounds how many blocks of one body a spec steps through.
const maxBlocks = 256

func block2(n uint32, szx uint8) coap.Option { return coap.Block2.Block(coap.Block{Num: n, SZX: szx}) }

// hasMore matches a message whose Block option promises another block.
func hasMore(option coap.Number) match {
	return func(m coap.Message) bool {
		b, _ := m.Options.Block(option)
		return b.More
	}
}

// changed reports whether two responses have ETags that differ.
func changed(a, b coap.Message) bool {
	x, _ := a.Options.Get(coap.ETag)
	y, _ := b.Options.Get(coap.ETag)
	return x != nil && y != nil && !bytes.Equal(x, y)
}

// usesBlock2 makes the spec na unless the server takes Block2 for a resource.
func (s *session) usesBlock2(path string) {
	got := s.setup().prepare(get(path, block2(0, 0)), coap.Content, coap.BadOption)
	if got.Code == coap.BadOption {
		s.Lacks(blockWise, "Block2 draws 4.02")
	}
}

// largeInBlocks returns a large resource for which the server takes Block2.
func (s *session) largeInBlocks() string {
	s.Uses(blockWise)
	path := s.large()
	s.usesBlock2(path)
	return path
}

// expectRest asks for each block that follows a response's first, and returns what they add up to. It stops after maxBlocks.
func (p *peer) expectRest(request, first coap.Message) (whole coap.Message, complete bool) {
	s := p.s
	request = request.Without(coap.Observe, coap.Block1, coap.Size1)
	request.Token, request.Payload = nil, nil
	whole, last := first.Clone(), first
	for range maxBlocks {
		b, _ := last.Options.Block(coap.Block2)
		if !b.More {
			return whole, true
		}
		offset := len(whole.Payload)
		last = p.expectResponse(request.With(coap.Block2.Block(coap.BlockAt(offset, plain(b.SZX)))))
		if changed(first, last) {
			s.Skip("%s changed while its blocks were fetched: name a resource that does not in a profile's fixtures", request.Options.Path())
		}
		s.Expect(last).To(s.beBlockAt(offset))
		whole.Payload = append(whole.Payload, last.Payload...)
	}
	return whole, false
}

func (s *session) beBlockAt(offset int) matcher {
	return s.matcher(fmt.Sprintf("the block at byte %d", offset), func(m coap.Message) bool {
		b, split := m.Options.Block(coap.Block2)
		return m.Code.IsSuccess() && split && b.Offset() == offset
	})
}

// expectBytes requires a response to hold some bytes of a resource, unless that has changed since it was whole.
func (s *session) expectBytes(path string, whole []byte, offset, length int, got coap.Message) {
	want := whole[min(offset, len(whole)):min(offset+length, len(whole))]
	if !bytes.Equal(want, got.Payload) && !bytes.Equal(whole, s.read(path).Payload) {
		s.unsuitable(largePath, "%s changes", path)
	}
	s.Expect(got).To(haveBody(want), "the resource from byte %d on", offset)
}

// blockOf returns the request that carries one block of m's body.
func blockOf(m coap.Message, b coap.Block) coap.Message {
	b, m.Payload = b.Cut(m.Payload)
	return m.With(coap.Block1.Block(b))
}

// expectUpload sends a body block by block, each of which is on trial, and returns the last response.
func (p *peer) expectUpload(m coap.Message, szx uint8) coap.Message {
	for b := (coap.Block{SZX: szx}); ; b = coap.BlockAt(b.Offset()+b.Size(), szx) {
		part := blockOf(m, b)
		got := p.expectResponse(part)
		p.s.usesBlock1(m, got)
		if !hasMore(coap.Block1)(part) || !got.Code.IsSuccess() {
			return got
		}
		if wish, ok := got.Options.Block(coap.Block1); ok {
			szx = min(szx, wish.SZX)
		}
	}
}

// usesBlock1 ends the spec if a response to Block1 shows that the server has no use for it, or no room for the body.
func (s *session) usesBlock1(request, got coap.Message) {
	switch got.Code {
	case coap.BadOption:
		s.NA("Block1 draws 4.02")
	case coap.RequestEntityTooLarge:
		s.NA("%s takes no body of %d bytes", request.Options.Path(), len(request.Payload))
	default:
	}
}

// beginAtomicUpload sends the first 16 bytes of a body, and ends the spec unless the server collects blocks before it acts.
func (p *peer) beginAtomicUpload(m coap.Message) {
	got := p.prepare(blockOf(m, coap.Block{}))
	p.s.usesBlock1(m, got)
	p.s.Assume(got.Code.IsSuccess(), "the first block taken", "%s", p.s.show(got))
	if got.Code != coap.Continue {
		p.s.NA("it acts on each block by itself")
	}
}
