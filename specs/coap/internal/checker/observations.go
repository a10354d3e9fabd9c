package checker

import (
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/reports"
)

// observation is the use of one token to observe one resource.
type observation struct {
	token    string
	resource *resource
	began    int
	renewed  bool
	// accepted is set once the server has put it on its list. Nothing is owed to it once it is leaving, or while it may have lapsed.
	accepted, leaving, lapsed bool
	// From the frame ended on, the server has surely removed it, under the requirement endedBy.
	ended   int
	endedBy string
	// revivable is set once a late copy of its registration may have put it on the list again.
	revivable bool
	// atLastTry is set if its latest notification was acknowledged only when it had been resent for the last time.
	atLastTry bool

	told     *state
	toldAt   int
	sequence uint32
	messages []uint16
	resets   int
}

func (cl *client) observation(token []byte) *observation {
	return cl.observations[slices.IndexFunc(cl.observations, func(o *observation) bool { return o.token == string(token) })]
}

// observe takes a registration or a deregistration.
func (cl *client) observe(r *request) {
	var known bool
	for _, o := range cl.observations {
		switch {
		case o.token == string(r.Token):
			known = true
			o.renewed = o.renewed || r.Options.Is(coap.Observe, coap.Register)
			o.leaving = o.leaving || r.Options.Is(coap.Observe, coap.Deregister)
			o.revivable = o.revivable || o.leaving && r.Options.Is(coap.Observe, coap.Register)
		case o.resource == r.resource: // a client observes a resource once, so a server may drop the older entry
			o.leaving = true
		}
	}
	if !known {
		cl.observations = append(cl.observations, &observation{token: string(r.Token), resource: r.resource, began: r.sent, ended: never})
	}
}

// observeAgain takes a further copy of a registration or a deregistration.
func (cl *client) observeAgain(r *request) {
	own := cl.observation(r.Token)
	if !r.Options.Is(coap.Observe, coap.Register) {
		return
	}
	own.renewed = true
	own.revivable = own.revivable || own.leaving
	for _, o := range cl.observations {
		if o.resource == own.resource && o.began > own.began {
			o.lapsed = true
		}
	}
}

// mayHaveLapsed notes that the last try of a notification may have timed out (RFC 7641, 4.5).
func (cl *client) mayHaveLapsed() {
	cl.lapsed = true
	for _, o := range cl.observations {
		o.lapsed = true
	}
}

// reject takes our Reset. One may be lost, and any for a Non-confirmable message may be ignored (RFC 7641, 4.5).
func (cl *client) reject(id uint16, confirmable bool, frame int) {
	for _, o := range cl.observations {
		if !slices.Contains(o.messages, id) {
			continue
		}
		o.leaving, o.resets = true, o.resets+history.Bit(confirmable)
		if o.resets == 2 {
			o.end(frame, Rejected)
		}
	}
}

func (o *observation) end(frame int, id string) {
	o.leaving = true
	if o.ended == never {
		o.ended, o.endedBy = frame, id
	}
}

// notify judges a response with the token of an observation. r is the latest request with that token, or the one that it acknowledges.
func (c *Checker) notify(cl *client, r *request, m coap.Message) {
	o, now := cl.observation(m.Token), c.event.Frame
	marked := m.Code.IsSuccess() && m.Options.Has(coap.Observe)
	deregisters := r.Options.Is(coap.Observe, coap.Deregister)
	c.host.Reached(1, int(m.Code), history.Bit(marked), history.Bit(deregisters), history.Bit(r.answered), history.Bit(o.renewed), history.Bit(o.leaving), history.Bit(o.lapsed),
		history.Bit(m.Options.Has(coap.Block2)), min(len(o.resource.since(o.toldAt)), 4), min(len(cl.outstanding), 2))
	first, ofCopy := !r.answered, r.piggybacked && c.isReply(m)
	r.piggybacked = r.piggybacked || c.isReply(m)
	if first && (!deregisters || !marked || c.isReply(m)) {
		r.answered, r.answeredAt = true, c.event.At
		c.progress++
	}
	if !c.Format.Stream && !c.isReply(m) {
		o.messages = append(o.messages, m.ID)
	}
	if m.Code == coap.Content || m.Code == coap.NotFound {
		c.tell(cl, o, m, marked, first)
	}
	switch {
	case ofCopy && marked: // it may come from the server's cache
	case marked:
		o.accepted, o.lapsed, o.atLastTry = true, false, false
	case deregisters && (m.Code.IsSuccess() || c.isReply(m)):
		o.end(now, Deregistered)
	case m.Code.IsError() && o.accepted && !o.renewed: // after a renewal, the error may be meant for the older entry
		o.end(now, EndedByError)
	default:
		o.leaving = true
	}
}

var endings = map[string]string{Deregistered: "its deregistration", EndedByError: "the error that ended its observation", Rejected: "it had rejected two"}

// tell judges the state that an observer is shown. The first response to a request may start the sequence numbers anew.
func (c *Checker) tell(cl *client, o *observation, m coap.Message, marked, first bool) {
	name, allowed := cl.flow.Label, o.resource.since(o.began)
	got := c.identify(cl, o.resource, m, allowed, InSync)
	sequence, _ := m.Options.Uint(coap.Observe)
	switch {
	case got == nil:
	case !slices.Contains(allowed, got):
		c.fail(InSync, reports.Corruption, fmt.Sprintf("a state that %s has had since %s registered: %s", o.resource.name, name, anyOf(allowed)), "%v", got)
	case !marked:
	case got.began > o.ended && !o.revivable:
		c.fail(o.endedBy, reports.Leak, fmt.Sprintf("no notification to %s after %s", name, endings[o.endedBy]), "one of %v, which was put later", got)
	case !first && !c.Format.Stream && coap.Fresher(sequence, o.sequence, 0): // it was overtaken
	default:
		if got != o.told {
			c.progress++
			o.toldAt = got.began
		}
		o.told, o.sequence = got, sequence
	}
}

func (cl *client) notificationDue() *reports.Failure {
	for _, o := range cl.observations {
		if !o.accepted || o.leaving || o.lapsed || o.told == nil {
			continue
		}
		if current := o.resource.since(never); !slices.Contains(current, o.told) {
			return o.debt(cl.flow.Label, current)
		}
	}
	return nil
}

func (o *observation) debt(name string, current []*state) *reports.Failure {
	missed := o.resource.since(max(o.toldAt, o.began))
	later := slices.DeleteFunc(slices.Clone(missed), func(s *state) bool { return s.began <= o.told.began })
	deleted := slices.ContainsFunc(o.resource.changes, func(ch *change) bool { return ch.state == absent && ch.over > max(o.toldAt, o.began) })
	id := Updated
	switch {
	case o.atLastTry:
		id = "RFC7252-4.2-16"
	case deleted:
		id = ToldOfError
	case len(later) > 1:
		id = Latest
	}
	return &reports.Failure{
		Requirement: id, Impact: reports.Loss,
		Acceptable: fmt.Sprintf("a notification to %s that %s is now %s", name, o.resource.name, anyOf(current)), Seen: fmt.Sprintf("its latest was of %v", o.told),
	}
}
