package coap

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/specs"
)

// maxSurveyed is how many of a server's links a spec reads to find a resource of some kind.
const maxSurveyed = 24

// setup returns a connection for what is not on trial.
func (s *Session) setup() *Peer {
	if s.aside == nil {
		s.aside = s.connect("set-up")
	}
	return s.aside
}

// hello asks for the list of resources. Any answer shows that the target speaks CoAP.
func (s *Session) hello() {
	p := s.setup()
	got, ok := p.Exchange(p.Stamp(get(coap.WellKnownCore)))
	if !ok || got.Code == coap.Abort {
		s.Inconclusive("GET %s got no response: %s", coap.WellKnownCore, p.Silence())
	}
	s.Has(discovery, got.Code == coap.Content)
}

// probe finds, by reading alone, the resources that a profile would name.
func (s *Session) probe() {
	s.hello()
	learn := func(fixture *specs.Setting, path string, ok bool) {
		if ok {
			s.Learn(fixture.Key, path)
		}
	}
	path, ok := s.survey(isPlain)
	learn(readablePath, path, ok)
	path, ok = s.surveyLarge()
	learn(largePath, path, ok)
	path, ok = s.surveySeparate()
	learn(separatePath, path, ok)
	if paths := s.observableLinks(); len(paths) > 0 {
		if o, _ := s.firstToNotify(paths, coap.CON); o != nil {
			s.Has(observing, true)
			s.Learn(observablePath.Key, o.path)
		}
	}
}

// links returns what the server lists, as far as that can be read.
func (s *Session) links() []coap.Link {
	if s.Fact(discovery.Key) == "false" || s.Values.Text(discovery) == "false" {
		return nil
	}
	links, _ := coap.ParseLinks(s.setup().Read(coap.WellKnownCore).Payload) // the monitor reports a fault
	return links
}

// local returns the links to the server's own resources, but not to what a run has created.
func (s *Session) local() []coap.Link {
	return slices.DeleteFunc(s.links(), func(l coap.Link) bool {
		return !strings.HasPrefix(l.Target, "/") || strings.HasPrefix(l.Target, "//") || l.Has("anchor") || strings.Contains(l.Target, "/mqd")
	})
}

// search returns the first listed resource for which a GET, made by try, fits.
func (s *Session) search(try func(*Peer, coap.Message) (coap.Message, bool), fits match) (string, bool) {
	links := append(s.local(), coap.Link{Target: coap.WellKnownCore})
	// A link with more to say is more likely to be a resource that answers GET at once.
	slices.SortStableFunc(links, func(a, b coap.Link) int { return cmp.Compare(min(len(b.Params), 2), min(len(a.Params), 2)) })
	p := s.setup()
	for _, l := range links[:min(len(links), maxSurveyed)] {
		if got, ok := try(p, p.Stamp(get(l.Target))); ok && fits(got) {
			return l.Target, true
		}
	}
	return "", false
}

// survey returns the first listed resource whose 2.05 fits.
func (s *Session) survey(fits match) (string, bool) {
	return s.search((*Peer).Exchange, func(m coap.Message) bool { return m.Code == coap.Content && fits(m) })
}

// surveyLarge prefers a resource that needs blocks to one that merely fills several small ones.
func (s *Session) surveyLarge() (string, bool) {
	if path, ok := s.survey(func(m coap.Message) bool { return m.Options.Has(coap.Block2) }); ok {
		return path, true
	}
	return s.survey(func(m coap.Message) bool { return len(m.Payload) > 64 })
}

func (s *Session) surveySeparate() (string, bool) {
	if s.format.Stream {
		return "", false
	}
	return s.search((*Peer).Confirm, func(m coap.Message) bool { return m.Type == coap.ACK && m.Code == coap.Empty })
}

// find returns the resource that the profile names, or else one that the server lists.
func (s *Session) find(fixture *specs.Setting, survey func() (string, bool)) string {
	if s.Values.Text(fixture) == "" {
		if path, ok := survey(); ok {
			return path
		}
	}
	return s.Need(fixture)
}

func isPlain(coap.Message) bool { return true }

func (s *Session) large() string { return s.find(largePath, s.surveyLarge) }

func (s *Session) separate() string {
	s.Uses(separately)
	return s.find(separatePath, s.surveySeparate)
}

// readable returns a resource that has just answered a GET with 2.05, and that response.
func (s *Session) readable() (string, coap.Message) {
	path := s.find(readablePath, func() (string, bool) { return s.survey(isPlain) })
	return path, s.setup().Prepare(get(path), coap.Content)
}

// anyPath returns a path to ask for where any response will do.
func (s *Session) anyPath() string { return cmp.Or(s.Values.Text(readablePath), coap.WellKnownCore) }

// vacant returns a path of our own at which nothing is yet. What is there afterwards is deleted.
func (s *Session) vacant(label string) string {
	s.Uses(changeable)
	path := strings.TrimSuffix(s.Need(creatablePath), "/") + "/" + s.Name(label)
	p := s.setup()
	s.Defer(func() { p.Prepare(coap.Request(coap.DELETE, path), coap.Deleted, coap.NotFound) })
	return path
}

// writes marks a spec that uses [Session.scratch], which may be one fixture for all.
func writes(t specs.Traits) specs.Traits { return t.Holds("coap-writable") }

// scratch returns a resource that we may overwrite, holding a text. A fixture gets its own state back afterwards.
func (s *Session) scratch(text string) string {
	s.Uses(changeable)
	var path string
	p := s.setup()
	if s.Values.Text(creatablePath) != "" {
		path = s.vacant("scratch")
	} else {
		path = s.Need(writablePath)
		before := p.Read(path)
		s.Defer(func() {
			restore := coap.Request(coap.PUT, path, before.Options.Only(coap.ContentFormat)...)
			restore.Payload = before.Payload
			if got := p.Upload(restore, coap.MaxSZX); !got.Code.IsSuccess() {
				s.Inconclusive("%s could not be put back: %s", path, s.show(got))
			}
		})
	}
	if s.overwrite(path, text); !s.holds(path, text) {
		s.Inconclusive("%s does not return what was put there", path)
	}
	return path
}

func (s *Session) overwrite(path, text string, options ...coap.Option) {
	s.setup().Prepare(put(path, text, options...), coap.Created, coap.Changed)
}

func (s *Session) holds(path, text string) bool { return string(s.setup().Read(path).Payload) == text }

// postable returns resources that take a POST: those of the profile, or else one of our own that it creates.
func (s *Session) postable() []string {
	s.Uses(changeable)
	if s.Values.Text(postPaths) != "" || s.Values.Text(creatablePath) == "" {
		return strings.Fields(s.Need(postPaths))
	}
	return []string{s.vacant("post")}
}

// posted checks that a POST was taken, and sees to it that what it created is deleted.
func (s *Session) posted(path string, got coap.Message) {
	if got.Code.IsError() {
		s.Skip("POST %s draws %v: set fixtures.%s in a profile: %s", path, got.Code, postPaths.Key, postPaths.Help)
	}
	segments := got.Options.Strings(coap.LocationPath)
	created := coap.Message{Code: coap.DELETE, Options: coap.URIPath.Each(segments...)}
	// A location that leads to the resource posted to, or above it, is not ours to delete.
	if got.Code == coap.Created && len(segments) > 0 && !strings.HasPrefix(coap.URI(path).Path()+"/", created.Options.Path()+"/") &&
		!slices.ContainsFunc(segments, func(s string) bool { return s == "" || s == "." || s == ".." }) {
		p := s.setup()
		s.Defer(func() { p.Prepare(created) })
	}
}

// Upload sends a request, in blocks if its body needs them, and returns the last response.
func (p *Peer) Upload(m coap.Message, szx uint8) coap.Message {
	b := coap.Block{SZX: szx}
	if len(m.Payload) <= b.Size() {
		return p.Prepare(m)
	}
	for {
		part := blockOf(m, b)
		got := p.Prepare(part)
		if b, _ = part.Options.Block(coap.Block1); !b.More || !got.Code.IsSuccess() {
			return got
		}
		if wish, ok := got.Options.Block(coap.Block1); ok {
			szx = min(szx, wish.SZX)
		}
		b = coap.BlockAt(b.Offset()+b.Size(), szx)
	}
}

// blockOf returns the request that carries one block of m's body.
func blockOf(m coap.Message, b coap.Block) coap.Message {
	b, m.Payload = b.Cut(m.Payload)
	return m.With(coap.Block1.Block(b))
}
