package amqp091

import (
	"slices"
	"strings"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	peers "github.com/mqdrill/mqdrill/internal/sim/amqp091"
	golden "github.com/mqdrill/mqdrill/internal/vectors/amqp091"
	"github.com/mqdrill/mqdrill/netem"
)

// A broker should pause before it drops a failed handshake (4.10.2).
const pause = 3 * time.Second

// offerProtocol sends eight octets for a protocol header, and holds that what comes back can be read.
func (s *session) offerProtocol(header string) *peer {
	p := s.dial("stranger")
	p.client.Manual = true
	p.Send([]byte(header))
	p.awaitFirst()
	s.Require(!p.broken, "a protocol header", "something that is neither a header nor a frame")
	return p
}

// padded fills a method's table until its frame has the least frame-max exactly.
func padded(format wire.Format, method wire.Payload, table *wire.Table) {
	*table = table.With("padding", wire.LongString(""))
	room := wire.FrameMinSize - len(format.Encode(0, method))
	*table = table.With("padding", wire.LongString(strings.Repeat("p", max(room, 0))))
}

// greeting changes the broker's connection.start.
func (d *devicePeer) greeting(change func(*wire.ConnectionStart)) *devicePeer {
	d.drops = func(c command) bool {
		if start, ok := c.Method.(*wire.ConnectionStart); ok {
			change(start)
		}
		return false
	}
	return d
}

func (d *devicePeer) expectLogin() {
	d.GetOrSkip("sent the protocol header", is[*wire.ProtocolHeader])
	d.Expect("connection.start-ok", is[*wire.ConnectionStartOk])
}

var _ = describe("2.2.4 The connection class", func() {
	spec("connection/handshake", "sends start, tune and open-ok in turn",
		cites("AMQP091-2.2.4-2 AMQP091-2.3.3-2"), func(s *session) {
			p, start := s.untilStart()
			p.client.Call(0, s.nextLogin.StartOk(start))
			a := p.nextAnswer()
			s.Expect(a).To(beMethod[*wire.ConnectionTune]())
			s.Judging("AMQP091-2.2.4-2")
			a = p.tuneAndOpen(s.nextLogin.TuneOk(&p.tune))
			s.Expect(a).To(beMethod[*wire.ConnectionOpenOk]())
		})

	for _, c := range []struct{ slug, title, id string }{
		{"locale", "offers the locale en_US", "connection.start.locales.required-support"},
		{"server-properties", "names its product, version and platform", "connection.start.server-properties.required-fields"},
	} {
		spec("connection/"+c.slug, c.title, cites(c.id), func(s *session) {
			s.login()
			s.witness(c.id)
		})
	}

	spec("connection/field-names", "keeps to the rule for field names in its own properties",
		cites("AMQP091-4.2.5.5-1").When(dialect, letter), func(s *session) {
			s.login()
			s.witness("AMQP091-4.2.5.5-1")
		})

	for _, c := range []struct{ slug, header string }{{"name", "AMQX\x00\x00\x09\x01"}, {"id", "AMQP\x63\x00\x09\x01"}} {
		spec("connection/unknown-protocol-"+c.slug, "answers with its own protocol header and closes",
			cites("connection.start.protocol-name AMQP091-4.2.2-2").Takes(pause), func(s *session) {
				s.login()
				p := s.offerProtocol(c.header)
				s.Expect(p.nextAnswer()).To(beMethod[*wire.ProtocolHeader]())
				s.Expect(p.nextAnswer()).To(beRefusal(withoutAWord))
			})
	}

	spec("connection/higher-version", "offers no version above the one asked for",
		cites("connection.start.server-support").Takes(pause), func(s *session) {
			s.login()
			a := s.offerProtocol("AMQP\x00\x02\x00\x00").nextAnswer()
			header, _ := a.Method.(*wire.ProtocolHeader)
			start, _ := a.Method.(*wire.ConnectionStart)
			lower := header != nil && header.Major < 2 || start != nil && start.VersionMajor < 2
			s.Require(lower, "a protocol header or connection.start, with a version below 2-0", "%s", a)
		})

	spec("connection/unknown-mechanism", "closes without a word when the mechanism was not offered",
		cites("connection.start-ok.mechanism.validity").Takes(pause), func(s *session) {
			s.login()
			p, start := s.untilStart()
			ok := s.nextLogin.StartOk(start)
			ok.Mechanism, ok.Response = "X-MQDRILL", wire.Plain(s.Name("user"), "dummy")
			p.client.Call(0, ok)
			s.Expect(p.nextAnswer()).To(beRefusal(withoutAWord))
		})

	spec("connection/wrong-password", "does not let in a client with wrong credentials",
		cites("AMQP091-2.2.4-3").Also("AMQP091-2.2.4-1").Takes(pause), func(s *session) {
			s.Uses(authentication)
			s.login()
			// A user who does not exist, so that no real account is locked out.
			s.nextLogin.Username, s.nextLogin.Password = s.Name("user"), "dummy"
			p, start := s.untilStart()
			p.client.Call(0, s.nextLogin.StartOk(start))
			a := p.nextAnswer()
			if is[*wire.ConnectionTune](a.command) {
				a = p.tuneAndOpen(s.nextLogin.TuneOk(&p.tune))
			} else if !a.ok() {
				s.CheckThat("AMQP091-2.2.4-1", a).To(beRefusal(withoutAWord))
			}
			if is[*wire.ConnectionSecure](a.command) {
				s.NA("the broker challenges again, and we have no second response")
			}
			s.expectFeature(authentication, !a.ok(), "the login to be refused")
			s.Expect(a).To(beRefusal(withoutAWord, anyConnectionException))
		})

	spec("connection/out-of-sequence", "closes without a word when a step of the handshake is left out",
		cites("AMQP091-2.2.4-1").Enforces("AMQP091-2.2.4-2").Takes(pause), func(s *session) {
			s.login()
			p, _ := s.untilStart()
			p.client.Call(0, &wire.ConnectionTuneOk{ChannelMax: 1, FrameMax: 8192})
			s.Expect(p.nextAnswer()).To(beRefusal(withoutAWord))
		})

	spec("connection/large-start-ok", "accepts a frame of 4096 octets before tuning",
		cites("connection.tune.frame-max.minimum"), func(s *session) {
			s.login()
			p, start := s.untilStart()
			ok := s.nextLogin.StartOk(start)
			padded(s.format, ok, &ok.ClientProperties)
			p.client.Call(0, ok)
			a := p.nextAnswer()
			s.Expect(a).To(beMethod[*wire.ConnectionTune]())
		})

	spec("connection/least-frame-max", "lets frame-max be tuned down to 4096",
		cites("connection.tune-ok.frame-max.minimum").Takes(pause), func(s *session) {
			p := s.untilTune()
			s.nextLogin.Tune.FrameMax = wire.FrameMinSize
			a := p.tuneAndOpen(s.nextLogin.TuneOk(&p.tune))
			s.Expect(a).To(beMethod[*wire.ConnectionOpenOk]())
		})

	spec("connection/frame-max-too-low", "does not agree to a frame-max under 4096",
		cites("connection.tune-ok.frame-max.minimum").Takes(pause), func(s *session) {
			p := s.untilTune()
			s.nextLogin.Tune.FrameMax = wire.FrameMinSize - 1
			s.Expect(p.tuneAndOpen(s.nextLogin.TuneOk(&p.tune))).To(beRefusal(withoutAWord, anyConnectionException))
		})

	spec("connection/frame-max-too-high", "closes without a handshake when frame-max is raised",
		cites("connection.tune-ok.frame-max.upper-limit").Takes(pause), func(s *session) {
			p := s.untilTune()
			tune := s.nextLogin.TuneOk(&p.tune)
			tune.FrameMax++
			if tune.FrameMax <= 1 {
				s.NA("the broker sets no frame-max")
			}
			s.Expect(p.tuneAndOpen(tune)).To(beRefusal(withoutAWord))
		})

	spec("connection/channel-max-too-high", "closes without a handshake when channel-max is raised",
		cites("connection.tune-ok.channel-max.upper-limit").Takes(pause), func(s *session) {
			p := s.untilTune()
			tune := s.nextLogin.TuneOk(&p.tune)
			tune.ChannelMax++
			if tune.ChannelMax == 0 {
				s.NA("the broker sets no channel-max")
			}
			s.Expect(p.tuneAndOpen(tune)).To(beRefusal(withoutAWord))
		})

	spec("connection/second-open", "does not let a connection pick a virtual host again",
		cites("AMQP091-3.1.2-1"), func(s *session) {
			s.Expect(s.login().on(0).request(&wire.ConnectionOpen{VirtualHost: s.nextLogin.VirtualHost})).To(beRefusal(anyConnectionException))
		})

	spec("connection/denied-vhost", "keeps a client out of a virtual host that it may not use",
		cites("connection.open.virtual-host.security"), func(s *session) {
			s.nextLogin.VirtualHost = s.Need(deniedHost)
			p := s.untilTune()
			s.Expect(p.tuneAndOpen(s.nextLogin.TuneOk(&p.tune))).To(beRefusal(anyConnectionException, withoutAWord))
		})

	spec("connection/vhost-separation", "shares no queue or exchange between virtual hosts",
		cites("connection.open.virtual-host.separation"), func(s *session) {
			other := s.Need(secondHost)
			ch := s.channel()
			queue, exchange := ch.sharedQueue(), ch.exchange("direct")
			s.nextLogin.VirtualHost = other
			p := s.login()
			s.Expect(p.openChannel().request(&wire.QueueDeclare{Queue: queue, Passive: true})).To(beRefusal(anyChannelException))
			s.Expect(p.openChannel().request(&wire.ExchangeDeclare{Exchange: exchange, Type: "direct", Passive: true})).To(beRefusal(anyChannelException))
		})

	for _, c := range []struct {
		slug, title string
		ids         []string
	}{
		{"handshake", "sends the header, start-ok, tune-ok and open in turn", []string{wire.RuleProtocolHeader, ruleHandshake}},
		{"choices", "picks a mechanism and a locale that were offered", []string{ruleMechanism, ruleClientLocale}},
		{"properties", "names its product, version and platform", []string{ruleClientProperties}},
	} {
		clientSpec("client/"+c.slug, c.title, cites(c.ids...), func(s *session) {
			s.device().GetOrSkip("logged in", is[*wire.ConnectionOpen])
			s.witness(c.ids...)
		})
	}

	clientSpec("client/limits", "keeps within the lowest limits that a broker may propose",
		cites(ruleLowersLimits).Also(ruleChannelMax, ruleFrameMax), func(s *session) {
			d := s.newBroker()
			d.broker.Tune.ChannelMax, d.broker.Tune.FrameMax = 4, wire.FrameMinSize
			d.accept().GetOrSkip("logged in", is[*wire.ConnectionStartOk])
			// A client that cannot work within the limits may leave.
			d.GetOrSkip("accepted a frame-max of 4096", is[*wire.ConnectionTuneOk])
			d.finishAll()
			s.witness(ruleLowersLimits)
		})

	clientSpec("client/large-start", "accepts a frame of 4096 octets before tuning", cites(ruleAgreedMinimum), func(s *session) {
		d := s.newBroker().greeting(func(m *wire.ConnectionStart) { padded(s.format, m, &m.ServerProperties) })
		d.accept().expectLogin()
	})

	clientSpec("client/field-types", "reads every type of field", cites(wire.RuleTable), func(s *session) {
		s.newBroker().greeting(func(m *wire.ConnectionStart) {
			m.ServerProperties = slices.Concat(golden.Values(s.format), m.ServerProperties)
		}).accept().expectLogin()
	})

	clientSpec("client/split-frames", "reads a frame that comes in pieces", cites("AMQP091-2.3.4-1"), func(s *session) {
		d := s.device(netem.Split(fromServer("connection.start"), 5), netem.Split(fromServer("connection.tune"), 0))
		d.expectLogin()
		d.Expect("connection.tune-ok", is[*wire.ConnectionTuneOk])
	})

	clientSpec("client/frame-pairs", "reads each pair of frames that comes in one segment",
		cites("AMQP091-2.3.4-1").Does(peers.Consume).CleanLink(), func(s *session) { s.ExpectPairsRead(s.stream()) })

	clientSpec("client/frame-cuts", "goes on from the first byte of a new connection, after a cut inside any frame",
		cites("AMQP091-2.3.4-1").Does(peers.Consume).CleanLink().Takes(15*time.Second), func(s *session) { s.ExpectRecovery(s.stream()) })

	clientSpec("client/lower-version", "closes without a word when offered version 0-1", cites("connection.start.client-support"), func(s *session) {
		d := s.newBroker().greeting(func(m *wire.ConnectionStart) { m.VersionMinor = 1 }).accept()
		d.GetOrSkip("sent the protocol header", is[*wire.ProtocolHeader])
		s.Expect(d.reaction()).To(beRefusal(withoutAWord))
	})
})
