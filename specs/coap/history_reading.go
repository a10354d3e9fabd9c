package coap

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs/coap/internal/checker"
)

// dressing is an option of a step that must make no difference to whether its GET is served.
type dressing struct {
	key, requirement, what string
	apply                  func(c *client, m coap.Message, step history.Step) coap.Message
}

var dressings = []dressing{
	{"elective", "RFC7252-5.4.1-1", "an unknown elective option", func(_ *client, m coap.Message, _ history.Step) coap.Message {
		return m.With(unknownElective.Text("x"))
	}},
	{"padded", "RFC7252-3.2-2", "leading zeros in Block2", func(_ *client, m coap.Message, _ history.Step) coap.Message {
		if n, asked := m.Options.Uint(coap.Block2); asked {
			return m.With(coap.Block2.Bytes([]byte{0, 0, byte(n)}))
		}
		return m
	}},
	{"validates", "RFC7252-5.4.5-2", "several ETags", func(c *client, m coap.Message, _ history.Step) coap.Message {
		tags := c.tags[m.Options.Path()]
		return m.With(coap.ETag.Each(append([]string{checker.NoTag}, tags[max(len(tags)-2, 0):]...)...)...)
	}},
	{"token", "RFC7252-5.3.1-5", "a token of another length", func(c *client, m coap.Message, step history.Step) coap.Message {
		if length := step.Int("token", 0); !c.tokenLengths[length] { // a second short one might be the same
			c.tokenLengths[length], m.Token = true, append([]byte{}, chance.Bytes(c.s.Rand, length)...)
		}
		return m
	}},
	{"itself", "RFC7252-5.7.2-2", "a Proxy-Uri that names the server", func(c *client, m coap.Message, _ history.Step) coap.Message {
		uri := c.s.Target.Scheme.Name + "://" + c.Info().Server.String() + m.Options.Target()
		return m.Without(coap.URIPath, coap.URIQuery).With(coap.ProxyURI.Text(uri))
	}},
}

// get reads a resource. With the option from, it starts at the block that holds that byte.
func (c *client) get(path string, step history.Step) {
	e := errand{request: getFor(path, step), twice: step.Has("twice"), repeated: step.Text("repeated"), slow: resourceOf(step) == slow}
	if step.Has("non-confirmable") && !c.s.format.Stream {
		e.request.Type = coap.NON
	}
	if step.Has("split") && c.s.format.Stream {
		c.Aim(netem.Split(netem.From(codec.Client, ""), 1).Optional())
	}
	e.then = func(m coap.Message) {
		if tag, tagged := m.Options.Get(coap.ETag); tagged && m.Code == coap.Content && !step.Has("from") {
			c.tags[path] = append(c.tags[path], string(tag))
		}
		c.download(path, m, step, nil)
	}
	if step.Has("from") {
		e.request = e.request.With(coap.Block2.Block(coap.BlockAt(step.Int("from", 0), sizeOf(step))))
		c.ask(&e)
		return
	}
	c.askDressed(e, step)
}

func (c *client) askDressed(e errand, step history.Step) {
	c.askWearing(slices.DeleteFunc(slices.Clone(dressings), func(d dressing) bool { return !step.Has(d.key) }), e, step, func() {})
}

// askWearing makes a request in some dressings. If it is turned down, it is made again without the last, which is to blame if that one is served.
func (c *client) askWearing(worn []dressing, e errand, step history.Step, served func()) {
	dressed := e
	for _, d := range worn {
		dressed.request = d.apply(c, dressed.request, step)
	}
	dressed.tolerant = true
	dressed.then = func(m coap.Message) {
		if last := len(worn) - 1; last >= 0 && is(coap.BadRequest, coap.BadOption, coap.ProxyingNotSupported)(m) {
			blame := func() {
				c.p.remark(worn[last].requirement, "a GET served as well with "+worn[last].what, "%s", c.s.show(m))
			}
			c.askWearing(worn[:last], e, step, blame)
			return
		}
		if m.Code.IsSuccess() {
			served()
		}
		if e.tolerant || !c.refused(e.request, m) {
			e.then(m)
		}
	}
	c.ask(&dressed)
}

// download fetches the blocks that follow a first one, until the resource is seen to have changed. If all of them come, whole gets them as one message.
func (c *client) download(path string, first coap.Message, step history.Step, whole func(coap.Message)) {
	c.downloads[path]++
	turn, joined := c.downloads[path], first
	joined.Payload = nil
	var after func(last coap.Message)
	after = func(last coap.Message) {
		b, _ := last.Options.Block(coap.Block2)
		end, szx := b.Offset()+len(last.Payload), plain(b.SZX)
		joined.Payload = append(joined.Payload, last.Payload...)
		if step.Has("shrinks") && !step.Has("block") && !step.Has("from") { // a size that has been agreed stays
			szx = min(szx, szxOf(step.Int("shrinks", 0)))
		}
		switch {
		case last.Code != first.Code || changed(first, last):
		case !b.More && whole != nil && end == len(joined.Payload):
			whole(joined)
		case b.More && last.Code.IsSuccess() && end < largestState && b.Filled(len(last.Payload)) && end > b.Offset():
			request := get(path, coap.Block2.Block(coap.BlockAt(end, szx)))
			c.ask(&errand{request: request, then: after, tolerant: whole != nil, foreign: whole != nil, wanted: func() bool { return c.downloads[path] == turn }})
		}
	}
	c.goOn(step.Has("pause"), func() { after(first) })
}

// read fetches a resource that the history has not created. Only an ETag would show that it has changed between two blocks.
func (c *client) read(request coap.Message, step history.Step, whole func(coap.Message)) {
	c.askDressed(errand{request: request, tolerant: true, foreign: true, then: func(m coap.Message) {
		if isTagged(m) || !hasMore(coap.Block2)(m) {
			c.download(request.Options.Target(), m, history.Step{}, whole)
		}
	}}, step)
}

// list reads the server's links, whose form the monitor judges.
func (c *client) list(then func([]coap.Link)) {
	if c.s.Values.Text(discovery) == "false" {
		return
	}
	c.read(get(coap.WellKnownCore), history.Step{}, func(m coap.Message) {
		links, err := coap.ParseLinks(m.Payload)
		if m.Code == coap.Content && err == nil {
			then(links)
		}
		if m.Code != coap.NotFound {
			return
		}
		spelt := get(coap.WellKnownCore, authority(c.Info().Server)...)
		c.ask(&errand{request: spelt, tolerant: true, then: func(again coap.Message) {
			if again.Code == coap.Content {
				c.p.remark("RFC7252-5.4.4-2", "the same answer as with Uri-Host and Uri-Port spelt out", "%s", c.s.show(m))
			} else {
				c.p.remark("RFC7252-7.2-1", "links in "+coap.WellKnownCore, "%s", c.s.show(m))
			}
		}})
	})
}

// filters make a query from a link, or return "" if it has nothing to ask by. None asks by size, which may change and change back.
var filters = map[string]func(coap.Link) string{
	"type":             func(l coap.Link) string { return filterBy(l, "rt", func(value string) string { return value }) },
	"interface-prefix": func(l coap.Link) string { return filterBy(l, "if", prefixOf) },
	"padded-format":    func(l coap.Link) string { return filterBy(l, "ct", func(value string) string { return "0" + value }) },
	"target":           func(l coap.Link) string { return "href=" + l.Target },
	"target-prefix":    func(l coap.Link) string { return "href=" + prefixOf(l.Target) },
}

func filterBy(l coap.Link, name string, pattern func(value string) string) string {
	list, _ := l.Get(name)
	values := strings.Fields(list)
	if len(values) == 0 {
		return ""
	}
	return name + "=" + pattern(values[len(values)-1])
}

// discover reads the server's links and, with a filter, asks for some of them.
func (c *client) discover(step history.Step) {
	c.list(func(before []coap.Link) {
		var queries []string
		for _, l := range localLinks(before) {
			if build := filters[step.Text("filter")]; build != nil && build(l) != "" {
				queries = append(queries, build(l))
			}
		}
		if len(queries) == 0 {
			return
		}
		filter := queries[step.Int("link", 0)%len(queries)]
		c.read(get(coap.WellKnownCore, coap.URIQuery.Text(filter)), history.Step{}, func(m coap.Message) {
			c.list(func(after []coap.Link) { c.judgeQuery(compareLinks(filter, before, m, after)) })
		})
	})
}

// judgeQuery accepts the links that match, or all of them, as filtering is optional (RFC 6690, 4.1).
func (c *client) judgeQuery(q query) {
	const id = "RFC6690-4.1-2"
	acceptable := "the links that match ?" + q.filter + ", or all of them"
	switch {
	case is(coap.BadRequest, coap.BadOption)(q.response), q.response.Code == coap.NotFound && len(q.matching) > 0:
		c.p.remark(id, acceptable, "%s", c.s.show(q.response))
	case q.response.Code == coap.Content && !slices.Equal(q.returned, q.matching) && !slices.Equal(q.returned, q.all):
		c.p.remark(id, acceptable, "%v, where %v match", q.returned, q.matching)
	}
}

// browse reads one of the resources that the server lists or the profile names, or a path at which nothing is.
func (c *client) browse(step history.Step) {
	if step.Has("absent") {
		path := "/" + c.s.Name("absent") + "/b/c"
		c.read(get(path), history.Step{}, func(m coap.Message) { c.judgeBrowsed(coap.Link{Target: path}, false, m) })
		return
	}
	c.list(func(all []coap.Link) {
		links := slices.DeleteFunc(localLinks(all), func(l coap.Link) bool { return l.Target == c.s.Values.Text(separatePath) })
		listed := len(links)
		links = append(links, coap.Link{Target: cmp.Or(c.s.Values.Text(uncacheablePath), c.s.anyPath())})
		i := step.Int("link", 0) % len(links)
		c.read(get(links[i].Target), step, func(m coap.Message) { c.judgeBrowsed(links[i], i < listed, m) })
	})
}

// judgeBrowsed holds a whole response to what its link and the profile say of the resource.
func (c *client) judgeBrowsed(l coap.Link, listed bool, m coap.Message) {
	p := c.p
	if m.Code.IsError() && repeatsCode(m) {
		p.remark("RFC7252-5.5.2-2", "no payload, or one that says more than the code", "%s", p.show(m))
	}
	if m.Code != coap.Content {
		return
	}
	if m.Options.Is(coap.MaxAge, coap.DefaultMaxAge) {
		p.remark("RFC7252-5.4.4-1", "no Max-Age of 60, which is its default", "%s", p.show(m))
	}
	if l.Target == p.Values.Text(uncacheablePath) && maxAge(m) > 0 {
		p.remark("RFC7252-5.6.1-1", "Max-Age 0 for "+l.Target, "%s", p.show(m))
	}
	if listed && len(m.Payload) > mtu && !l.Has("sz") {
		p.remark("RFC6690-3.3-1", "an sz attribute", "%s, for %d bytes", l, len(m.Payload))
	}
	if m.Options.Is(coap.ContentFormat, coap.LinkFormat) {
		_, err := coap.ParseLinks(m.Payload)
		if err != nil {
			p.remark(coap.RuleLinkSyntax, "a document in the link format at "+l.Target, "%v", err)
		}
	}
}
