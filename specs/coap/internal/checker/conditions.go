package checker

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/reports"
)

// NoTag starts an entity-tag that a client has made up, and that no state has.
const NoTag = "\x00stale"

// mayHaveTag reports whether a state may have an entity-tag. One state may have several in turn.
func (cl *client) mayHaveTag(r *resource, s *state, value string) bool {
	known := cl.tags[tag{r, value}]
	return s != absent && !strings.HasPrefix(value, NoTag) && (known == nil || known == s)
}

// validated judges a 2.03, which says that the resource is in the state that has its ETag (RFC 7252, 5.9.1.3).
func (c *Checker) validated(cl *client, r *request, m coap.Message) {
	value, tagged := m.Options.Get(coap.ETag)
	allowed := r.resource.since(r.sent)
	if tagged && !slices.ContainsFunc(allowed, func(s *state) bool { return cl.mayHaveTag(r.resource, s, string(value)) }) {
		c.fail(coap.RuleValid, reports.Corruption, fmt.Sprintf("2.03 only for an ETag of %s", anyOf(allowed)), "2.03 for 0x%x, which is not", value)
	}
}

// judgeWrite holds the code for a PUT or a DELETE against the states that the request may have met (RFC 7252, 5.8.3, 5.8.4 and 5.10.8).
func (c *Checker) judgeWrite(cl *client, r *request, m coap.Message) {
	r.change.refused = !r.repeated // only a second copy can meet the state that the first has left
	met := r.resource.since(r.sent)
	r.change.refused = !r.repeated && m.Code == coap.PreconditionFailed

	tags, onlyIfAbsent := r.Options.Strings(coap.IfMatch), r.Options.Has(coap.IfNoneMatch)
	mayHold := func(s *state) bool {
		matches := func(value string) bool { return cl.mayHaveTag(r.resource, s, value) }
		return (!onlyIfAbsent || s == absent) && (tags == nil || slices.ContainsFunc(tags, matches))
	}
	mayFail := func(s *state) bool { return !mayHold(s) || tags != nil && !slices.Contains(tags, "") }
	name, condition := r.resource.name, "RFC7252-5.10.8-2"
	switch {
	case m.Code.IsSuccess() && !slices.ContainsFunc(met, mayHold):
		c.remark(condition, fmt.Sprintf("4.12, as the condition does not hold while %s is %s", name, anyOf(met)), "%v", m.Code)
	case m.Code == coap.PreconditionFailed && !slices.ContainsFunc(met, mayFail):
		c.remark(condition, fmt.Sprintf("the request performed, as no condition fails while %s is %s", name, anyOf(met)), "%v", m.Code)
	case r.Code == coap.PUT && m.Code == coap.Created && !r.change.state.inBlocks && !slices.Contains(met, absent):
		c.remark(Replaced, fmt.Sprintf("2.04 for a PUT while %s is %s", name, anyOf(met)), "%v", m.Code)
	case r.Code == coap.DELETE && m.Code == coap.NotFound:
		c.remark(Deleted, "2.02 for a DELETE, also of what is not there", "%v", m.Code)
	}
}
