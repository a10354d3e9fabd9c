package mqttsn

import (
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
)

var _ = describe("5.5 Forwarder encapsulation", func() {
	spec("forwarder/answers", "encapsulates its answers with the node's id", cites("MQTTSN-5.5-2"), func(s *session) {
		forwarder := s.dial("forwarder")
		connack := forwarder.connectNode("n1")
		pingresp := forwarder.expectAnswer(pingreq)
		for _, answer := range []sn.Message{connack, pingresp} {
			s.Expect(answer).To(beForNode("n1"))
		}
	})

	spec("forwarder/two-nodes", "keeps two nodes behind one forwarder apart", cites("MQTTSN-5.5-3"), func(s *session) {
		pub, forwarder := s.publisher(), s.dial("forwarder")
		nodes := []string{"n1", "node"}
		for _, node := range nodes {
			forwarder.connectNode(node)
			forwarder.subscribe(node, 1)
		}
		pub.flush()
		for _, node := range nodes {
			got := forwarder.expectMessage(pub.post(node, node))
			s.Expect(got).To(beForNode(node), "the message for its subscriber")
		}
	})
})

// connectNode connects a node behind a forwarder, for which the peer speaks from then on. The
// node connects directly first, so that silence is about the encapsulation and not about its client id.
func (p *peer) connectNode(node string) (connack sn.Message) {
	s := p.s
	s.Uses(forwarders)
	direct := s.login(node)
	direct.disconnect()
	p.envelope, p.clientID = sn.Envelope{Forwarded: true, NodeID: node}, direct.clientID
	connect := p.connecting()
	connack, ok := p.requestWithin(s.patienceFor(forwarders), connect)
	served := ok && connack.Type == sn.CONNACK && connack.ReturnCode != sn.NotSupported
	if !served {
		p.log = nil // there is no session to remove
	}
	s.expectFeature(forwarders, served, "CONNACK for an encapsulated CONNECT")
	p.excuseRejection(connect, connack)
	return connack
}
