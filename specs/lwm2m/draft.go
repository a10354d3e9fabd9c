package lwm2m

import (
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/lwm2m"
	peers "github.com/mqdrill/mqdrill/sim/lwm2m"
	"github.com/mqdrill/mqdrill/specs"
)

// The requirements that stand in, after 1.0, for those that only the draft of the Transport text repeats.
const (
	ruleDraftCodes   = "LWM2MTR-codes-1"
	ruleDraftMapping = "LWM2MTR-mapping-1"
)

// draftOf returns the stand-in of a requirement of 1.0, or "" if Core or one of CoAP's RFCs also states it.
func draftOf(id string) string {
	clause, _, _ := strings.Cut(strings.TrimPrefix(id, "LWM2M10-"), "-")
	switch {
	case clause == "8.5", clause == "8.2.3", id == "LWM2M10-8.2.4-4", id == "LWM2M10-8.2.4-5", id == "LWM2M10-7.3.2.4-1", id == "LWM2M10-7.3.2.4-2":
		return ruleDraftCodes
	case clause == "8.2", clause == "8.2.2", clause == "8.2.4", clause == "8.3" && id != "LWM2M10-8.3-1",
		strings.HasPrefix(clause, "7.1."), id == "LWM2M10-5.4.6-2":
		return ruleDraftMapping
	}
	return ""
}

// drafted adds to a spec the stand-ins of what it cites. It reports whether there are any.
func drafted(traits specs.Traits) (specs.Traits, bool) {
	var found bool
	for _, id := range traits.Requirements() {
		if draft := draftOf(id); draft != "" {
			if found = true; !slices.Contains(traits.Requirements(), draft) {
				traits = traits.Also(draft)
			}
		}
	}
	return traits, found
}

// ClientSpec adds a spec of a client.
func ClientSpec(slug, title string, traits specs.Traits, body func(*Session)) {
	traits, found := drafted(traits)
	if found && traits.Variants == nil {
		traits = traits.Against(peers.Version10)
	}
	dsl.ClientSpec(slug, title, traits, func(s *Session) {
		s.focus = traits.Cited
		body(s)
	})
}

// asClient adds a spec of a server in some role. They run one at a time, as a server may know us by one name only.
// Where a later version would leave only the draft to judge by, we speak 1.0 if the server lets us.
func asClient(role, slug, title string, traits specs.Traits, body func(*Session)) {
	traits, found := drafted(traits)
	dsl.Spec(slug, title, traits.When("role", role).Holds(peers.EndpointKey), func(s *Session) {
		if s.focus, s.spoken = traits.Cited, s.version(); found && s.Fact(oldestKey) == "" {
			s.spoken, s.tentative = lwm2m.V10, s.spoken > lwm2m.V10
		}
		body(s)
	})
}

// charged returns the requirement under which a breach of id falls, in the version that is spoken.
func (s *Session) charged(id, acceptable string) (string, string) {
	if draft := draftOf(id); draft != "" && s.spoken > lwm2m.V10 {
		return draft, acceptable + " (" + id + ", which after 1.0 rests on a draft)"
	}
	return id, acceptable
}

// Judging is [specs.Session.Judging].
func (s *Session) Judging(ids ...string) { s.focus = ids }

// Fail is [specs.Session.Fail], with the draft's stand-ins.
func (s *Session) Fail(acceptable, seen string, args ...any) {
	ids := slices.Clone(s.focus)
	for i := range ids {
		ids[i], acceptable = s.charged(ids[i], acceptable)
	}
	s.Session.Judging(ids...)
	s.Session.Fail(acceptable, seen, args...)
}

// Require is [Session.Fail] unless ok.
func (s *Session) Require(ok bool, acceptable, seen string, args ...any) {
	if !ok {
		s.Fail(acceptable, seen, args...)
	}
}

// Check is [specs.Session.Check], with the draft's stand-ins.
func (s *Session) Check(id string, ok bool, acceptable, seen string, args ...any) bool {
	id, acceptable = s.charged(id, acceptable)
	return s.Session.Check(id, ok, acceptable, seen, args...)
}
