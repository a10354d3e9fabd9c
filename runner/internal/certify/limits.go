package certify

import (
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/pacing"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/reports"
)

const (
	// slowestPace is the longest that we space connections before giving up on a spec.
	slowestPace = 2 * time.Second
	// overlap is how many times the width may be in flight, if all but the width of them have long been waiting.
	overlap = 16
)

// pace is how many specs may run at once. It narrows when the target turns us away, and widens while all goes well.
type pace struct {
	width, widest int
	// overlaps is set if specs that only wait leave their places to others.
	overlaps bool
	limited  bool // the target has turned us away

	// streak counts the attempts since we last changed the width. It grows again at needed, which doubles each time that it was too soon.
	streak, needed int
	widened        bool
}

func newPace(width int, overlaps bool) pace {
	return pace{width: width, widest: width, overlaps: overlaps, needed: 32}
}

// hasRoom reports whether another spec may start.
func (r *round) hasRoom() bool {
	if len(r.running) < r.width {
		return true
	}
	if !r.pace.overlaps || r.width < r.widest || r.limited || len(r.running) >= overlap*r.width {
		return false
	}
	for _, w := range r.watches {
		if w.Strained() {
			return false
		}
	}
	return r.active() < r.width
}

// active counts the running specs that cannot yet be taken to be only waiting.
// That takes less long once many are overdue, as the target then leaves most of them waiting.
func (r *round) active() int {
	var overdue, young, veryYoung int
	for t, since := range r.running {
		switch age := time.Since(since); {
		case age < r.quiet/4:
			veryYoung++
		case age < r.quiet+r.quiet/4:
			young++
		case age > t.spec.Duration+2*r.quiet:
			overdue++
		}
	}
	if overdue >= r.width/2 {
		return veryYoung
	}
	return veryYoung + young
}

// narrow halves the width, of which so much was in use.
func (p *pace) narrow(used int) {
	if p.widened {
		p.needed *= 4
	}
	p.width, p.streak, p.widened = max(min(p.width, used)/2, 1), 0, false
}

// observe widens the run again after enough attempts that were not turned away.
func (p *pace) observe(a attempt) {
	if p.streak++; a.turnedAway() {
		p.streak = 0
	}
	if p.streak >= p.needed && p.width < p.widest {
		p.width, p.streak, p.widened = min(2*p.width, p.widest), 0, true
	}
}

func (a attempt) turnedAway() bool {
	return a.health != nil && (a.health.Trouble == trouble.Busy || a.outcome.Trouble == trouble.Busy || a.outcome.Trouble == trouble.Unreachable)
}

// makeRoom queues a task that the target turned away again, and reports whether there was any way left to ease off.
func (s *scheduler) makeRoom(a attempt) bool {
	why := a.outcome.Message
	if a.outcome.Trouble == trouble.None {
		why = a.health.Message
	}
	if s.easeOff(a) {
		s.retry(a, "the target turned us away: "+why)
		return true
	}
	a.outcome.Doubt("the target turned us away, also with the spec alone and its connections spaced out: " + why +
		"; if that is a limit, raise it for this run, or set limits.connect_rate in a profile")
	return false
}

func (s *scheduler) easeOff(a attempt) bool {
	t, pacer := a.task, a.task.target.Pacer
	stillBusy := a.health.Trouble == trouble.Busy
	switch {
	case t.tries == 1 && !stillBusy && !s.limited:
		// One refusal, with the target well straight after, may be a chance.
	case a.width > s.width:
		// It began before we last eased off.
	case a.width > 1 && !t.alone:
		s.limited = true
		s.narrow(len(s.tasks))
		// A spec that is turned away again and again may need more than its share.
		t.refusals++
		t.alone = t.refusals > 1
	case !t.unwatched && s.holding(t):
		t.alone, t.unwatched = true, true
	case pacer.Interval() < slowestPace && (stillBusy || pacer.Interval() < slowestPace/8):
		s.limited, t.paced = true, true
		pacer.SetInterval(max(2*pacer.Interval(), 10*time.Millisecond))
	default:
		if t.paced && !stillBusy { // the pace was not the cause, so the others need not keep it
			pacer.SetInterval(pacing.New(t.target.Profile.Limits.ConnectRate).Interval())
		}
		return false
	}
	return true
}

// holding reports whether a watch takes up connections that the task may need.
func (s *scheduler) holding(t *task) bool {
	for _, server := range t.servers() {
		if s.watches[server.URL].Holding() {
			return true
		}
	}
	return false
}

// noteUnwatched says of a result that a restart could have gone unseen during it.
func noteUnwatched(a attempt) {
	if a.task.unwatched && a.outcome.Verdict != reports.Inconclusive {
		a.outcome.Notes = append(a.outcome.Notes, "the target had no room for an idle login beside this spec, so a quick restart would not have shown")
	}
}
