package mqtt

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	reference "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
)

// What the hello learns of a broker's limits.
const (
	factKeepAlive  = "longest_keep_alive"
	factPacketSize = "maximum_packet_size"
)

// keepAlives are those that the hello tries in turn. Neither version has a code for one that is too long.
var keepAlives = []uint16{60, 30, 10}

// usualKeepAlive is the Keep Alive of a client that has no need of another.
func (s *Session) usualKeepAlive() uint16 {
	if n, err := strconv.ParseUint(s.Fact(factKeepAlive), 10, 16); err == nil {
		return uint16(n)
	}
	return keepAlives[0]
}

// hello logs in, learns what the CONNACK shows, and leaves.
func (s *Session) hello() {
	p := s.FirstClient("")
	s.learnFeatures(p.connack)
	s.Hold(nil)
	p.Disconnect()
}

// FirstClient is the login of a hello. It learns the broker's limits, and ends the session as unspoken only if
// the broker refuses the version itself. advice, if any, then tells the user how to choose another.
func (s *Session) FirstClient(advice string) *Peer {
	var p *Peer
	usual := s.usualKeepAlive()
	for _, keepAlive := range keepAlives[slices.Index(keepAlives, usual):] {
		p = s.dial("hello", withKeepAlive(keepAlive))
		if !p.tryHello(advice) {
			break
		}
	}
	if p.connack == nil && p.Ended() {
		s.Busy("the target closed the connection in answer to an MQTT %v CONNECT: it may speak another version or protocol, or be at a limit", s.V)
	}
	p.assumeAccepted(p.connack)
	if p.connect.KeepAlive != keepAlives[0] {
		s.Learn(factKeepAlive, itoa(p.connect.KeepAlive))
	}
	if size, stated := p.connack.Props.Get(mqtt.MaximumPacketSize); stated {
		s.Learn(factPacketSize, itoa(size.Num))
	}
	return p
}

// tryHello sends the CONNECT, and reports whether the broker turned it away for what may be its Keep Alive.
func (p *Peer) tryHello(advice string) (refused bool) {
	s := p.s
	code, answered := p.tryAnyVersion(p.connect)
	switch {
	case !answered && p.unreadable != nil && p.unreadable[0] != mqtt.DISCONNECT.Header():
		s.Inconclusive("the target answered an MQTT CONNECT with %s", codec.Brief(p.unreadable))
	case !answered && !p.Ended():
		s.Inconclusive("the target did not answer an MQTT CONNECT in %v", s.Patience())
	case !answered:
		return true
	case code == mqtt.RefusedProtocolVersion, code == mqtt.UnsupportedProtocolVersion:
		s.Unspoken("it answered a %v CONNECT with %s%s", s.V, mqtt.V311.Summary(&mqtt.Connack{Code: code}), advice)
	case code == mqtt.Success && s.V == mqtt.V5 && len(mqtt.Body(p.rawConnack)) == 2:
		s.Inconclusive("the target accepted a 5.0 CONNECT with a CONNACK in the layout of 3.1.1")
	}
	p.connack = cmp.Or(p.connack, &mqtt.Connack{Code: code}) // a malformed one is for the specs to report
	return code != mqtt.Success && !unauthorised(code)
}

func (s *Session) learnFeatures(ack *mqtt.Connack) {
	if s.V != mqtt.V5 {
		return
	}
	stated := reference.LimitsOf(ack.Props)
	s.Has(profiles.FeatureQoS1, stated.MaximumQoS >= mqtt.QoS1)
	s.Has(profiles.FeatureQoS2, stated.MaximumQoS == mqtt.QoS2)
	s.Has(profiles.FeatureRetain, !stated.NoRetain)
	s.Has(profiles.FeatureWildcards, !stated.NoWildcards)
	s.Has(featureShared, !stated.NoShared)
	s.Has(featureSubscriptionIDs, !stated.NoSubscriptionIDs)
	s.Has(featureAliases, stated.TopicAliasMaximum > 0)
}

// probe learns what only a SUBACK shows.
func (s *Session) probe() {
	p := s.FirstClient("")
	s.learnFeatures(p.connack)
	s.Assume(p.attached(), "a well-formed CONNACK", "%s", codec.Brief(p.rawConnack))
	granted := p.requestSubscriptions(mqtt.Subscription{Filter: s.Topic(), QoS: mqtt.QoS2})[0]
	if granted.Failed() {
		return
	}
	s.Has(profiles.FeatureQoS1, granted >= mqtt.GrantedQoS1)
	s.Has(profiles.FeatureQoS2, granted == mqtt.GrantedQoS2)
	if s.Fact(profiles.FeatureWildcards.Key) != "false" {
		s.Has(profiles.FeatureWildcards, !p.requestSubscriptions(mqtt.Subscription{Filter: s.Topic("#")})[0].Failed())
	}
}
