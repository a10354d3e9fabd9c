package amqp091

import (
	"fmt"
	"slices"
	"strings"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	peers "github.com/mqdrill/mqdrill/internal/sim/amqp091"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// session is one run of an AMQP 0-9-1 spec.
type session struct {
	*specs.Session
	format wire.Format
	// nextLogin is how the next connection logs in.
	nextLogin peers.Login

	peers []*peer
	made  []creation
	names int
}

// creation is a queue or an exchange that the clean-up deletes.
type creation struct {
	host   string
	remove wire.Payload
}

func newSession(s *specs.Session) *session {
	format := wire.Format{Strict: s.Target.Params[dialect] == letter}
	return &session{Session: s, format: format, nextLogin: peers.Login{
		Format: format, Username: s.Target.Username, Password: s.Target.Password, VirtualHost: wire.VirtualHost(s.Target.Path),
	}}
}

// newName returns a name that nothing on the target has.
func (s *session) newName() string {
	s.names++
	return s.Name(fmt.Sprint("n", s.names))
}

// login logs in on a new connection.
func (s *session) login(faults ...*netem.Fault) *peer {
	p := s.dial(fmt.Sprint("client ", len(s.peers)+1), faults...)
	p.client.Start()
	p.getOpen()
	return p
}

// channel opens a channel on a new connection.
func (s *session) channel(faults ...*netem.Fault) *channel { return s.login(faults...).openChannel() }

// poll asks, for as long as a duty with no deadline may take, until done reports true.
func (s *session) poll(done func() bool) bool {
	deadline := s.Now() + s.Patience()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		last := s.Now() >= deadline
		if done() {
			return true
		}
		if last {
			return false
		}
		s.Sleep(pause)
	}
}

// expectFeature judges a feature that no broker announces. If it does not work the
// target lacks it, unless the profile claims it.
func (s *session) expectFeature(feature *specs.Setting, works bool, acceptable string) {
	if !works && !s.Values.On(feature) {
		s.Lacks(feature, "expected %s", acceptable)
	}
	s.Require(works, acceptable, "it did not happen")
}

// witness ends the spec without a verdict unless the monitor has judged these requirements.
func (s *session) witness(ids ...string) {
	for _, id := range ids {
		if !s.Witnessed(id) {
			s.Inconclusive("the traffic gave no occasion to judge %s", id)
		}
	}
}

// remember notes what a request may create under one of our names. An exclusive queue goes with its connection.
func (s *session) remember(host string, request wire.Payload) {
	var name string
	c := creation{host: host}
	switch m := request.(type) {
	case *wire.QueueDeclare:
		if !m.Exclusive {
			name, c.remove = m.Queue, &wire.QueueDelete{Queue: m.Queue}
		}
	case *wire.ExchangeDeclare:
		name, c.remove = m.Exchange, &wire.ExchangeDelete{Exchange: m.Exchange}
	}
	same := func(d creation) bool { return d.host == host && show(d.remove) == show(c.remove) }
	if strings.Contains(name, s.Name("")) && !slices.ContainsFunc(s.made, same) {
		s.made = append(s.made, c)
	}
}

// cleanUp closes the spec's connections, and deletes what it made.
func (s *session) cleanUp() {
	s.sayGoodbye()
	if len(s.made) > 0 {
		s.DeferRemoval(s.deleteMade)
	}
}

func (s *session) deleteMade() {
	made := s.made
	slices.SortStableFunc(made, func(a, b creation) int { return strings.Compare(a.host, b.host) })
	s.nextLogin = newSession(s.Session).nextLogin
	var ch *channel
	for _, c := range made {
		if ch == nil || !ch.client.Running() || s.nextLogin.VirtualHost != c.host {
			s.nextLogin.VirtualHost = c.host
			ch = s.channel()
		}
		a := ch.request(c.remove)
		if a.scope == closedChannel {
			ch.prepare(&wire.ChannelOpen{})
		}
		// A name that the broker refused to declare, or that was only ever exclusive, is refused here too.
		if !a.ok() && a.scope != closedChannel {
			s.Inconclusive("%s: %s", show(c.remove), a)
		}
	}
	s.sayGoodbye()
}

func (s *session) sayGoodbye() {
	for _, p := range s.peers {
		p.Heal()
		if p.client.Running() && !p.broken {
			p.client.Manual = false
			p.client.Call(0, goodbye())
		} else {
			p.client.Drop()
		}
	}
	// The Close-Ok shows that a busy broker has acted on our declarations, which it might otherwise do after their removal.
	limit := s.Quiet()
	if len(s.made) > 0 {
		limit = 3 * time.Second
	}
	s.Wait(limit, func() bool { return !slices.ContainsFunc(s.peers, func(p *peer) bool { return !p.Ended() }) })
}

func goodbye() *wire.ConnectionClose {
	return &wire.ConnectionClose{ReplyCode: wire.ReplySuccess, ReplyText: "done"}
}

func text(name, value string) wire.Field {
	return wire.Field{Name: name, Value: wire.LongString(value)}
}
func number(name string, value int32) wire.Field {
	return wire.Field{Name: name, Value: wire.Int32(value)}
}
