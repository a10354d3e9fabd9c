package mqtt5

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	simmqtt "github.com/mqdrill/mqdrill/sim/mqtt"
	"github.com/mqdrill/mqdrill/specs"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

type (
	session = shared.Session
	peer    = shared.Peer
)

// ids turns "3.1.2-24 3.1.2-25" into requirement ids.
func ids(numbers string) []string { return shared.Rules(numbers).In(mqtt.V5) }

func cites(numbers string) specs.Traits { return specs.Cites(ids(numbers)...) }

// refuses cites the duty to close over a malformed packet or a protocol error, and the sender's rules that the spec breaks.
func refuses(enforced string) specs.Traits { return cites("4.13.1-1").Enforces(ids(enforced)...) }

func slug(name string) string { return strings.ToLower(strings.ReplaceAll(name, " ", "-")) }

func seconds(n uint32) time.Duration { return time.Duration(n) * time.Second }

// tick is the error allowed to a broker that counts its intervals in whole seconds.
const tick = time.Second

// limits returns what the broker's CONNACK states.
func limits(c *peer) simmqtt.Limits { return simmqtt.LimitsOf(c.Connack.Props) }

// stating puts a numeric property into CONNECT.
func stating(id mqtt.PropertyID, value uint32) shared.Option {
	return shared.Props(mqtt.Num(id, value))
}

// numbered returns the payloads "1" to n.
func numbered(n int) []string {
	payloads := make([]string, n)
	for i := range payloads {
		payloads[i] = strconv.Itoa(i + 1)
	}
	return payloads
}

// subscriptionIDs returns the Subscription Identifiers of a message, sorted.
func subscriptionIDs(m *mqtt.Publish) (all []uint32) {
	for _, p := range m.Props.Only(mqtt.SubscriptionID) {
		all = append(all, p.Num)
	}
	slices.Sort(all)
	return all
}

// expectRefusal requires a close. The reason code before it is only recommended, so another one is noted and no more.
func expectRefusal(s *session, c *peer, what string, code mqtt.Code) {
	c.ExpectRefusal("a close after " + what)
	if p, ok := c.Take(shared.Is(mqtt.DISCONNECT)); !ok {
		s.Note("closed with no DISCONNECT")
	} else if got := p.(*mqtt.Disconnect).Code; got != code {
		s.Note("gave the reason %v, where the standard has %v", got, code)
	}
}

// expectDeclined sends a SUBSCRIBE that must not be granted. A SUBACK that says so serves as well as a close.
func expectDeclined(s *session, c *peer, request *mqtt.Subscribe, what string) {
	acceptable := "a close, or a failure in SUBACK, after " + what
	request.ID = c.NextID()
	c.Send(request)
	if ack, ok := c.Await(shared.Is(mqtt.SUBACK)); ok {
		s.Require(ack.(*mqtt.Suback).Codes[0].Failed(), acceptable, "%s", mqtt.V5.Summary(ack))
		return
	}
	s.Require(c.HungUp(), acceptable, "%s", c.Silence())
}

// expectRejected sends a client's CONNECT, which the broker must turn away.
func expectRejected(c *peer, what string) { c.ExpectRejected(what, c.Connect) }

// expectBeside waits for a message that has no deadline. Once a twin has had one that took the same
// path and was due no sooner, the broker is not merely slow, and a few quiet periods decide.
func expectBeside(s *session, c *peer, payload string, twin *peer, twinPayload string) {
	holds := func(p *peer, payload string) bool {
		return slices.ContainsFunc(p.Waiting, func(l specs.Letter[mqtt.Packet]) bool { return shared.Carries(payload)(l.Packet) })
	}
	acceptable := fmt.Sprintf("the message %q", payload)
	s.Require(s.Await(func() bool { return holds(c, payload) || holds(twin, twinPayload) || c.Ended() }), acceptable, "%s", c.Silence())
	wait := 4 * s.Quiet()
	_, came := c.Within(wait, shared.Carries(payload))
	s.Require(came, acceptable, "%s, %v after a message that was due no sooner", c.Silence(), wait.Round(time.Second/10))
}
