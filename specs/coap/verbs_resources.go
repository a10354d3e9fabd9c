package coap

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/specs"
)

// maxSurveyed is how many of a server's links a spec reads to find a resource of some kind.
const maxSurveyed = 24

// hello asks for the list of resources. Any answer shows that the target speaks CoAP.
func (s *session) hello() {
	p := s.setup()
	got, came := p.request(get(coap.WellKnownCore))
	s.Assume(came && got.Code != coap.Abort, "an answer to GET "+coap.WellKnownCore, "%s", p.Seen(got, came))
	// A Reset or a server error may pass, and does not show that there is no such list.
	if got.Code == coap.Content || got.Code.Class() == 4 {
		s.Has(discovery, got.Code == coap.Content)
	}
	// A small device may have room for only one DTLS session, which an idle login would take from the specs.
	if s.Target.Datagram() && s.Target.Scheme.Secure && s.Target.Loopback() {
		s.Hold(func() bool {
			_, answered := p.request(get(coap.WellKnownCore))
			return answered
		})
	}
}

// probe finds, by reading alone, the resources that a profile would name.
func (s *session) probe() {
	s.hello()
	learn := func(fixture *specs.Setting, path string) {
		if path != "" {
			s.Learn(fixture.Key, path)
		}
	}
	learn(readablePath, s.survey(anything))
	learn(largePath, s.surveyLarge())
	learn(separatePath, s.surveySeparate())
	if o := s.firstToNotify(s.observeEach(s.observableLinks(), coap.CON)); o != nil {
		s.Has(observing, true)
		learn(observablePath, o.path)
	}
	s.surveyProxy()
}

// links returns what the server lists, as far as that can be read.
func (s *session) links() []coap.Link {
	if s.Fact(discovery.Key) == "false" || s.Values.Text(discovery) == "false" {
		return nil
	}
	got, _ := s.client().request(get(coap.WellKnownCore))
	if got.Code != coap.Content {
		return nil
	}
	links, _ := coap.ParseLinks(got.Payload) // the monitor reports a fault
	return links
}

// createdByUs reports whether a link leads to something that a run has created.
func createdByUs(l coap.Link) bool { return strings.Contains(l.Target, "/mqd") }

// local returns the links to the server's own resources.
func (s *session) local() []coap.Link { return localLinks(s.links()) }

func localLinks(links []coap.Link) []coap.Link {
	return slices.DeleteFunc(slices.Clone(links), func(l coap.Link) bool {
		return !strings.HasPrefix(l.Target, "/") || strings.HasPrefix(l.Target, "//") || l.Has("anchor") || createdByUs(l)
	})
}

// search returns the first listed resource for which a GET, made by try, fits, or "".
func (s *session) search(try func(*peer, coap.Message) (coap.Message, bool), fits match) string {
	links := append(s.local(), coap.Link{Target: coap.WellKnownCore})
	// A link with more to say is more likely to be a resource that answers GET at once.
	slices.SortStableFunc(links, func(a, b coap.Link) int { return cmp.Compare(min(len(b.Params), 2), min(len(a.Params), 2)) })
	p := s.setup()
	for _, l := range links[:min(len(links), maxSurveyed)] {
		if got, came := try(p, p.stamp(get(l.Target))); came && fits(got) {
			return l.Target
		}
	}
	return ""
}

// survey returns the first listed resource whose 2.05 fits, or "".
func (s *session) survey(fits match) string {
	return s.search((*peer).exchange, both(is(coap.Content), fits))
}

// surveyLarge prefers a resource that needs blocks to one that merely fills several small ones.
func (s *session) surveyLarge() string {
	if path := s.survey(has(coap.Block2)); path != "" {
		return path
	}
	return s.survey(func(m coap.Message) bool { return len(m.Payload) > 64 })
}

func (s *session) surveySeparate() string {
	if s.format.Stream {
		return ""
	}
	return s.search((*peer).confirm, isEmptyACK)
}

// find returns the resource that the profile names, or else one that the server lists.
func (s *session) find(fixture *specs.Setting, survey func() string) string {
	if s.Values.Text(fixture) == "" {
		if path := survey(); path != "" {
			return path
		}
	}
	return s.Need(fixture)
}

// unsuitable skips the spec because a resource is not what a fixture asks for.
func (s *session) unsuitable(fixture *specs.Setting, why string, args ...any) {
	s.Skip("%s: set fixtures.%s in a profile: %s", fmt.Sprintf(why, args...), fixture.Key, fixture.Help)
}

func (s *session) large() string { return s.find(largePath, s.surveyLarge) }

func (s *session) separate() string {
	s.Uses(separately)
	return s.find(separatePath, s.surveySeparate)
}

// skipIfPiggybacked ends the spec if the resource that should answer separately has not.
func (s *session) skipIfPiggybacked(path string, answer coap.Message) {
	if answer.Type == coap.ACK && answer.Code != coap.Empty {
		s.unsuitable(separatePath, "%s answers at once", path)
	}
}

// readable returns a resource that has just answered a GET with 2.05, and that response.
func (s *session) readable() (string, coap.Message) {
	path := s.find(readablePath, func() string { return s.survey(anything) })
	return path, s.setup().prepare(get(path), coap.Content)
}

// anyPath returns a path to ask for where any response will do.
func (s *session) anyPath() string { return cmp.Or(s.Values.Text(readablePath), coap.WellKnownCore) }

// vacant returns a path of our own at which nothing is yet. What is there afterwards is deleted.
func (s *session) vacant(label string) string {
	s.Uses(changeable)
	path := strings.TrimSuffix(s.Need(creatablePath), "/") + "/" + s.Name(label)
	p := s.client()
	s.Defer(func() { p.prepare(coap.Request(coap.DELETE, path), coap.Deleted, coap.NotFound) })
	return path
}

// scratchResource is held by a spec that uses [session.scratch], which may be one fixture for all.
const scratchResource = "coap-writable"

// scratch returns a resource that we may overwrite, holding a text. A fixture gets its own state back afterwards.
func (s *session) scratch(text string) string {
	s.Uses(changeable)
	var path string
	if s.Values.Text(creatablePath) != "" {
		path = s.vacant("scratch")
	} else {
		path = s.Need(writablePath)
		before := s.read(path)
		restore := coap.Request(coap.PUT, path, before.Options.Only(coap.ContentFormat)...)
		restore.Payload = before.Payload
		s.Defer(func() { s.client().prepare(restore, coap.Created, coap.Changed) })
	}
	s.overwrite(path, text)
	got := s.read(path)
	s.Assume(string(got.Payload) == text, path+" to return what was put there", "%s", s.show(got))
	return path
}

func (s *session) overwrite(path, text string) {
	got := s.client().prepare(put(path, text), coap.Created, coap.Changed, coap.RequestEntityTooLarge)
	if got.Code == coap.RequestEntityTooLarge {
		s.NA("%s takes no body of %d bytes", path, len(text))
	}
}

// postable returns resources that take a POST: those of the profile, or else one of our own that it creates.
func (s *session) postable() []string {
	s.Uses(changeable)
	if s.Values.Text(postPaths) != "" || s.Values.Text(creatablePath) == "" {
		return strings.Fields(s.Need(postPaths))
	}
	return []string{s.vacant("post")}
}

// posted skips the spec unless a POST was taken, and sees to it that what it created is deleted.
func (s *session) posted(path string, got coap.Message) {
	if got.Code.IsError() {
		s.unsuitable(postPaths, "POST %s draws %v", path, got.Code)
	}
	segments := got.Options.Strings(coap.LocationPath)
	removal := coap.Message{Code: coap.DELETE, Options: coap.URIPath.Each(segments...)}
	// A location that leads to the resource posted to, or above it, is not ours to delete.
	above := strings.HasPrefix(coap.URI(path).Path()+"/", removal.Options.Path()+"/")
	relative := slices.ContainsFunc(segments, func(segment string) bool { return segment == "" || segment == "." || segment == ".." })
	if got.Code == coap.Created && len(segments) > 0 && !above && !relative {
		p := s.client()
		s.Defer(func() { p.prepare(removal) })
	}
}
