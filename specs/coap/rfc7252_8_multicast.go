package coap

import (
	"bytes"
	"slices"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/specs"
)

func inGroup(ids ...string) specs.Traits { return cites(ids...).Over("coap").InGroup() }

var _ = describe("RFC 7252, 8 Multicast CoAP", func() {
	spec("multicast/discovery", "answers a group's request for its links with the request's token", inGroup("RFC7252-5.3.1-1"), func(s *session) {
		p := s.dialGroup()
		request, response := p.discover()
		s.Expect(response).To(s.haveToken(request.Token), "the request's token")
	})

	spec("multicast/prepared", "goes on serving, whatever is sent to its group", inGroup("RFC7252-8-1"), func(s *session) {
		p := s.dialGroup()
		p.discover()
		s.Step("a Confirmable request, a ping, a response, and what must be rejected")
		p.sendToGroup(get(coap.WellKnownCore))
		p.sendToGroup(coap.Message{Type: coap.CON})
		p.sendToGroup(coap.Message{Type: coap.NON, Code: coap.Content, Token: s.newToken()})
		p.sendRejectable(true)
		s.Sleep(s.Quiet())
		s.login("bystander").expectResponse(get(s.anyPath()))
	})

	spec("multicast/no-reset", "sends no Reset for a Non-confirmable message to its group",
		inGroup("RFC7252-8.1-3").Also("RFC7252-8.1-2").Takes(15*time.Second), func(s *session) {
			p := s.dialGroup()
			p.discover()
			s.Step("messages that must be rejected, first to its own address")
			p.sendRejectable(false)
			_, resetsUnicast := p.Within(s.Quiet(), ofType(coap.RST))
			s.Step("and to the group, with a request that can only draw an error")
			rejectable := p.sendRejectable(true)
			absent := p.sendToGroup(as(coap.NON, get("/"+s.Name("absent"))))
			s.Sleep(s.groupSilence())
			reset, came := p.Take(func(m coap.Message) bool { return m.Type == coap.RST && slices.Contains(rejectable, m.ID) })

			// Only a server that knows of the group is held to the rule. One that keeps an error from the group does.
			aware := !came || !p.Has(responseTo(absent))
			if came || resetsUnicast {
				s.Check("RFC7252-8.1-2", aware, "a server that can tell a request to a group from another", "%s, and an error response, as by unicast", s.show(reset))
			}
			if !aware {
				s.NA("nothing shows that it knows a request to a group, and it may then send a Reset")
			}
			s.Require(!came, "no Reset, as it keeps errors from the group", "%s", s.show(reset))
		})

	spec("multicast/leisure", "answers a group at a random time", inGroup("RFC7252-8.2-1").Takes(15*time.Second), func(s *session) {
		// By chance, six random delays lie within a tenth of their period once in 18,000 times.
		const tries, parts = 6, 10
		p := s.dialGroup()
		var delays []time.Duration
		var spread time.Duration
		for len(delays) < tries && spread <= s.Slack() {
			asked := s.Now()
			p.discover()
			delays = append(delays, (p.TakenAt - asked).Round(time.Millisecond))
			spread = slices.Max(delays) - slices.Min(delays)
		}
		if spread <= s.Slack() && s.Values.Duration(leisure) < parts*s.Slack() {
			s.Skip("an error of %v in measuring is too large for a leisure of %v", s.Slack().Round(time.Millisecond), s.Values.Duration(leisure))
		}
		s.Require(spread > s.Slack(), "delays that vary within the leisure (timing."+leisure.Key+")", "%v", delays)
	})

	spec("multicast/no-match", "does not answer a group's query that matches nothing", inGroup("RFC6690-4.1-3").Takes(15*time.Second), func(s *session) {
		p := s.dialGroup()
		p.discover()
		query := p.sendToGroup(as(coap.NON, get(coap.WellKnownCore, coap.URIQuery.Text("rt="+s.Name("absent")))))
		response, came := p.Within(s.groupSilence(), responseTo(query))
		s.Require(!came, "no response", "%s", s.show(response))
	})

	clientSpec("client/multicast/non-confirmable", "sends a request to a group as Non-confirmable", inGroup("RFC7252-8.1-1").Does(peers.GetGroup), func(s *session) {
		_, request := s.groupRequest()
		s.Expect(request).To(s.haveType(coap.NON))
	})

	clientSpec("client/multicast/token", "accepts a response from a member's own address by its token", inGroup("RFC7252-8.2-2").Does(peers.GetGroup), func(s *session) {
		p, request := s.groupRequest()
		response := p.stamp(as(coap.CON, plausible(request)))
		reply, came := p.retransmit(s.format.Encode(response), s.timeout(2), p.replyTo(response))
		s.Require(came && reply.Type == coap.ACK, "an Acknowledgement of our Confirmable response", "%s", p.Seen(reply, came))
	})

	clientSpec("client/multicast/block-size", "fetches further blocks at the size of the group's response", inGroup("RFC7959-2.8-1").Does(peers.GetGroup), func(s *session) {
		p, request := s.groupGet()
		p.respond(request, groupBlock(request, 0))
		next := p.requestOrSkip("fetched the second block of a group's response", has(coap.Block2))
		block, _ := next.Options.Block(coap.Block2)
		s.Expect(block.Size()).To(BeNumerically("<=", groupBlockSize), "a block no larger than the response's")
	})

	clientSpec("client/multicast/no-etag", "sends no stored ETag to a group", inGroup("RFC7252-8.2.1-1").Does(peers.GetGroup), func(s *session) {
		p, request := s.groupGet()
		p.respond(request, plausible(request).With(groupTag, coap.MaxAge.Uint(0)))
		again := p.nextGroupRequestOrSkip(is(coap.GET))
		s.Expect(again).To(s.haveNoOption(coap.ETag))
	})

	clientSpec("client/multicast/message-id", "gives a request to a group no Message ID that is active by unicast", inGroup("RFC7252-8.1-4").Does(peers.GetGroup), func(s *session) {
		p, request := s.groupGet()
		p.respond(request, groupBlock(request, 0))
		unicast := p.requestOrSkip("fetched the second block of a group's response", has(coap.Block2))
		asked := p.TakenAt
		p.respond(unicast, groupBlock(unicast, 1))
		again := p.nextGroupRequestOrSkip(anything)
		if p.TakenAt-asked >= coap.MaxLatency {
			s.Idle("asked the group again while the Message ID of its unicast request was surely active")
		}
		s.Expect(again.ID).NotTo(Equal(unicast.ID), "another Message ID than that of its unicast request")
	})
})

const groupBlockSize = 16

var groupTag = coap.ETag.Text("group")

// groupBlock returns one of the two blocks of a response.
func groupBlock(request coap.Message, number uint32) coap.Message {
	m := plausible(request).With(groupTag, coap.Block2.Block(coap.Block{Num: number, More: number == 0}))
	m.Payload = bytes.Repeat([]byte("1"), groupBlockSize)
	return m
}
