package secure

import (
	"bytes"
	"slices"
	"strings"

	"github.com/pion/dtls/v3/pkg/protocol"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/specs"
)

func describeCookies(dsl *specs.DSL[*session]) {
	spec, clientSpec, cites := dsl.Spec, dsl.ClientSpec, overDTLS(dsl.Suite())

	spec("dtls/cookie", "asks a new client for a cookie", cites("RFC6347-4.2.1-1"), func(s *session) {
		r := s.relay()
		r.handshakeFirst()
		s.Require(r.sent(codec.Server, cookieRequest) != nil, "a HelloVerifyRequest", "a ServerHello at once")
	})

	spec("dtls/wrong-cookie", "sends no ServerHello for a wrong cookie", cites("RFC6347-4.2.1-2"), func(s *session) {
		r := s.relay()
		r.intercept = func(d datagram) bool {
			if d.flight == secondHello {
				hello := d.records[0]
				r.send(hello.damaged(hello.cookieAt()))
			}
			return d.flight == secondHello
		}
		r.start("client")
		returned := func() bool { return r.sent(codec.Client, secondHello) != nil }
		wentOn := func() bool { return r.sent(codec.Server, serverHello) != nil }
		s.Assume(r.await(s.Patience(), func() bool { return returned() || wentOn() }), "an answer to ClientHello", "none")
		if !returned() {
			s.NA("it asks for no cookie")
		}
		s.Require(!s.Wait(2*s.Quiet(), wentOn), "another HelloVerifyRequest, an alert or silence", "a ServerHello")
	})

	clientSpec("client/dtls/cookie", "returns the cookie in a ClientHello that is otherwise the same", cites("RFC6347-4.2.1-3", "RFC6347-4.2.1-4"), func(s *session) {
		r, cookie := s.relay(), s.cookie(16)
		r.askFor(cookie)
		s.Judging("RFC6347-4.2.1-3")
		first, second := r.expectCookie(cookie)
		s.Judging("RFC6347-4.2.1-4")
		changed := first.changesIn(second)
		s.Require(changed == nil, "the parameters of the first ClientHello", "a change of its %s", strings.Join(changed, " and "))
	})

	clientSpec("client/dtls/long-cookie", "returns a cookie of 255 bytes", cites("RFC6347-4.2.1-3"), func(s *session) {
		r, cookie := s.relay(), s.cookie(255)
		r.askFor(cookie)
		r.expectCookie(cookie)
	})

	clientSpec("client/dtls/second-cookie", "returns a new cookie when the server has changed its secret", cites("RFC6347-4.2.1-6"), func(s *session) {
		r, stale, fresh := s.relay(), s.cookie(16), s.cookie(16)
		r.askFor(stale, fresh)
		returned := r.await(s.Patience(), func() bool { return r.withCookie(stale) != nil })
		s.Assume(returned, "a ClientHello with the first cookie", "%s", r.standing())
		r.expectCookie(fresh)
	})

	clientSpec("client/dtls/cookie-version", "completes a handshake whose HelloVerifyRequest says DTLS 1.0", cites("RFC6347-4.2.1-5"), func(s *session) {
		r := s.relay()
		r.intercept = func(d datagram) bool {
			if d.flight == cookieRequest {
				ours := d.records[0]
				r.send(helloVerifyRequest(ours, protocol.Version1_0, ours.body()[requestedCookieAt:]))
			}
			return d.flight == cookieRequest
		}
		r.expectHandshake(cookieRequest)
	})

	clientSpec("client/dtls/no-cookie", "completes a handshake without a cookie exchange", cites("RFC6347-4.2.1-7"), func(s *session) {
		r := s.relay()
		s.Target.Endpoint.NoCookie = true
		r.expectHandshake(serverHello)
	})
}

func (s *session) cookie(length int) []byte {
	cookie := make([]byte, length)
	for i := range cookie {
		cookie[i] = byte(s.Rand.Uint32())
	}
	return cookie
}

// askFor starts the device, and has the relay answer its hellos with these cookies in turn. Our listener hears nothing.
func (r *relay) askFor(cookies ...[]byte) {
	r.intercept = func(d datagram) bool {
		if d.flight == firstHello || d.flight == secondHello {
			hello := d.records[0]
			if turn := int(hello.message.MessageSequence); turn < len(cookies) && hello.message.FragmentOffset == 0 {
				r.send(helloVerifyRequest(hello, protocol.Version1_2, cookies[turn]))
			}
		}
		return true
	}
	r.start("device")
}

// withCookie returns the first ClientHello of a handshake, and a later one that has the cookie. It returns nil if there is none.
func (r *relay) withCookie(cookie []byte) []hello {
	hellos := r.handshake.hellos[codec.Client]
	at := slices.IndexFunc(hellos, func(h hello) bool { return bytes.Equal(h.cookie, cookie) })
	if at < 1 {
		return nil
	}
	return []hello{hellos[0], hellos[at]}
}

// expectCookie requires a ClientHello with the cookie, and returns the first one and that.
func (r *relay) expectCookie(cookie []byte) (first, later hello) {
	var hellos []hello
	r.await(r.s.Patience(), func() bool {
		hellos = r.withCookie(cookie)
		return hellos != nil
	})
	r.s.Require(hellos != nil, "a further ClientHello with our cookie", "none with it: the latest had a cookie of %d bytes, and %s",
		len(r.handshake.latestHello(codec.Client).cookie), r.lastWord())
	return hellos[0], hellos[1]
}
