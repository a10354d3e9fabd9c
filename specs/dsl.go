package specs

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/callsite"
)

// DSL writes specs whose bodies take a protocol's own session type S.
// As in Ginkgo, the body of a Describe runs later: when its suite's specs are first asked for.
type DSL[S any] struct {
	session  func(*Session) S
	shared   bool
	suites   []*Suite
	sections []section

	// While the body of a Describe runs, these are the suite and the heading that it adds to.
	suite   *Suite
	heading string
}

type section struct {
	heading string
	body    func()
}

// NewDSL returns the words with which to add specs to a suite.
func NewDSL[S any](suite *Suite, session func(*Session) S) *DSL[S] {
	d := &DSL[S]{session: session}
	d.AddTo(suite)
	return d
}

// NewSharedDSL returns the words with which to write specs once for several versions of a protocol.
// A spec belongs to each suite in which it cites something, unless [Traits.In] names its versions.
func NewSharedDSL[S any](session func(*Session) S) *DSL[S] {
	return &DSL[S]{session: session, shared: true}
}

// AddTo gives the specs of a shared DSL to a suite, which it returns.
func (d *DSL[S]) AddTo(suite *Suite) *Suite {
	d.suites = append(d.suites, suite)
	var done int
	suite.contents.sources = append(suite.contents.sources, func() {
		d.suite = suite
		for ; done < len(d.sections); done++ {
			d.Describe(d.sections[done].heading, d.sections[done].body)
		}
		d.suite = nil
	})
	return suite
}

// Describe groups the specs that body adds under a section of the standard. It
// returns true, so that it can stand at the top of a file as `var _ = Describe(...)`.
func (d *DSL[S]) Describe(heading string, body func()) bool {
	if d.suite == nil {
		d.sections = append(d.sections, section{heading, body})
		return true
	}
	outer := d.heading
	d.heading = cmp.Or(d.suite.Headings[heading], heading)
	body()
	d.heading = outer
	return true
}

// Suite returns, in the body of a Describe, the suite that it is adding to.
func (d *DSL[S]) Suite() *Suite { return d.suite }

// Spec adds a spec of a server. The slug never changes, and the title says what a sound target does.
func (d *DSL[S]) Spec(slug, title string, traits Traits, body func(S)) {
	d.add(Spec{ID: slug, Title: title, Side: codec.Server, Traits: traits, callers: callsite.Stack(), Body: d.wrap(body)})
}

// ClientSpec adds a spec of a device, or any client, that connects to us.
func (d *DSL[S]) ClientSpec(slug, title string, traits Traits, body func(S)) {
	d.add(Spec{ID: slug, Title: title, Side: codec.Client, Traits: traits, callers: callsite.Stack(), Body: d.wrap(body)})
}

func (d *DSL[S]) wrap(body func(S)) func(*Session) {
	return func(s *Session) {
		words, kept := s.words.(S)
		if !kept || !s.device.handedOn {
			words = d.session(s)
		}
		s.words = words
		body(words)
	}
}

func (d *DSL[S]) add(spec Spec) {
	suite := d.suite
	if suite == nil { // it stands outside any Describe
		d.Describe("", func() { d.add(spec) })
		return
	}
	spec.Suite, spec.ID, spec.Section, spec.shared = suite, suite.Name+"/"+spec.ID, d.heading, d.shared
	spec.Cited, spec.Enforced, spec.Secondary = d.resolve(spec.Cited), d.resolve(spec.Enforced), d.resolve(spec.Secondary)
	if d.shared && len(spec.Cited) == 0 || spec.Versions != nil && !slices.Contains(spec.Versions, suite.Version) {
		return
	}
	if spec.Side == codec.Client && spec.Action == "" && len(suite.Actions) > 0 {
		spec.Action = suite.Actions[0].Name
	}
	suite.contents.add(&spec)
}

// resolve leaves out the ids of other versions. One that no version has stays, for spectest.Prove to report.
func (d *DSL[S]) resolve(written []string) []string {
	return slices.DeleteFunc(d.suite.ids(written), func(id string) bool {
		return !d.suite.has(id) && slices.ContainsFunc(d.suites, func(other *Suite) bool { return other.has(id) })
	})
}

// ids splits requirement ids as specs write them, and leaves out those that name another suite.
func (s *Suite) ids(written []string) (ids []string) {
	for _, text := range written {
		for id := range strings.FieldsSeq(text) {
			if suite, own, qualified := strings.Cut(id, ":"); qualified && !s.has(id) {
				if id = own; suite != s.Name {
					continue
				}
			}
			if !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

func (s *Suite) has(id string) bool {
	_, ok := s.Catalogue.Lookup(id)
	return ok
}

// contents is a suite's specs, in the order of the standard's sections, and the DSLs that may still add to them.
type contents struct {
	sources []func()
	specs   []*Spec
}

// declaring is held while the bodies of Describe run, as suites share DSLs.
var declaring sync.Mutex

// declared returns the suite's specs. The caller must not change the slice.
func (s *Suite) declared() []*Spec {
	declaring.Lock()
	defer declaring.Unlock()
	c := &s.contents
	before := len(c.specs)
	for _, source := range c.sources {
		source()
	}
	if len(c.specs) > before {
		c.specs = slices.SortedStableFunc(slices.Values(c.specs), func(a, b *Spec) int {
			return cmp.Or(cmp.Compare(b.Side, a.Side), slices.Compare(a.order, b.order))
		})
	}
	return c.specs
}

func (c *contents) add(spec *Spec) {
	if n := len(c.specs); n > 0 && c.specs[n-1].Section == spec.Section {
		spec.order = c.specs[n-1].order
	} else {
		spec.order = sectionOrder(spec.Section)
	}
	c.specs = append(c.specs, spec)
}

var numberPattern = regexp.MustCompile(`\d+(\.\d+)*`)

// sectionOrder reads the numbers of a heading such as "3.1.2 Flags" or "RFC 7252 4.2 Reliability".
func sectionOrder(heading string) []int {
	var order []int
	for _, number := range numberPattern.FindAllString(heading, 2) {
		for digits := range strings.SplitSeq(number, ".") {
			n, _ := strconv.Atoi(digits)
			order = append(order, n)
		}
		if len(order) != 1 || order[0] < 1000 { // only a document's number is followed by a section's
			break
		}
	}
	return order
}
