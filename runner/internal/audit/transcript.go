package audit

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/evidence"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

const (
	// headLines is how much of a flow's start is shown. Flows after the first fullHeads show shortHead lines.
	headLines, fullHeads, shortHead = 200, 20, 8
	// leadLines is how many events are shown up to a violation.
	leadLines = 14
	// recentEvents and recentBytes bound the memory from which those are taken.
	recentEvents = 4096
	recentBytes  = 1024
	// loginEvents is how many of a flow's first events are searched for secrets, besides all that are shown.
	loginEvents = 8
	// dissectedBytes is the largest packet whose fields are shown.
	dissectedBytes = 128 << 10
)

// recent holds the last events of all flows together, unworded, as nearly all are never shown.
type recent struct {
	slots [recentEvents]slot
	count int
}

type slot struct {
	netem.Event
	size int // of the whole packet, of which Data may be the start
	// unlearned is the flow's account while this is one of its first events, and has not been searched for secrets.
	// That waits until the flow is shown or outlives the slot, which few do.
	unlearned *Account
}

func (a *Account) remember(e *netem.Event) {
	if e.Kind == netem.Ended || e.Kind == netem.Opened && a.flow.Transport == netem.UDP {
		return
	}
	limit := shortHead
	if a.number <= fullHeads {
		limit = headLines
	}
	if a.events++; a.number > 0 && a.events <= limit && a.events == len(a.head)+1 {
		a.head = append(a.head, a.line(e, len(e.Data)))
	}
	r := &a.ledger.recent
	slot := &r.slots[r.count%recentEvents]
	if earlier := slot.unlearned; earlier != nil && earlier.panels != nil {
		earlier.learn(&slot.Event)
	}
	slot.unlearned = nil
	if a.events <= loginEvents {
		slot.unlearned = a
	}
	data := append(slot.Data[:0], e.Data[:min(len(e.Data), recentBytes)]...)
	slot.Event, slot.size = *e, len(e.Data)
	slot.Data = data
	r.count++
}

// learn notes the secrets in an event, so that they are masked wherever the flow repeats them.
func (a *Account) learn(e *netem.Event) {
	if e.Kind == netem.Opened && e.Flow.Transport == netem.WebSocket {
		var known []string
		for _, suite := range protocols.Table() {
			known = append(known, suite.Subprotocols...)
		}
		a.secrets = a.secrets.LearnOffers(e.Flow, known)
	}
	if len(e.Data) > dissectedBytes {
		return
	}
	for _, r := range a.readings {
		a.secrets = a.secrets.Learn(r.Format, e)
	}
}

// learnLogin searches the flow's first events for secrets, if that has not been done.
func (a *Account) learnLogin() {
	r := &a.ledger.recent
	for i := range r.slots {
		if s := &r.slots[i]; s.unlearned == a {
			s.unlearned = nil
			a.learn(&s.Event)
		}
	}
}

// Redacted returns a copy of one of the flow's events without any secret that is known, or that the flow has shown.
// Its data is valid until the next call.
func (a *Account) Redacted(e *netem.Event) netem.Event {
	if l := a.ledger; e.Kind == netem.Packet && len(e.Data) <= dissectedBytes && len(a.readings) == 1 {
		l.scratch = append(l.scratch[:0], e.Data...)
		e.Format(a.readings[0].Format).Redact(e.From, l.scratch)
		if bytes.Equal(l.scratch, e.Data) { // as nearly all are, it is without a secret of its own
			masked := *e
			masked.Data = l.scratch
			a.secrets.Mask(masked.Data)
			return masked
		}
	}
	a.learn(e)
	return a.secrets.Redacted(a.readings[0].Format, e)
}

// LearnFrom adds the secrets that another leg of the same flow has shown.
func (a *Account) LearnFrom(leg *Account) {
	for _, secret := range leg.secrets {
		if !slices.Contains(a.secrets, secret) {
			a.secrets = append(slices.Clip(a.secrets), secret)
		}
	}
}

// line words an event, without its secrets.
func (a *Account) line(e *netem.Event, size int) results.Line {
	a.learn(e)
	masked, secrets := *e, a.secrets
	masked.Data = bytes.Clone(e.Data[:min(len(e.Data), dissectedBytes)])
	secrets.Mask(masked.Data)
	format := a.readings[0].Format
	for _, r := range slices.Backward(a.readings) { // where a secret lies depends on the version
		if len(a.readings) > 1 && e.Kind == netem.Packet {
			if _, err := r.Format.Recode(e.From, e.Data); err == nil {
				format = r.Format
			}
		}
		if len(e.Data) > 0 {
			r.Format.Redact(e.From, masked.Data)
		}
	}
	l := evidence.Line(format, &masked)
	switch {
	case size > len(masked.Data) && e.Kind == netem.Packet:
		l.Text = fmt.Sprintf("%s of %d bytes", format.Type(e.From, masked.Data), size)
	case e.Kind == netem.Gap:
		l.Text = fmt.Sprintf("from the %s: %s", e.From, e.Note)
	}
	l.Text, l.Frame, l.Flow = secrets.Scrub(l.Text), e.Frame, 1
	return l
}

// leadUp words the flow's latest events, and marks the one that broke a requirement. latest is the last of them in full, or nil.
func (a *Account) leadUp(latest *netem.Event, v specs.Violation) []results.Line {
	var shown []*slot
	r := &a.ledger.recent
	a.learnLogin()
	for i := r.count - 1; i >= max(r.count-recentEvents, 0) && len(shown) < leadLines; i-- {
		switch s := &r.slots[i%recentEvents]; {
		case s.Flow != a.flow:
		case i == r.count-1 && latest != nil && latest.Kind == netem.Packet:
			shown = append(shown, &slot{Event: *latest, size: len(latest.Data)})
		default:
			shown = append(shown, s)
		}
	}
	var lines []results.Line
	for _, s := range slices.Backward(shown) {
		lines = append(lines, a.line(&s.Event, s.size))
	}
	marked := [][]results.Line{lines}
	if v.Frame > 0 || a.events == len(a.head) { // live traffic has no frames, and there it is the last line
		marked = append(marked, a.head)
	}
	for _, shown := range marked {
		for i, l := range slices.Backward(shown) { // several packets may share a frame
			if l.Frame == v.Frame {
				shown[i].Breaks = append(l.Breaks, v.Requirement)
				break
			}
		}
	}
	return lines
}
