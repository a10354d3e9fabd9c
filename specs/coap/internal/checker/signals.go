package checker

import (
	"bytes"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/reports"
)

const (
	pongsBack = "RFC8323-5.4-1"
	// practical is how soon a Pong can be expected, and how soon an Abort has to follow a message to be put down to it.
	practical = 5 * time.Second
)

// signals is the state of a client's stream (RFC 8323, 5).
type signals struct {
	greeted, idled, released bool
	latest                   *request
	pings                    []ping
	// limit is the server's Max-Message-Size, or 0, and largest the size of our largest message.
	limit, largest int
	// harmless is our latest message that must not end the connection, until the server has shown that it went on.
	harmless *harmless
}

type ping struct {
	token   []byte
	at      time.Duration
	custody bool
	before  *request
}

type harmless struct {
	requirement, what string
	frame             int
	at                time.Duration
}

// frame takes each message of a stream.
func (c *Checker) frame(cl *client, m coap.Message) {
	if c.event.From == codec.Client {
		c.frameOfOurs(cl, m)
		return
	}
	switch r := cl.byToken[string(m.Token)]; {
	case m.Code == coap.CSM:
		if size, stated := m.Options.Uint(coap.MaxMessageSize); stated {
			cl.limit = int(min(size, 1<<30))
		}
	case m.Code == coap.Pong && len(cl.pings) > 0:
		c.pong(cl, m)
	case m.Code == coap.Abort:
		if h := cl.harmless; h != nil && h.requirement != "" && c.event.At-h.at < practical && (cl.limit == 0 || cl.largest <= cl.limit) {
			c.fail(h.requirement, "", "the connection still served after "+h.what, "an Abort: %s", codec.Brief(m.Payload))
		}
	case !m.Code.IsResponse():
	case r == nil:
		c.unasked(cl, m)
	case cl.harmless != nil && r.sent > cl.harmless.frame:
		cl.harmless = nil
	}
}

func (c *Checker) frameOfOurs(cl *client, m coap.Message) {
	sent := func(requirement, what string) {
		if h := cl.harmless; h != nil && h.requirement != requirement && c.event.At-h.at < practical {
			requirement = "" // an Abort could be about either
		}
		cl.harmless = &harmless{requirement, what, c.event.Frame, c.event.At}
	}
	cl.largest = max(cl.largest, len(c.event.Data))
	switch m.Code {
	case coap.Empty:
		cl.idled = true
		sent("RFC8323-3.4-1", "an Empty message")
	case coap.CSM:
		if cl.greeted {
			sent("RFC8323-5.3-1", "a second CSM")
		}
		cl.greeted = true
	case coap.Ping:
		cl.pings = append(cl.pings, ping{m.Token, c.event.At, m.Options.Has(coap.Custody), cl.latest})
		if len(m.Options) > 0 {
			sent("RFC8323-5.4-3", "a Ping with an elective option")
		} else {
			sent(pongsBack, "a Ping")
		}
	case coap.Release:
		cl.released, cl.harmless = true, nil
	default:
	}
}

func (c *Checker) pong(cl *client, m coap.Message) {
	i := slices.IndexFunc(cl.pings, func(p ping) bool { return bytes.Equal(p.token, m.Token) })
	if i < 0 {
		c.remark(pongsBack, "a Pong with the token of a Ping", "%s", c.Format.Summary(m))
		i = 0
	}
	p := cl.pings[i]
	cl.pings = slices.Delete(cl.pings, i, i+1)
	c.progress++
	if cl.harmless != nil && cl.harmless.at <= p.at {
		cl.harmless = nil
	}
	waiting := p.before != nil && !p.before.answered
	c.host.Reached(3, history.Bit(p.custody), history.Bit(waiting), len(cl.observations))
	// A server may take the messages of a connection in turn, so a Pong is late only if no request was ahead of it.
	alone := p.before == nil || p.before.answered && p.before.answeredAt <= p.at
	switch took := c.event.At - p.at; {
	case p.custody && waiting && m.Options.Has(coap.Custody):
		c.remark("RFC8323-5.4.1-1", "a Pong with Custody only after the response to the request before it", "the Pong first")
	case !p.custody && alone && took > practical+c.host.Slack():
		c.remark("RFC8323-5.4-2", "a Pong within a few seconds", "one after %.1f s", took.Seconds())
	}
}

// unasked judges a response whose token no request on its connection has had.
func (c *Checker) unasked(cl *client, m coap.Message) {
	id, acceptable := "RFC7252-5.3.1-1", "only responses with the token of a request"
	switch elsewhere := slices.ContainsFunc(c.clients, func(other *client) bool { return other.byToken[string(m.Token)] != nil }); {
	case cl.idled && len(m.Token) == 0:
		id, acceptable = "RFC8323-3.4-1", "no answer to an Empty message"
	case elsewhere && m.Options.Has(coap.Observe):
		id, acceptable = "RFC8323-7.4-2", "notifications only on the connection of their registration"
	case elsewhere:
		id, acceptable = "RFC8323-3.3-4", "a response on the connection of its request"
	}
	c.fail(id, "", acceptable, "%s got %v with the token 0x%x", cl.flow.Label, m.Code, m.Token)
}

// closed takes the server's end of a connection.
func (c *Checker) closed(cl *client) {
	if cl.released && cl.latest != nil && !cl.latest.answered {
		c.remark("RFC8323-5.5-1", "a response to the request that came before the Release", "the connection closed")
	}
}

func (cl *client) pongDue() *reports.Failure {
	if len(cl.pings) == 0 {
		return nil
	}
	return &reports.Failure{Requirement: pongsBack, Acceptable: "a Pong for " + cl.flow.Label + "'s Ping", Seen: "none came"}
}
