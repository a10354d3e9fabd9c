package specs

import (
	"slices"

	"github.com/mqdrill/mqdrill/netem"
)

// ClientID returns the client id for a label: [Session.Name], unless the profile has a pool of ids. The
// spec then gets the next of those for each new label, and is skipped if they run out.
func (s *Session) ClientID(label string) string {
	pool := s.Target.Profile.Limits.ClientIDPool
	if len(pool) == 0 {
		return s.Name(label)
	}
	if !slices.Contains(s.pooled, label) {
		if len(s.pooled) == len(pool) && s.settled { // the clean-up, for which all are free again
			return pool[0]
		}
		if len(s.pooled) == len(pool) {
			s.Skip("add ids to limits.client_id_pool in the profile: the spec needs more than %d", len(pool))
		}
		s.pooled = append(s.pooled, label)
	}
	return pool[slices.Index(s.pooled, label)]
}

// fromSourcePort gives a spec's first datagram socket the profile's source port, and each further one the next.
func (s *Session) fromSourcePort(e netem.Endpoint) netem.Endpoint {
	const mostPorts = 16
	first := s.Target.Profile.Limits.SourcePort
	if first != 0 && e.Transport == netem.UDP && len(s.conns) < mostPorts {
		e.SourcePort = first + uint16(len(s.conns))
	}
	return e
}
