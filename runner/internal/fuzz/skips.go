package fuzz

import (
	"errors"
	"fmt"

	"github.com/mqdrill/mqdrill/codec"
)

// skips counts what a user's decoder answered and what it left to others, by who sent the packet.
type skips [2]struct{ legal, illegal answers }

type answers struct{ asked, given int }

// enough reports whether at least a quarter were answered.
func (a answers) enough() bool { return 4*a.given >= a.asked }

func (s *skips) count(from codec.Side, legal bool, answer error) {
	a := &s[from].illegal
	if legal {
		a = &s[from].legal
	}
	a.asked++
	if !errors.Is(answer, errors.ErrUnsupported) {
		a.given++
	}
}

// sufficient reports whether the answers allow a verdict. A decoder may leave one side's packets to
// others, as a client's does. Of a side whose legal packets it takes on, it has to judge the illegal ones too.
func (s *skips) sufficient() bool {
	var judged bool
	for _, side := range s {
		takesOn := side.legal.given > 0 && side.legal.enough()
		if takesOn && !side.illegal.enough() {
			return false
		}
		judged = judged || takesOn
	}
	return judged || !s.any()
}

func (s *skips) any() bool {
	for _, side := range s {
		if side.legal.given < side.legal.asked || side.illegal.given < side.illegal.asked {
			return true
		}
	}
	return false
}

func (s *skips) String() string {
	of := func(from codec.Side) string {
		side := s[from]
		return fmt.Sprintf("%d of %d legal and %d of %d illegal packets from the %s",
			side.legal.asked-side.legal.given, side.legal.asked, side.illegal.asked-side.illegal.given, side.illegal.asked, from)
	}
	return "the decoder skipped " + of(codec.Client) + ", and " + of(codec.Server)
}
