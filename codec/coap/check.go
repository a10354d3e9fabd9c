package coap

import (
	"unicode/utf8"

	"github.com/mqdrill/mqdrill/codec"
)

// The requirements that [Format.Check] applies.
const (
	RuleUndefinedOption = "RFC7252-5.4-1"
	RuleRepeatedOption  = "RFC7252-5.4.5-1"
	RuleNoPayload       = "RFC7252-5.5-1"
	RuleDiagnostic      = "RFC7252-5.5.2-1"
	RuleValid           = "RFC7252-5.9.1.3-1"
	RuleOptionValue     = "RFC7252-5.10-1"
	RuleDotPath         = "RFC7252-5.10.1-1"
	RuleProxyURIAlone   = "RFC7252-5.10.2-4"
	RuleOneETag         = "RFC7252-5.10.6.1-1"
	RuleDotLocation     = "RFC7252-5.10.7-2"
	RuleErrorObserve    = "RFC7641-4.2-8"
	RuleOneBlock        = "RFC7959-2.1-2"
	RuleRequestMore     = "RFC7959-2.2-1"
	RuleReservedSZX     = "RFC7959-2.2-3"
	RuleFullBlock       = "RFC7959-2.3-1"
	RuleContinueBlock2  = "RFC7959-2.3-3"
	RuleIfNoneMatch     = "RFC7959-2.10-1"
	RuleSizeRequest     = "RFC7959-4-1"
	RuleOneSize         = "RFC7959-4-3"
)

// Kind is the format of an option's value (RFC 7252, 3.2).
type Kind uint8

// The formats. An option that is empty is opaque, with a length of 0.
const (
	Opaque Kind = iota
	Integer
	Text
)

// Definition is an option's row in its standard's table.
type Definition struct {
	Name                string
	Kind                Kind
	Min, Max            int // the value's length in bytes
	Repeatable          bool
	Requests, Responses bool // where it may appear
}

var definitions = [...]*Definition{
	IfMatch:       {"If-Match", Opaque, 0, 8, true, true, false},
	URIHost:       {"Uri-Host", Text, 1, 255, false, true, false},
	ETag:          {"ETag", Opaque, 1, 8, true, true, true},
	IfNoneMatch:   {"If-None-Match", Opaque, 0, 0, false, true, false},
	Observe:       {"Observe", Integer, 0, 3, false, true, true},
	URIPort:       {"Uri-Port", Integer, 0, 2, false, true, false},
	LocationPath:  {"Location-Path", Text, 0, 255, true, false, true},
	URIPath:       {"Uri-Path", Text, 0, 255, true, true, false},
	ContentFormat: {"Content-Format", Integer, 0, 2, false, true, true},
	MaxAge:        {"Max-Age", Integer, 0, 4, false, false, true},
	URIQuery:      {"Uri-Query", Text, 0, 255, true, true, false},
	Accept:        {"Accept", Integer, 0, 2, false, true, false},
	LocationQuery: {"Location-Query", Text, 0, 255, true, false, true},
	Block2:        {"Block2", Integer, 0, 3, false, true, true},
	Block1:        {"Block1", Integer, 0, 3, false, true, true},
	Size2:         {"Size2", Integer, 0, 4, false, true, true},
	ProxyURI:      {"Proxy-Uri", Text, 1, 1034, false, true, false},
	ProxyScheme:   {"Proxy-Scheme", Text, 1, 255, false, true, false},
	Size1:         {"Size1", Integer, 0, 4, false, true, true},
	NoResponse:    {"No-Response", Integer, 0, 1, false, true, false},
}

var signalDefinitions = map[Code]map[Number]*Definition{
	CSM:     {MaxMessageSize: {Name: "Max-Message-Size", Kind: Integer, Max: 4}, BlockWiseTransfer: {Name: "Block-Wise-Transfer"}},
	Ping:    {Custody: {Name: "Custody"}},
	Pong:    {Custody: {Name: "Custody"}},
	Release: {AlternativeAddress: {Name: "Alternative-Address", Kind: Text, Min: 1, Max: 255, Repeatable: true}, HoldOff: {Name: "Hold-Off", Kind: Integer, Max: 3}},
	Abort:   {BadCSMOption: {Name: "Bad-CSM-Option", Kind: Integer, Max: 2}},
}

// Define returns what an option is in a message with this code, or nil if it is unknown.
func Define(in Code, n Number) *Definition {
	if in.IsSignal() {
		return signalDefinitions[in][n]
	}
	if int(n) < len(definitions) {
		return definitions[n]
	}
	return nil
}

// Recognised reports whether a recipient may act on m.Options[i]. It must treat an
// option that is misplaced, too long, too short or repeated as unknown (RFC 7252, 5.4).
func (m *Message) Recognised(i int) bool {
	d := Define(m.Code, m.Options[i].Number)
	return d != nil && !m.misplaced(d) && d.fits(m.Options[i].Value) && !m.supernumerary(i, d)
}

func (d *Definition) fits(value []byte) bool { return len(value) >= d.Min && len(value) <= d.Max }

func (m *Message) misplaced(d *Definition) bool {
	return m.Code.IsRequest() && !d.Requests || m.Code.IsResponse() && !d.Responses
}

func (m *Message) supernumerary(i int, d *Definition) bool {
	n := m.Options[i].Number
	return i > 0 && m.Options[i-1].Number == n && (!d.Repeatable || n == ETag && m.Code.IsResponse())
}

// Check returns the first rule that the sender of a decoded message broke, or nil.
func (f Format) Check(m *Message) (first error) {
	f.Faults(m, func(err error) {
		if first == nil {
			first = err
		}
	})
	return first
}

// Faults reports every rule that the sender of a decoded message broke.
func (f Format) Faults(m *Message, report func(error)) {
	for i := range m.Options {
		if err := m.checkOption(i); err != nil {
			report(err)
		} else if !m.Code.IsSignal() && m.Code != Empty {
			if err := f.checkMeaning(m, m.Options[i]); err != nil {
				report(err)
			}
		}
	}
	switch c, payload := m.Code, len(m.Payload) > 0; {
	case c == Valid && (payload || !m.Options.Has(ETag)):
		report(codec.Errorf(RuleValid, "2.03 Valid", "needs an ETag and no payload"))
	case payload && (c == GET || c == DELETE || c == Continue):
		report(codec.Errorf(RuleNoPayload, "Payload", "%v is not defined to have one", c))
	case payload && (c.IsSignal() || c.IsError() && !m.Options.Has(ContentFormat) && !m.Options.Has(Block2)) && !utf8.Valid(m.Payload):
		report(codec.Errorf(RuleDiagnostic, "Payload", "the diagnostic text is not UTF-8"))
	}
}

// checkOption holds an option to its definition.
func (m *Message) checkOption(i int) error {
	o := m.Options[i]
	d := Define(m.Code, o.Number)
	switch {
	case d == nil || m.Code == Empty:
		return nil
	case m.misplaced(d):
		return codec.Errorf(RuleUndefinedOption, d.Name, "is not defined for %v", m.Code)
	case !d.fits(o.Value):
		return codec.Errorf(RuleOptionValue, d.Name, "has %d bytes, not %d to %d", len(o.Value), d.Min, d.Max)
	case d.Kind == Text && !utf8.Valid(o.Value):
		return codec.Errorf(RuleOptionValue, d.Name, "is not UTF-8")
	case !m.supernumerary(i, d):
		return nil
	}
	rule := RuleRepeatedOption
	switch d {
	case definitions[ETag]:
		rule = RuleOneETag
	case definitions[Block1], definitions[Block2]:
		rule = RuleOneBlock
	case definitions[Size1], definitions[Size2]:
		rule = RuleOneSize
	}
	return codec.Errorf(rule, d.Name, "appears more than once")
}

// checkMeaning holds an option's value against the rest of its message.
func (f Format) checkMeaning(m *Message, o Option) error {
	dots := string(o.Value) == "." || string(o.Value) == ".."
	switch n := o.Number; {
	case n == URIPath && dots:
		return codec.Errorf(RuleDotPath, n.String(), "is %q", o.Value)
	case n == LocationPath && dots:
		return codec.Errorf(RuleDotLocation, n.String(), "is %q", o.Value)
	case n == ProxyURI && len(m.Options.Only(URIHost, URIPort, URIPath, URIQuery)) > 0:
		return codec.Errorf(RuleProxyURIAlone, n.String(), "comes with Uri-* options")
	case n == Observe && m.Code.IsResponse() && !m.Code.IsSuccess():
		return codec.Errorf(RuleErrorObserve, n.String(), "is present in %v", m.Code)
	case n == Size2 && m.Code.IsRequest() && o.Uint() != 0:
		return codec.Errorf(RuleSizeRequest, n.String(), "is %d in a request, not 0", o.Uint())
	case n == Block1 || n == Block2:
		return f.checkBlock(m, n, o.Block())
	}
	return nil
}

func (f Format) checkBlock(m *Message, n Number, b Block) error {
	descriptive := (n == Block1) == m.Code.IsRequest()
	switch {
	case b.SZX == BERT && !f.Stream:
		return codec.Errorf(RuleReservedSZX, n.String(), "SZX 7 is reserved")
	case descriptive && b.More && !b.Filled(len(m.Payload)):
		return codec.Errorf(RuleFullBlock, n.String(), "is %v, but the payload has %d bytes", b, len(m.Payload))
	case descriptive && n == Block1 && b.Num > 0 && m.Options.Has(IfNoneMatch):
		return codec.Errorf(RuleIfNoneMatch, "If-None-Match", "is present with block %d", b.Num)
	case !descriptive && n == Block2 && b.More:
		return codec.Errorf(RuleRequestMore, n.String(), "has the M bit set in a request")
	case !descriptive && n == Block1 && b.More && m.Options.Has(Block2):
		return codec.Errorf(RuleContinueBlock2, "Block2", "is present while Block1 asks for more")
	}
	return nil
}
