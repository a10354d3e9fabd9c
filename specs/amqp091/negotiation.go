package amqp091

import (
	"strings"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
)

// A broker should pause before it drops a failed handshake (4.10.2).
const pause = 3 * time.Second

var _ = Describe("2.2.4 The connection class", func() {
	Spec("connection/handshake", "sends start, tune and open-ok in turn",
		cites("AMQP091-2.2.4-2", "AMQP091-2.3.3-2"), func(s *Session) {
			p, start := s.Greeted()
			p.client.Call(0, s.Login.StartOk(start))
			a := p.Hangs()
			s.Require(a.ok() && is[*wire.ConnectionTune](a.command), "connection.tune", "%s", a)
			s.Judging("AMQP091-2.2.4-2")
			a = p.Settle(s.Login.TuneOk(&p.tune))
			s.Require(a.ok(), "connection.open-ok", "%s", a)
		})

	for _, c := range []struct{ slug, title, id string }{
		{"locale", "offers the locale en_US", "connection.start.locales.required-support"},
		{"server-properties", "names its product, version and platform", "connection.start.server-properties.required-fields"},
	} {
		Spec("connection/"+c.slug, c.title, cites(c.id), func(s *Session) {
			s.Connect()
			s.Witness(c.id)
		})
	}
	Spec("connection/field-names", "keeps to the rule for field names in its own properties",
		cites("AMQP091-4.2.5.5-1").When(dialect, letter), func(s *Session) {
			s.Connect()
			s.Witness("AMQP091-4.2.5.5-1")
		})

	for _, c := range []struct{ slug, header string }{{"name", "AMQX\x00\x00\x09\x01"}, {"id", "AMQP\x63\x00\x09\x01"}} {
		Spec("connection/unknown-protocol-"+c.slug, "answers with its own protocol header and closes",
			cites("connection.start.protocol-name", "AMQP091-4.2.2-2").Takes(pause), func(s *Session) {
				s.Connect()
				p := s.unknownHeader(c.header)
				a := p.Hangs()
				s.Require(is[*wire.ProtocolHeader](a.command), "a protocol header", "%s", a)
				s.Refuses(p.Hangs(), withoutAWord)
			})
	}
	Spec("connection/higher-version", "offers no version above the one asked for",
		cites("connection.start.server-support").Takes(pause), func(s *Session) {
			s.Connect()
			switch a := s.unknownHeader("AMQP\x00\x02\x00\x00").Hangs(); m := a.Method.(type) {
			case *wire.ProtocolHeader:
				s.Require(m.Major < 2, "a version below 2-0", "%s", a)
			case *wire.ConnectionStart:
				s.Require(m.VersionMajor < 2, "a version below 2-0", "%s", a)
			default:
				s.Fail("a protocol header or connection.start, with a lower version", "%s", a)
			}
		})

	Spec("connection/unknown-mechanism", "closes without a word when the mechanism was not offered",
		cites("connection.start-ok.mechanism.validity").Takes(pause), func(s *Session) {
			s.Connect()
			p, start := s.Greeted()
			ok := s.Login.StartOk(start)
			ok.Mechanism, ok.Response = "X-MQDRILL", wire.Plain(s.Name("user"), "dummy")
			p.client.Call(0, ok)
			s.Refuses(p.Hangs(), withoutAWord)
		})
	Spec("connection/wrong-password", "does not let in a client with wrong credentials",
		cites("AMQP091-2.2.4-3").Also("AMQP091-2.2.4-1").Takes(pause), func(s *Session) {
			s.Uses(authentication)
			s.Connect()
			// A user who does not exist, so that no real account is locked out.
			s.Login.Username, s.Login.Password = s.Name("user"), "dummy"
			p, start := s.Greeted()
			p.client.Call(0, s.Login.StartOk(start))
			a := p.Hangs()
			if is[*wire.ConnectionTune](a.command) {
				a = p.Settle(s.Login.TuneOk(&p.tune))
			} else if !a.ok() {
				s.Check("AMQP091-2.2.4-1", a.among(withoutAWord), withoutAWord.String(), "%s", a)
			}
			if is[*wire.ConnectionSecure](a.command) {
				s.NA("the broker challenges again, and we have no second response")
			}
			s.Offers(authentication, !a.ok(), "the login to be refused")
			s.Refuses(a, withoutAWord, anyConnectionException)
		})
	Spec("connection/out-of-sequence", "closes without a word when a step of the handshake is left out",
		cites("AMQP091-2.2.4-1").Enforces("AMQP091-2.2.4-2").Takes(pause), func(s *Session) {
			s.Connect()
			p, _ := s.Greeted()
			p.client.Call(0, &wire.ConnectionTuneOk{ChannelMax: 1, FrameMax: 8192})
			s.Refuses(p.Hangs(), withoutAWord)
		})

	Spec("connection/large-start-ok", "accepts a frame of 4096 octets before tuning",
		cites("connection.tune.frame-max.minimum"), func(s *Session) {
			s.Connect()
			p, start := s.Greeted()
			ok := s.Login.StartOk(start)
			padded(s.format, ok, &ok.ClientProperties)
			p.client.Call(0, ok)
			a := p.Hangs()
			s.Require(a.ok(), "connection.tune", "%s", a)
		})
	Spec("connection/least-frame-max", "lets frame-max be tuned down to 4096",
		cites("connection.tune-ok.frame-max.minimum").Takes(pause), func(s *Session) {
			p := s.Tuning()
			s.Login.Tune.FrameMax = wire.FrameMinSize
			a := p.Settle(s.Login.TuneOk(&p.tune))
			s.Require(a.ok(), "connection.open-ok", "%s", a)
		})
	Spec("connection/frame-max-too-low", "does not agree to a frame-max under 4096",
		cites("connection.tune-ok.frame-max.minimum").Takes(pause), func(s *Session) {
			p := s.Tuning()
			s.Login.Tune.FrameMax = wire.FrameMinSize - 1
			s.Refuses(p.Settle(s.Login.TuneOk(&p.tune)), withoutAWord, anyConnectionException)
		})
	Spec("connection/frame-max-too-high", "closes without a handshake when frame-max is raised",
		cites("connection.tune-ok.frame-max.upper-limit").Takes(pause), func(s *Session) {
			p := s.Tuning()
			tune := s.Login.TuneOk(&p.tune)
			if tune.FrameMax++; tune.FrameMax <= 1 {
				s.NA("the broker sets no frame-max")
			}
			s.Refuses(p.Settle(tune), withoutAWord)
		})
	Spec("connection/channel-max-too-high", "closes without a handshake when channel-max is raised",
		cites("connection.tune-ok.channel-max.upper-limit").Takes(pause), func(s *Session) {
			p := s.Tuning()
			tune := s.Login.TuneOk(&p.tune)
			if tune.ChannelMax++; tune.ChannelMax == 0 {
				s.NA("the broker sets no channel-max")
			}
			s.Refuses(p.Settle(tune), withoutAWord)
		})

	Spec("connection/second-open", "does not let a connection pick a virtual host again",
		cites("AMQP091-3.1.2-1"), func(s *Session) {
			s.Refuses(s.Connect().On(0).Try(&wire.ConnectionOpen{VirtualHost: s.Login.VirtualHost}), anyConnectionException)
		})
	Spec("connection/denied-vhost", "keeps a client out of a virtual host that it may not use",
		cites("connection.open.virtual-host.security"), func(s *Session) {
			s.Login.VirtualHost = s.Need(deniedHost)
			p := s.Tuning()
			s.Refuses(p.Settle(s.Login.TuneOk(&p.tune)), anyConnectionException, withoutAWord)
		})
	Spec("connection/vhost-separation", "shares no queue or exchange between virtual hosts",
		cites("connection.open.virtual-host.separation"), func(s *Session) {
			other := s.Need(secondHost)
			ch := s.Channel()
			queue, exchange := ch.SharedQueue(), ch.Exchange("direct")
			s.Login.VirtualHost = other
			p := s.Connect()
			s.Refuses(p.Channel().Try(&wire.QueueDeclare{Queue: queue, Passive: true}), anyChannelException)
			s.Refuses(p.Channel().Try(&wire.ExchangeDeclare{Exchange: exchange, Type: "direct", Passive: true}), anyChannelException)
		})
})

func (s *Session) unknownHeader(header string) *Peer {
	p := s.Dial("stranger")
	p.client.Manual = true
	p.Send([]byte(header))
	return p
}

// padded fills a method's table until its frame has the least frame-max exactly.
func padded(format wire.Format, method wire.Payload, table *wire.Table) {
	*table = table.With("padding", wire.LongString(""))
	room := wire.FrameMinSize - len(format.Encode(0, method))
	*table = table.With("padding", wire.LongString(strings.Repeat("p", max(room, 0))))
}
