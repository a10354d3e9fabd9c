package audit

import (
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// suspicion is the first breach of a requirement that something out of sight could explain, and how many there were.
type suspicion struct {
	requirement, text string
	count             int
}

// swearIn gives a watch the record that all share.
func (l *Ledger) swearIn(w *specs.Watch) {
	r := &l.Witness
	w.Witness, r.Suspect = r, l.suspect
	r.Quiet, r.Patience, r.Tolerance = w.Values.Duration(profiles.Quiet), w.Values.Duration(profiles.Patience), w.Values.Duration(profiles.Tolerance)
}

func (l *Ledger) suspect(e *netem.Event, f reports.Failure) {
	if i := slices.IndexFunc(l.suspicions, func(s suspicion) bool { return s.requirement == f.Requirement }); i >= 0 {
		l.suspicions[i].count++
		return
	}
	a := l.speaker.account
	a.learnLogin()
	text := fmt.Sprintf("not proven: in frame %d the server seems to break %s, which asks for %s; %s", e.Frame, f.Requirement, f.Acceptable, f.Seen)
	l.suspicions = append(l.suspicions, suspicion{f.Requirement, a.secrets.Scrub(text), 1})
}

// unproven words the suspicions, and why they are no more than that.
func (l *Ledger) unproven() (notes []string) {
	for _, s := range l.suspicions {
		if s.count > 1 {
			s.text += fmt.Sprintf(" (%d times in all)", s.count)
		}
		notes = append(notes, s.text)
	}
	switch r := &l.Witness; {
	case r.Claimed && !r.Complete():
		notes = append(notes, "--complete held only until "+r.Lacking+"; from then on, what could have happened out of sight was not held against the server")
	case len(notes) > 0:
		notes = append(notes, "a client, a bridge or a rule of the server's that the traffic does not show could explain what is not proven; if there is none, say so with --complete")
	}
	return notes
}
