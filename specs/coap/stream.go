package coap

import (
	"bytes"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// ungreeted returns a connection on which we have sent nothing yet.
func (s *Session) ungreeted() *Peer {
	p := s.newPeer()
	if !s.judgesClient() {
		s.setup().Prepare(get(s.anyPath()))
		p.Dial("client")
		return p
	}
	if !p.Accept("device", s.Initiative()) {
		s.Idle("connected")
	}
	return p
}

// greeted shows that the target speaks, so that what it does next means something.
func (p *Peer) greeted() {
	if !p.s.Await(func() bool { return len(p.log) > 0 || p.Ended() }) || len(p.log) == 0 {
		p.s.Inconclusive("the target sent no CSM: %s", p.Silence())
	}
}

// pongs sends a Ping, and fails the spec unless the Pong comes.
func (p *Peer) pongs(acceptable string, options ...coap.Option) coap.Message {
	ping := p.Emit(coap.Message{Code: coap.Ping, Options: options})
	got, ok := p.Await(hasCode(coap.Pong, coap.Abort))
	p.s.Require(ok && got.Code == coap.Pong, acceptable, "%s", p.outcome(got, ok))
	return ping
}

// aborts fails the spec unless the target ends the connection. A Pong to a later Ping shows at once that it will not.
func (p *Peer) aborts() {
	p.Emit(coap.Message{Code: coap.Ping})
	got, ok := p.Await(func(m coap.Message) bool { return m.Code == coap.Abort || m.Code == coap.Pong || m.Code.IsSuccess() })
	p.s.Require(got.Code == coap.Abort || !ok && p.HungUp(), "Abort, and the connection closed", "%s", p.outcome(got, ok))
	if !ok {
		p.s.Note("it closed the connection, and no Abort arrived")
	}
}

var _ = Describe("RFC 8323, 3 CoAP over TCP", func() {
	Spec("tcp/csm", "sends a CSM first", streams("RFC8323-3.3-1", "RFC8323-5.3-1"), func(s *Session) {
		p := s.Client()
		p.Prepare(get(s.anyPath()))
		s.Require(p.log[0].Packet.Code == coap.CSM, "a CSM as the first message", "%s", s.show(p.log[0].Packet))
	})

	ClientSpec("client/tcp/csm", "sends a CSM first, without waiting for ours", streams("RFC8323-3.3-1", "RFC8323-3.3-2"), func(s *Session) {
		p := s.ungreeted()
		if !second(p.Await(nil)) {
			if p.greet(); !second(p.Await(nil)) {
				s.Inconclusive("the client sent nothing")
			}
			s.Judging("RFC8323-3.3-2")
			s.Fail("a CSM before ours", "it spoke only after ours")
		}
	})

	BothSpecs("tcp/missing-csm", "aborts a connection that does not start with a CSM", streams("RFC8323-3.3-3"), func(s *Session) {
		p := s.ungreeted()
		if s.judgesClient() {
			p.greeted()
		}
		p.Emit(get(s.anyPath()))
		p.aborts()
	})

	BothSpecs("tcp/empty", "ignores Empty messages", streams("RFC8323-3.4-1"), func(s *Session) {
		t := s.subject()
		t.alive()
		t.Waiting = nil
		t.Write(coap.Message{})
		t.pongs("the connection still served")
		got, came := t.Take(func(m coap.Message) bool { return m.Code.IsResponse() })
		s.Require(!came, "no answer to an Empty message", "%s", s.show(got))
	})

	BothSpecs("tcp/framing", "reads frames of each length, however they are split and merged", streams("RFC8323-3.2-1"), func(s *Session) {
		t := s.subject()
		t.alive()
		ping := func(n int) []byte {
			return s.format.Encode(t.Stamp(coap.Message{Code: coap.Ping, Payload: bytes.Repeat([]byte("p"), n)}))
		}
		t.Waiting = nil
		t.Aim(netem.Split(netem.From(s.Target.Side.Other(), "Ping"), 0), netem.Split(netem.From(s.Target.Side.Other(), "Ping").Nth(2), 2))
		t.Send(ping(12))
		t.Send(ping(268))
		t.Send(bytes.Join([][]byte{ping(0), ping(11), ping(267)}, nil))
		for n := range 5 {
			got, ok := t.Await(hasCode(coap.Pong, coap.Abort))
			s.Require(ok && got.Code == coap.Pong, "a Pong for each of 5 Pings", "after %d: %s", n, t.outcome(got, ok))
		}
	})

	Spec("tcp/own-connection", "answers each request on its own connection", streams("RFC8323-3.3-4"), func(s *Session) {
		first, other := s.connect("first"), s.connect("second")
		first.Prepare(get(s.anyPath()))
		m := other.Emit(get(s.anyPath()))
		_, ok := other.Await(responseTo(m))
		if stray, came := first.Take(responseTo(m)); came {
			s.Fail("the response on the connection that asked", "%s on the other", s.show(stray))
		}
		if !ok {
			s.Busy("a second connection is not served: %s", other.Silence())
		}
	})

	ClientSpec("client/tcp/request", "answers a request, if only with an error", streams("RFC8323-3.3-5"), func(s *Session) {
		s.subject().Ask(get("/" + s.Name("absent")))
	})
})

var _ = Describe("RFC 8323, 5 Signaling", func() {
	BothSpecs("signal/ping", "answers a Ping at once with a Pong that has its token", streams("RFC8323-5.4-1", "RFC8323-5.4-2").CleanLink(), func(s *Session) {
		t, asked := s.subject(), s.Now()
		s.Judging("RFC8323-5.4-1")
		ping := t.pongs("a Pong")
		pong := t.logged(asked, hasCode(coap.Pong))[0]
		s.Require(bytes.Equal(pong.Packet.Token, ping.Token), "the Ping's token", "%s, for the token 0x%x", s.show(pong.Packet), ping.Token)
		const practical = 5 * time.Second
		s.Check("RFC8323-5.4-2", pong.At-asked < practical+s.Slack(), "a Pong within a few seconds", "one after %v", pong.At-asked)
	})

	BothSpecs("signal/unknown-elective", "ignores an unknown elective option in a signal", streams("RFC8323-5.4-3"), func(s *Session) {
		t := s.subject()
		t.alive()
		t.Waiting = nil
		t.pongs("a Pong, as without the option", unknownElective.Text("x"))
	})

	BothSpecs("signal/later-csm", "takes another CSM at any time", streams("RFC8323-5.3-1"), func(s *Session) {
		t := s.subject()
		t.alive()
		t.Waiting = nil
		t.Write(coap.Message{Code: coap.CSM})
		t.pongs("the connection still served")
	})

	BothSpecs("signal/unknown-critical", "aborts on an unknown critical option in a CSM",
		streams("RFC8323-5.2-1").Also("RFC8323-5.6-1", "RFC8323-5.6-2"), func(s *Session) {
			t := s.subject()
			t.Write(coap.Message{Code: coap.CSM}.With(unknownCritical.Text("x")))
			t.aborts()
		})

	BothSpecs("signal/malformed", "aborts on a malformed message", streams("RFC8323-5.6-3"), func(s *Session) {
		t := s.subject()
		t.Send([]byte{0x21, byte(t.carrier.Code), 't', 0xf1, 0})
		t.aborts()
	})

	Spec("signal/max-message-size", "keeps to the client's Max-Message-Size", streams("RFC8323-5.3.1-1"), func(s *Session) {
		path := s.large()
		size := len(s.setup().Read(path).Payload)
		const smallest = 256
		if size < 2*smallest {
			s.Skip("set fixtures.%s in a profile to a resource of %d bytes or more", largePath.Key, 2*smallest)
		}
		p := s.ungreeted()
		p.Write(coap.Message{Code: coap.CSM}.With(coap.MaxMessageSize.Uint(smallest), coap.BlockWiseTransfer.Bytes(nil)))
		p.Prepare(get(path))
	})

	// slowRequest is one that the server has yet to answer when the next message reaches it.
	slowRequest := func(s *Session) (*Peer, coap.Message) {
		path := s.Values.Text(separatePath)
		if path == "" {
			path = s.anyPath()
		}
		p := s.Client()
		p.Prepare(get(s.anyPath()))
		return p, p.Emit(get(path))
	}

	Spec("signal/custody", "answers earlier requests before a Ping with Custody", streams("RFC8323-5.4.1-1"), func(s *Session) {
		p, m := slowRequest(s)
		p.Emit(coap.Message{Code: coap.Ping}.With(coap.Custody.Bytes(nil)))
		got, ok := p.Await(either(responseTo(m), hasCode(coap.Pong)))
		if ok && got.Code == coap.Pong && !got.Options.Has(coap.Custody) {
			s.NA("it ignores the Custody option, which is elective")
		}
		s.Require(ok && got.Code != coap.Pong, "the response before the Pong", "%s", p.outcome(got, ok))
	})

	Spec("signal/release", "answers earlier requests before it closes on a Release", streams("RFC8323-5.5-1"), func(s *Session) {
		p, m := slowRequest(s)
		p.Write(coap.Message{Code: coap.Release})
		s.Require(second(p.Await(responseTo(m))), "the response", "%s", p.Silence())
	})
})

var _ = Describe("RFC 8323, 7 Observing over Reliable Transports", func() {
	Spec("tcp/observation-ends", "ends an observation with its connection", streams("RFC8323-7.4-2").Takes(10*time.Second), func(s *Session) {
		o := s.changing(observablePath)
		o.Close()
		again := &watch{Peer: s.connect("new connection"), registration: o.registration, period: o.period}
		m, ceased := again.ceases()
		s.Require(ceased, "no notification on a new connection", "%s", s.show(m))
		again.Prepare(get(s.anyPath()))
	})
})
