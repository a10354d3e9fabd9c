package coap

import (
	"fmt"
	"hash/crc32"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
)

// observation is a registration that the server has accepted.
type observation struct {
	registration *request
	format       string // the Content-Format of the first response
	cancelling   bool
	// renewed is set from a new registration until its response, which may start the numbers anew.
	renewed bool
	// outlived is a deletion of the resource after which a notification has come.
	outlived *deletion

	last      notification
	confirmed time.Duration // when a notification was last Confirmable
	// rise is how far the sequence number has gone up since risingFrom.
	rise       uint32
	risingFrom time.Duration
}

type notification struct {
	kind     coap.Type
	id       uint16
	sequence uint32
	state    uint32 // a digest
	at       time.Duration
}

// observed returns a side's observation that has the token of the message in hand.
func (f *flow) observed(by *side) *observation { return by.observations.get(string(f.m.Token)) }

// sameTarget compares registrations. RFC 7959, 2.6 lets one name another block size.
func sameTarget(a, b coap.Options) bool {
	ignored := []coap.Number{coap.ETag, coap.Observe, coap.Block2, coap.Size2}
	return a.Without(ignored...).Key() == b.Without(ignored...).Key()
}

func (f *flow) observeRequest(r *request) {
	o := f.observed(f.from)
	action, observing := r.Options.Uint(coap.Observe)
	if o == nil || !observing {
		return
	}
	first := o.registration.Options
	switch {
	case action == coap.Deregister:
		o.cancelling = true
		f.check("RFC7641-3.6-1", sameTarget(first, r.Options), "the options of the registration, apart from ETags")
	case first.Target() == r.Options.Target() && !o.cancelling:
		// For another resource, the client has forgotten the observation and uses its token again.
		f.check("RFC7641-3.3.1-2", sameTarget(first, r.Options), "the options of the first registration, apart from ETags")
		fallthrough
	default:
		o.renewed = true
	}
}

// observeResponse follows observations. own says that the response in hand surely answers r.
func (f *flow) observeResponse(r *request, own bool) {
	m, o := &f.m, f.observed(f.peer)
	marked := m.Options.Has(coap.Observe)
	action, observing := r.Options.Uint(coap.Observe)
	end := func() { f.peer.observations.put(string(m.Token), nil) }
	switch {
	case !r.sound:
		end()
	case own && !observing:
		f.check("RFC7641-4.1-3", !marked || o != nil, "no Observe option, as the request was no registration")
	case own && action == coap.Deregister:
		f.check("RFC7641-4.1-5", !marked, "no Observe option in the response to a deregistration")
		end()
	case own && action == coap.Register && marked && m.Code.IsSuccess():
		f.peer.observations.put(string(m.Token), &observation{
			registration: r, format: formatOf(m.Options), last: f.notification(),
			confirmed: f.e.At, risingFrom: f.e.At,
		})
	case own, o == nil:
		end()
	case o.renewed || o.cancelling:
		// It may be the response, or a notification that crossed the request.
		if !marked || o.renewed {
			end()
		}
	case r != o.registration && !marked:
		// It answers a request that uses the token again, as for a further block.
	case !m.Code.IsSuccess():
		f.pass(coap.RuleErrorObserve)
		end()
	default:
		f.notified(o)
	}
}

func (f *flow) notification() notification {
	m := &f.m
	n, _ := m.Options.Uint(coap.Observe)
	return notification{m.Type, m.ID, n, crc32.ChecksumIEEE(m.Payload), f.e.At}
}

func (f *flow) notified(o *observation) {
	m := &f.m
	marked := m.Options.Has(coap.Observe)
	if b, _ := m.Options.Block(coap.Block2); !marked && (b.Num > 0 || !o.registration.answered) {
		return
	}
	f.check("RFC7641-4.2-7", marked, "an Observe option in a 2.xx notification")
	if !marked {
		return
	}
	f.check("RFC7641-4.2-2", m.Code == coap.Content || m.Code == coap.Valid, "2.05 or 2.03 in a notification")
	if f.format.Stream || m.ID != o.last.id {
		f.outlivesDeletion(o)
	}
	if format := formatOf(m.Options); format != "" && o.format != "" {
		f.check("RFC7641-4.2-5", format == o.format, "Content-Format "+o.format+", as in the first response, or 4.06")
	}
	if wish, ok := o.registration.Options.Block(coap.Block2); ok && wish.SZX != coap.BERT && f.broken("RFC7959-2.6-1", len(m.Payload) <= wish.Size()) {
		f.fail("RFC7959-2.6-1", fmt.Sprintf("blocks of at most %d bytes, as the registration asked", wish.Size()))
	}
	if f.format.Stream {
		return
	}
	if m.Type == coap.CON {
		o.confirmed = f.e.At
	} else if quiet := f.since(o.confirmed); quiet > 24*time.Hour && o.last.at-o.confirmed > 24*time.Hour {
		o.confirmed = f.e.At
		f.w.Fail(f.e, f.e.From, "RFC7641-4.5-4", "a Confirmable notification at least every 24 hours", "none in %v", quiet.Round(time.Second))
	}
	f.sequenced(o, f.notification())
}

// sequenced judges a notification's number against the one before it (RFC 7641, 4.4).
func (f *flow) sequenced(o *observation, n notification) {
	last := o.last
	before := f.from.messages.get(last.id)
	supersedes := last.kind == coap.CON && before != nil && before.replies == 0 && n.state != last.state
	// The network may have swapped the two, unless Message IDs or the time between them say otherwise.
	step := int16(n.id - last.id)
	inOrder := last.kind != coap.ACK && step > 0 && step < 1024 || n.at-last.at > 3*time.Second && (last.kind == coap.ACK || step > 0 || step < -1024)
	switch {
	case coap.Fresher(last.sequence, n.sequence, 0):
		f.pass("RFC7641-4.4-1")
		if supersedes {
			f.pass("RFC7641-4.4-3")
		}
	case n.at-last.at > 128*time.Second, n.sequence == last.sequence && n.state == last.state:
		// The count may have lapped; and one that counts changes of state stands still with the state.
		o.last, o.rise, o.risingFrom = n, 0, n.at
		return
	case !inOrder && n.sequence != last.sequence:
		return
	default:
		seen := "Observe %d after %d"
		f.w.Fail(f.e, f.e.From, "RFC7641-4.4-1", "a greater sequence number", seen, n.sequence, last.sequence)
		if supersedes {
			f.w.Fail(f.e, f.e.From, "RFC7641-4.4-3", "the current sequence number with a newer state", seen, n.sequence, last.sequence)
		}
		o.last = n
		return
	}
	o.last, o.rise = n, o.rise+(n.sequence-last.sequence)&(1<<24-1)
	took := n.at - o.risingFrom
	// The RFC's own clock-based count rises by just 2^23 in 256 s, and clocks may be off.
	const window = 200 * time.Second
	if took < window && f.broken("RFC7641-4.4-2", o.rise <= 1<<23) {
		f.w.Fail(f.e, f.e.From, "RFC7641-4.4-2", "a rise of at most 2^23 in 256 s", "a rise of %d in %.1f s", o.rise, took.Seconds())
	}
	if took >= window || o.rise > 1<<23 {
		o.rise, o.risingFrom = 0, n.at
	}
}
