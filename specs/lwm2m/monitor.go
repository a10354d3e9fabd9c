package lwm2m

import (
	"errors"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// The rules that take a request and its response to see.
const (
	ruleNamed       = "LWM2M10-5.2.3.3-1"
	ruleInstanceTLV = "LWM2M10-6.4.3-2"
	ruleTimes       = "LWM2M10-6.4.4-2"
	ruleOldJSON     = "LWM2M12-7.5.6-2"
	ruleReadable    = "LWM2M10-7.3.2.3-2"
	ruleLocation    = "LWM2M10-8.2.4-1"
	ruleCodes       = "LWM2M10-8.5-1"
)

var watched = []string{
	lwm2m.RuleCoAP, lwm2m.RuleConfirmable, lwm2m.RuleContentFormat, lwm2m.RuleEndpoint, lwm2m.RuleLifetime, lwm2m.RuleVersion,
	lwm2m.RuleNoSecurity, lwm2m.RuleMandatory, lwm2m.RuleLinks, lwm2m.RuleBinding, lwm2m.RuleUpdateSecurity, lwm2m.RuleAlternatePath,
	lwm2m.RulePreferred, lwm2m.RuleSendFormat, lwm2m.RuleSingular, lwm2m.RuleTLV, lwm2m.RuleMultipleTLV, lwm2m.RuleJSON, lwm2m.RuleCBOR,
	lwm2m.RuleLwM2MCBOR, lwm2m.RuleSenMLJSON, lwm2m.RuleSenMLCBOR, lwm2m.RuleString, lwm2m.RuleInteger, lwm2m.RuleFloat,
	lwm2m.RuleBoolean, lwm2m.RuleOpaque, lwm2m.RuleObjlnk,
	lwm2m.RuleAttribute, lwm2m.RuleThresholds, lwm2m.RuleArguments,
	ruleNamed, ruleInstanceTLV, ruleTimes, ruleOldJSON, ruleReadable, ruleLocation, ruleCodes, ruleDraftCodes, ruleDraftMapping,
}

// listedCodes are the codes of 8.5 and of the tables of methods, where 4.00 is listed for everything.
var listedCodes = map[lwm2m.Operation][]coap.Code{
	lwm2m.BootstrapRequest:  {coap.Changed, coap.UnsupportedContentFormat, coap.NotFound, coap.MethodNotAllowed}, // the last two from no Bootstrap-Server
	lwm2m.BootstrapFinish:   {coap.Changed, coap.NotAcceptable},
	lwm2m.Register:          {coap.Created, coap.Forbidden, coap.PreconditionFailed},
	lwm2m.Update:            {coap.Changed, coap.NotFound},
	lwm2m.Deregister:        {coap.Deleted, coap.NotFound},
	lwm2m.Read:              {coap.Content, coap.NotAcceptable},
	lwm2m.Observe:           {coap.Content, coap.NotAcceptable},
	lwm2m.CancelObservation: {coap.Content, coap.NotAcceptable},
	lwm2m.Discover:          {coap.Content},
	lwm2m.Write:             {coap.Changed, coap.NotAcceptable, coap.UnsupportedContentFormat},
	lwm2m.PartialUpdate:     {coap.Changed, coap.NotAcceptable, coap.UnsupportedContentFormat},
	lwm2m.Create:            {coap.Created, coap.NotAcceptable, coap.UnsupportedContentFormat},
	lwm2m.WriteAttributes:   {coap.Changed},
	lwm2m.Execute:           {coap.Changed},
	lwm2m.Delete:            {coap.Deleted},
}

func listed(op lwm2m.Operation, code coap.Code) bool {
	switch code {
	case coap.BadRequest, coap.BadOption, coap.Continue, coap.Valid, coap.RequestEntityIncomplete, coap.RequestEntityTooLarge:
		return true // CoAP gives these before LwM2M sees the request
	case coap.Unauthorized, coap.NotFound, coap.MethodNotAllowed:
		if op >= lwm2m.Read {
			return true
		}
	default:
	}
	return code.Class() == 5 || slices.Contains(listedCodes[op], code)
}

// monitor holds the rules that one message, or a request and its response, can
// show. A capture may lack any datagram, so no rule rests on one being absent.
type monitor struct{ w *specs.Watch }

func newMonitor(w *specs.Watch) specs.Monitor { return monitor{w} }

// maxOpen is how many requests of a side the monitor remembers.
const maxOpen = 1024

type flow struct {
	w       *specs.Watch
	secure  bool
	version lwm2m.Version
	open    [2]map[string]openRequest // by token

	e *netem.Event
	m coap.Message
}

type openRequest struct {
	lwm2m.Request
	id uint16
}

func (mon monitor) Flow(nf *netem.Flow) func(*netem.Event) {
	f := &flow{w: mon.w, secure: nf.Secure}
	return func(e *netem.Event) {
		f.e = e
		switch e.Kind {
		case netem.Packet:
			f.packet()
		case netem.Gap:
			f.open, f.version = [2]map[string]openRequest{}, ""
		default:
		}
	}
}

func (f *flow) pass(ids ...string) {
	for _, id := range ids {
		f.w.Pass(f.e.From, id)
	}
}

// mapping returns the requirement under which a rule of 1.0's CoAP mapping is judged: itself only if the flow is known to be of 1.0.
func (f *flow) mapping(id string) string {
	if f.version == lwm2m.V10 {
		return id
	}
	return ruleDraftMapping
}

func (f *flow) broken(id string, ok bool) bool { return f.w.Broken(f.e.From, id, ok) }

func (f *flow) fail(id, acceptable, seen string, args ...any) {
	f.w.Fail(f.e, f.e.From, id, acceptable, seen, args...)
}

func (f *flow) packet() {
	if coap.UDP.Decode(&f.m, f.e.Data) != nil {
		_, err := lwm2m.UDP.Unpack(f.e.From, &f.m, f.e.Data)
		f.w.Illegal(f.e, err)
		return
	}
	f.pass(lwm2m.RuleCoAP)
	if f.m.Code.IsRequest() {
		f.request()
	} else if f.m.Code.IsResponse() {
		f.response()
	}
}

func (f *flow) request() {
	from, m := f.e.From, &f.m
	q := lwm2m.Classify(from, m)
	if f.open[from] == nil || len(f.open[from]) >= maxOpen {
		f.open[from] = map[string]openRequest{}
	}
	f.open[from][string(m.Token)] = openRequest{q, m.ID}
	rs, err := q.Check(m)
	switch {
	case q.Op == lwm2m.Register || q.Op == lwm2m.Update || q.Op == lwm2m.BootstrapRequest:
		f.registration(q.Op, err == nil)
	case q.Op == lwm2m.Send && rs != nil && err == nil:
		f.pass(lwm2m.RuleSendFormat)
	case q.Op == lwm2m.WriteAttributes && err == nil:
		f.attributes()
	case q.Op == lwm2m.Execute && len(m.Payload) > 0 && lwm2m.Legible(m) && err == nil:
		f.pass(lwm2m.RuleArguments)
	}
	if e, ok := errors.AsType[*codec.Error](err); ok && draftOf(e.Rule) != "" {
		f.fail(f.mapping(e.Rule), "a well-formed packet", "%s: %s", e.Field, e.Reason)
	} else if err != nil {
		f.w.Illegal(f.e, err)
	} else if q.Op != lwm2m.Unknown {
		f.pass(f.mapping(lwm2m.RuleConfirmable))
		f.values(rs)
	}
}

// attributes passes the rules that a Write-Attributes has met by being read.
func (f *flow) attributes() {
	f.pass(lwm2m.RuleAttribute)
	written, _ := lwm2m.ParseAttributes(f.m.Options.Strings(coap.URIQuery))
	set := lwm2m.Attributes{}.With(written)
	_, upper := set[lwm2m.GreaterThan]
	_, lower := set[lwm2m.LessThan]
	if upper && lower {
		f.pass(lwm2m.RuleThresholds)
	}
}

func (f *flow) registration(op lwm2m.Operation, sound bool) {
	r, _ := lwm2m.ParseRegistration(op, &f.m)
	if op == lwm2m.Register {
		f.version = r.Version
	}
	premise := func(id string, met bool) {
		if met && sound {
			f.pass(id)
		}
	}
	register, lists := op == lwm2m.Register, r.Objects != nil
	premise(lwm2m.RuleEndpoint, register && r.Version == lwm2m.V10)
	premise(lwm2m.RuleLifetime, register)
	premise(lwm2m.RuleVersion, register)
	premise(lwm2m.RuleBinding, r.Binding != "")
	premise(lwm2m.RulePreferred, r.Preferred != "")
	premise(lwm2m.RuleLinks, lists)
	premise(lwm2m.RuleNoSecurity, lists && register)
	premise(lwm2m.RuleMandatory, lists && register && r.Profiles == nil)
	premise(lwm2m.RuleUpdateSecurity, lists && !register)
	premise(f.mapping(lwm2m.RuleAlternatePath), lists && r.Objects.Root != "")
	if op == lwm2m.BootstrapRequest && !f.secure && f.broken(ruleNamed, r.Endpoint != "") {
		f.fail(ruleNamed, "the parameter ep", "a Bootstrap-Request without it")
	}
}

// values passes the rules that a payload has met by being read.
func (f *flow) values(rs lwm2m.Records) {
	if len(rs) == 0 {
		return
	}
	t, _ := lwm2m.MediaTypeOf(&f.m)
	f.pass(lwm2m.RuleContentFormat, t.Rule())
	for _, r := range rs {
		if def, known := lwm2m.Core.Resource(r.Path); known && r.Value.Type != lwm2m.None {
			f.pass(def.Type.Rule())
			if t == lwm2m.TLV && def.Is(lwm2m.Multiple) {
				f.pass(lwm2m.RuleMultipleTLV)
			}
		}
	}
	if f.e.From == codec.Client && f.version > lwm2m.V10 && f.broken(ruleOldJSON, t != lwm2m.JSON) {
		f.fail(ruleOldJSON, "another format, or 4.06", "a client of %s used the JSON of 1.0", f.version)
	}
}

func (f *flow) response() {
	m, open := &f.m, f.open[f.e.From.Other()]
	q, known := open[string(m.Token)]
	if !known || m.Type == coap.ACK && m.ID != q.id {
		return
	}
	if !m.Options.Has(coap.Observe) {
		delete(open, string(m.Token))
	}
	codes := ruleDraftCodes
	if f.version == lwm2m.V10 {
		codes = ruleCodes
	}
	if listedCodes[q.Op] != nil && f.broken(codes, listed(q.Op, m.Code) || f.version >= lwm2m.V12 && m.Code == coap.Conflict) {
		f.fail(codes, "a code that is listed for "+q.Op.String(), "%v", m.Code)
	}
	switch {
	case q.Op == lwm2m.Register && m.Code == coap.Created:
		if location := m.Options.Location(); f.broken(f.mapping(ruleLocation), strings.HasPrefix(location, "/rd/")) {
			f.fail(f.mapping(ruleLocation), "a location under /rd", "%s", codec.Brief(location))
		}
	case q.Op == lwm2m.Discover && m.Code == coap.Content && len(m.Payload) > 0 && lwm2m.Legible(m):
		if f.broken(lwm2m.RuleContentFormat, m.Options.Is(coap.ContentFormat, coap.LinkFormat)) {
			f.fail(lwm2m.RuleContentFormat, "links, labelled as such", "another Content-Format, or none")
		}
	case q.Op.Reads() && m.Code == coap.Content && lwm2m.Legible(m):
		f.content(q.Request)
	}
}

func (f *flow) content(q lwm2m.Request) {
	t, _ := lwm2m.MediaTypeOf(&f.m)
	rs, err := lwm2m.Core.Content(&f.m, q.Path)
	if _, core := lwm2m.Core[q.Path.Object()]; errors.Is(err, lwm2m.ErrFormat) && core {
		f.fail(lwm2m.RuleContentFormat, "one of LwM2M's formats", "%v", t)
	}
	if err != nil || len(rs) == 0 {
		f.w.Illegal(f.e, err)
		return
	}
	f.values(rs)
	some := func(test func(lwm2m.Record) bool) bool { return slices.ContainsFunc(rs, test) }
	if t == lwm2m.TLV && q.Path.Level == lwm2m.ObjectLevel &&
		f.broken(ruleInstanceTLV, !some(func(r lwm2m.Record) bool { return r.Path.Instance() == lwm2m.MaxID })) {
		f.fail(ruleInstanceTLV, "an Object Instance TLV around the Resources", "Resources with none, for %v", q.Path)
	}
	if t == lwm2m.JSON && q.Op == lwm2m.Read && f.broken(ruleTimes, !some(func(r lwm2m.Record) bool { return r.Time != 0 })) {
		f.fail(ruleTimes, "no time in the answer to a Read", "a time, for %v", q.Path)
	}
	i := slices.IndexFunc(rs, func(r lwm2m.Record) bool {
		def, _ := lwm2m.Core.Resource(r.Path)
		return def.Is(lwm2m.Executable) || r.Path == lwm2m.Package
	})
	if q.Path.Level < lwm2m.ResourceLevel && f.broken(ruleReadable, i < 0) {
		f.fail(ruleReadable, "only Resources that can be read", "%v among them", rs[i].Path)
	}
}
