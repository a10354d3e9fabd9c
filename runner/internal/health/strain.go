package health

import (
	"sync"
	"time"
)

// strain follows how long the watch's logins take, one after another.
type strain struct {
	mu       sync.Mutex
	quickest time.Duration
	// overdue is when the login that is under way becomes slow, and lastSlow when the last slow one ended.
	overdue, lastSlow time.Time
}

// time starts timing a login, and returns what ends that. It is slow if it takes a margin longer than twice the quickest.
func (s *strain) time(margin time.Duration) (end func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	began := time.Now()
	if s.quickest > 0 {
		s.overdue = began.Add(2*s.quickest + margin)
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.isOverdue() {
			s.lastSlow = time.Now()
		}
		if took := time.Since(began); s.quickest == 0 || took < s.quickest {
			s.quickest = took
		}
		s.overdue = time.Time{}
	}
}

// note is told how long some other login took.
func (s *strain) note(took, margin time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if took > 2*s.quickest+margin {
		s.lastSlow = time.Now()
	}
}

func (s *strain) isOverdue() bool { return !s.overdue.IsZero() && time.Now().After(s.overdue) }

// Strained reports whether the server has been slow to log us in within the last few seconds. Its silence then proves nothing.
func (w *Watch) Strained() bool {
	s := &w.strain
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.isOverdue() || time.Since(s.lastSlow) < 4*w.beat()
}
