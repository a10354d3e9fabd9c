package lwm2m

import (
	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
)

var _ = describe("8.1 Required features", func() {
	spec("server/coap/malformed", "resets a malformed message", cites("LWM2M10-8.1-5"), func(s *session) {
		c := s.login("client")
		c.expectResetOfMalformed(coap.Request(coap.POST, c.location))
	})

	clientSpec("client/coap/malformed", "resets a malformed message", cites("LWM2M10-8.1-5"), func(s *session) {
		d := s.device()
		read := d.message(lwm2m.Read, lwm2m.Bindings)
		r := d.request(read)
		s.Assume(r.err == nil, "an answer to a Read", "%v", r)
		d.peer.expectResetOfMalformed(read)
	})

	spec("server/alternate-path", "puts a client's alternate path before what it asks for", cites("LWM2M10-8.2.2-2"), func(s *session) {
		s.Need(observed)
		c := s.login("client", func(r *lwm2m.Registration) { r.Objects = s.directory("/lwm2m") })
		q := c.getObserve()
		s.Require(q.Root == "/lwm2m", "a path under /lwm2m", "%s", codec.Brief(q.m.Options.Path()))
	})
})

// expectResetOfMalformed sends a Confirmable message whose payload marker is followed by nothing, and then a sound request.
func (p *peer) expectResetOfMalformed(sound coap.Message) {
	s := p.s
	m := coap.Message{Code: coap.GET, ID: uint16(s.Rand.Uint32())}
	isReset := func(got *coap.Message) bool { return got.Type == coap.RST && got.ID == m.ID }
	sending := sim.Retransmit(s, sim.Every(2*s.Quiet(), 2), func(int) { p.conn.Send(append(coap.UDP.Encode(m), 0xff)) }, nil)
	s.listen(s.Patience(), func() bool { return s.seen(isReset) != nil || !sending.Pending() })
	sending.Stop()
	// A Reset that is only late comes before this answer.
	if r := p.exchange(sound); r.err != nil {
		s.FailAs(reports.Crash, "the next request answered, as before the malformed message", "%v", r)
	}
	s.Require(s.seen(isReset) != nil, "a Reset", "none, in three tries")
}
