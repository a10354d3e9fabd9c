package coap

import (
	"strings"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
)

// document is the body that clients fetch from us.
var document = peers.Lines("document", 1024)

// blockFor returns the block of the document's first n bytes that a request asks for, in blocks of at most 16<<szx.
func blockFor(request coap.Message, n int, szx uint8, tag string) coap.Message {
	wish, asked := request.Options.Block(coap.Block2)
	if asked {
		szx = min(szx, wish.SZX)
	}
	m := plausible(request)
	b := coap.BlockAt(wish.Offset(), szx)
	b, m.Payload = b.Cut(document[:n])
	return m.With(coap.Block2.Block(b), coap.ETag.Text(tag))
}

// nextBlock is a 16-byte block that promises more. A client that asks for more has
// accepted it: the one sign of that which the wire gives for any type of message.
func nextBlock(request coap.Message) coap.Message { return blockFor(request, len(document), 0, "v1") }

func asksForBlock(n uint32) match {
	return func(m coap.Message) bool {
		b, _ := m.Options.Block(coap.Block2)
		return b.Num == n
	}
}

func isGet(m coap.Message) bool           { return m.Code == coap.GET && asksForBlock(0)(m) }
func asksForAnyBlock(m coap.Message) bool { return m.Options.Has(coap.Block2) || isGet(m) }

const askedForNextBlock = "asked for the next block of a response"

// downloading gives the client the first block of a body, and returns its request for the second.
func (s *session) downloading() (*peer, coap.Message) {
	s.Uses(blockWise)
	p, first := s.device("sent a GET", isGet)
	p.respond(first, nextBlock(first))
	return p, p.blockRequestOrSkip(1)
}

// downloadingConfirmably is [session.downloading] for a spec that needs a Confirmable request.
func (s *session) downloadingConfirmably() (*peer, coap.Message) {
	p, request := s.downloading()
	if request.Type != coap.CON {
		s.Idle("asked for blocks in Confirmable requests")
	}
	return p, request
}

// blockRequestOrSkip returns the client's request for a block, which shows that it fetches blocks at all.
func (p *peer) blockRequestOrSkip(n uint32) coap.Message {
	since := p.s.Now()
	request := p.requestOrSkip(askedForNextBlock, asksForBlock(n))
	p.pace = max(p.TakenAt-since, 0)
	return request
}

// checkPause judges the longest pause between two blocks.
func (s *session) checkPause(ids string, pause time.Duration) {
	const undue = 10 * time.Second // no RFC gives a figure
	s.CheckThat(ids, pause.Round(100*time.Millisecond)).To(BeNumerically("<", undue+s.Slack()), "the next block without undue delay")
}

// download is how a client fetched a body from us.
type download struct {
	offsets []int // of the blocks that it asked for
	pause   time.Duration
}

// serveBlocks answers requests for the blocks of n bytes, until the last or until the client stops.
func (p *peer) serveBlocks(request coap.Message, n int, szx uint8) (d download) {
	for more := true; more && len(d.offsets) < maxBlocks; {
		m := blockFor(request, n, szx, "v1")
		b, _ := m.Options.Block(coap.Block2)
		d.offsets = append(d.offsets, b.Offset())
		p.respond(request, m)
		if !b.More {
			break
		}
		since := p.s.Now()
		request, more = p.nextRequest(p.s.Patience(), asksForAnyBlock)
		d.pause = max(d.pause, p.TakenAt-since)
	}
	return d
}

// expectETagsCompared changes the representation after its first block. The client may stop, or go back to that block.
// It may also fetch the rest and compare only then, so the wire alone cannot convict it.
func (p *peer) expectETagsCompared(request coap.Message) {
	const size = 60
	s := p.s
	for range maxBlocks {
		if asksForBlock(0)(request) {
			p.respond(request, blockFor(request, 10, 0, "v2"))
			return
		}
		m := blockFor(request, size, 0, "v2")
		p.respond(request, m)
		var came bool
		request, came = p.nextRequest(p.stepTime(), asksForAnyBlock)
		if !came && hasMore(coap.Block2)(m) {
			return
		}
		if !came {
			break
		}
	}
	joined := strings.Contains(s.Output(), strings.Join(strings.Fields(string(document[:size])), " "))
	s.Require(!joined || s.Errored(), "the transfer given up or begun again when the ETag changed",
		"it fetched every later block, never block 0 again, and printed them as one body")
	s.Skip("it fetched every block after the ETag had changed, and the wire does not show whether it joined them: use a command that prints the body")
}

// uploading returns the first block of a request's body.
func (s *session) uploading() (*peer, coap.Message) {
	s.Uses(blockWise)
	return s.device("sent a body in blocks", hasMore(coap.Block1))
}

// maxUpload bounds what we take of a client's body.
const maxUpload = 64 << 10

// collectBlocks takes a body's blocks, asking for a size. It returns the requests, the last unanswered, and the longest pause.
func (p *peer) collectBlocks(request coap.Message, szx uint8) (requests []coap.Message, pause time.Duration) {
	s := p.s
	for {
		b, _ := request.Options.Block(coap.Block1)
		if b.Offset() > maxUpload || len(requests) > maxUpload/16 {
			s.Idle("ended its body within 64 KiB")
		}
		requests = append(requests, request)
		if !b.More {
			return requests, pause
		}
		b.SZX = min(b.SZX, szx)
		p.respond(request, plausible(request).With(coap.Block1.Block(b)))
		since := s.Now()
		var came bool
		request, came = p.nextRequest(s.Patience(), has(coap.Block1))
		if !came {
			s.Idle("sent the last block of its body")
		}
		pause = max(pause, p.TakenAt-since)
	}
}
