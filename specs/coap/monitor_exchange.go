package coap

import (
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/codec/coap"
)

// request is what a response is judged against. It has no payload.
type request struct {
	coap.Message
	frame    int
	size     int // of its payload
	sound    bool
	answered bool
	// muddled is set when its token was still in use, so that only a piggybacked response is surely its own.
	muddled bool
	// forbiddenBy is the requirement under which it must not be served at all.
	forbiddenBy string
	maxMessage  int // on a stream, the largest that its sender had declared
}

// remember keeps the request in hand under its token.
func (f *flow) remember(sound bool) *request {
	m := f.m
	r := &request{frame: f.e.Frame, size: len(m.Payload), sound: sound, maxMessage: f.from.maxMessage}
	m.Payload = nil
	r.Message = m.Clone()
	earlier := f.from.requests.get(string(m.Token))
	r.muddled = earlier != nil && (!earlier.answered || earlier.muddled && earlier.Type == coap.NON) || f.observed(f.from) != nil
	// An observation goes on after a renewal, though a notification that crossed it has made us lose track.
	r.muddled = r.muddled || earlier != nil && earlier.muddled && earlier.Options.Is(coap.Observe, coap.Register)
	f.from.requests.put(string(m.Token), r)
	return r
}

func (f *flow) request(sound bool) *request {
	r := f.remember(sound)
	if !sound {
		return r
	}
	if r.Options.Has(coap.Size2) {
		f.pass(coap.RuleSizeRequest)
	}
	f.mayCreate(r, f.e.From.Other())
	f.observeRequest(r)
	f.blockRequest(r)
	return r
}

// response judges the response in hand. r is the latest request with its token, if one was seen.
func (f *flow) response(r *request, piggybacked bool) {
	if r == nil {
		return
	}
	m := &f.m
	// Without an Acknowledgement to tie them, a capture may have missed the request that this really answers.
	own := piggybacked || !r.muddled && !r.answered && (!f.w.Captured || f.format.Stream || len(m.Token) > 0)
	if own && r.forbiddenBy != "" && (m.Code.IsSuccess() || !f.format.Stream) {
		f.fail(r.forbiddenBy, "no response to a request in a message that must be rejected")
	}
	f.observeResponse(r, own)
	r.answered = true
	if !own || r.forbiddenBy != "" {
		return
	}
	f.followDeletions(r)
	f.pass("RFC7252-5.3.1-1")
	if r.Type == coap.NON && !f.format.Stream {
		f.pass("RFC7252-4.3-2")
	}
	switch {
	case !m.Code.IsSuccess():
	case !r.sound:
		f.servedAnyway(r)
	default:
		f.success(r)
		f.blockResponse(r)
	}
}

// servedAnyway judges a 2.xx for a request that broke a rule.
func (f *flow) servedAnyway(r *request) {
	for i, o := range r.Options {
		d := coap.Define(r.Code, o.Number)
		switch {
		case d == nil || !o.Number.Critical():
		case len(o.Value) < d.Min || len(o.Value) > d.Max:
			f.fail("RFC7252-5.4.3-1", fmt.Sprintf("4.02 for a %s of %d bytes", d.Name, len(o.Value)))
		case !r.Recognised(i):
			f.fail("RFC7252-5.4.5-2", "4.02 for a second "+d.Name)
		case (o.Number == coap.Block1 || o.Number == coap.Block2) && o.Block().SZX == coap.BERT && !f.format.Stream:
			f.fail("RFC7959-2.2-4", "4.00 for a "+d.Name+" with SZX 7")
		}
	}
}

func (f *flow) success(r *request) {
	m := &f.m
	is := func(codes ...coap.Code) bool { return slices.Contains(codes, m.Code) }
	method := r.Code
	if r.Options.Has(coap.ProxyURI) || r.Options.Has(coap.ProxyScheme) {
		method = coap.Empty // a proxy passes on the code that the origin chose
	}
	switch method {
	case coap.GET:
		f.check("RFC7252-5.8.1-1", is(coap.Content, coap.Valid), "2.05 or 2.03 for a GET")
	case coap.POST:
		f.check("RFC7252-5.8.2-2", is(coap.Created, coap.Changed, coap.Deleted, coap.Continue), "2.01, 2.04 or 2.02 for a POST")
	case coap.DELETE:
		f.check("RFC7252-5.8.4-1", is(coap.Deleted), "2.02 for a DELETE")
	default:
	}
	if tag, ok := m.Options.Get(coap.ETag); ok && m.Code == coap.Valid {
		f.check(coap.RuleValid, slices.Contains(r.Options.Strings(coap.ETag), string(tag)), "2.03 only with an ETag from the request")
	}
	accept, choosy := r.Options.Uint(coap.Accept)
	if format, named := m.Options.Uint(coap.ContentFormat); choosy && named && m.Code == coap.Content && f.broken("RFC7252-5.10.4-1", format == accept) {
		f.fail("RFC7252-5.10.4-1", fmt.Sprintf("Content-Format %d, as Accept asked, or 4.06", accept))
	}
	if b, _ := m.Options.Block(coap.Block2); b.Num == 0 && !b.More && isDiscovery(r) {
		f.links(m.Payload)
	}
}

func isDiscovery(r *request) bool {
	accept, choosy := r.Options.Uint(coap.Accept)
	return r.Code == coap.GET && r.Options.Has(coap.URIPath) && (!choosy || accept == coap.LinkFormat) && r.Options.Path() == coap.WellKnownCore
}

// linkPremises are the rules that a link meets by carrying an attribute soundly.
var linkPremises = map[string][]string{
	"rt": {coap.RuleOneRT}, "if": {coap.RuleOneIF}, "sz": {coap.RuleOneSZ}, "ct": {coap.RuleLinkCT}, "obs": {coap.RuleObsValue, coap.RuleObsRepeated},
}

// links judges the whole of /.well-known/core, whose last part is the message in hand.
func (f *flow) links(document []byte) {
	if f.m.Code != coap.Content {
		return
	}
	if format, named := f.m.Options.Uint(coap.ContentFormat); named && format != coap.LinkFormat {
		f.fail(coap.RuleLinkSyntax, "Content-Format 40, application/link-format")
		return
	}
	links, err := coap.ParseLinks(document)
	if f.broken(coap.RuleLinkSyntax, err == nil) {
		f.w.Illegal(f.e, err)
	}
	for _, l := range links {
		if err := l.Check(); err != nil {
			f.w.Illegal(f.e, err)
			return
		}
		for _, p := range l.Params {
			f.pass(coap.RuleLinkHref)
			f.pass(linkPremises[p.Name]...)
		}
	}
}
