package stomp

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
)

// wellFormed passes what the decoder has checked, and judges what else one frame can show.
func (c *flow) wellFormed(f stomp.Frame) {
	from := c.e.From
	if !c.w.Judges[from] || !c.v.Defines(from, f.Command) {
		return
	}
	c.pass("STOMP-frames-1")
	for r := range c.v.Required(f.Command) {
		c.pass(r.Rule)
	}
	c.headerText(f)
	if from == server {
		c.pass(stomp.RuleServerCommand)
	} else if c.v == stomp.V10 {
		c.pass(stomp.RuleClientCommand)
	}
	if !f.Command.Carries() && (c.v > stomp.V10 || f.Command == stomp.Receipt) {
		c.pass(stomp.RuleBody)
	}
	switch f.Command {
	case stomp.Connect, stomp.Stomp, stomp.Connected:
		if f.Has(stomp.HeaderHeartBeat) {
			c.pass(stomp.RuleHeartBeat)
		}
	case stomp.Subscribe:
		if f.Has(stomp.HeaderAck) {
			c.pass(stomp.RuleAckMode)
		}
	case stomp.Unsubscribe:
		c.pass(stomp.RuleUnsubscribe)
	case stomp.Error:
		if c.broken("STOMP-error-2", f.Has(stomp.HeaderMessage)) {
			c.fail("STOMP-error-2", "a message header", "an ERROR without one")
		}
	default:
	}
	if len(f.Body) > 0 && f.Command.Carries() {
		c.body(f)
	}
}

func (c *flow) headerText(f stomp.Frame) {
	plain, empty, special := true, false, false
	for _, h := range f.Headers {
		empty = empty || h.Value == ""
		plain = plain && isASCII(h.Name)
		for i := range len(h.Value) {
			b := h.Value[i]
			plain, special = plain && b < utf8.RuneSelf, special || b == ':' || b == '\\' || b == '\n'
		}
	}
	if c.v == stomp.V10 {
		if c.e.From == client && c.broken("STOMP-frames-7", plain && !empty) {
			c.fail("STOMP-frames-7", "headers of ASCII, each with a value", "%s with one that is empty or is not ASCII", f.Command)
		}
		return
	}
	if !plain {
		c.pass(stomp.RuleUTF8)
	}
	if special && !f.Command.Opens() && f.Command != stomp.Connected {
		c.pass(stomp.RuleUnescaped)
	}
}

func isASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}

func (c *flow) body(f stomp.Frame) {
	if c.broken("STOMP-content-length-3", f.Has(stomp.HeaderContentLength)) {
		c.fail("STOMP-content-length-3", "a content-length with a body", "%s without one", f.Command)
	} else {
		c.pass(stomp.RuleLength)
	}
	// A broker cannot know a message's type better than its sender did.
	if f.Command == stomp.Message || c.v == stomp.V10 {
		return
	}
	contentType, typed := f.Lookup(stomp.HeaderContentType)
	if c.broken("STOMP-content-type-1", typed) {
		c.fail("STOMP-content-type-1", "a content-type with a body", "%s without one", f.Command)
		return
	}
	media, parameters, _ := strings.Cut(strings.ToLower(contentType), ";")
	kind, subtype, _ := strings.Cut(strings.TrimSpace(media), "/")
	if c.broken("STOMP-content-type-2", isToken(kind) && isToken(subtype)) {
		c.fail("STOMP-content-type-2", "a MIME type", "content-type %s", codec.Brief(contentType))
		return
	}
	_, charset, named := strings.Cut(parameters, "charset=")
	switch {
	case kind == "text":
		valid := utf8.Valid(f.Body)
		if c.broken("STOMP-content-type-4", named || valid) {
			c.fail("STOMP-content-type-4", "UTF-8, or a charset", "%s with neither", codec.Brief(media))
		}
		charset, _, _ = strings.Cut(charset, ";")
		unicode := slices.Contains([]string{"", "utf-8", "utf8", "us-ascii"}, strings.Trim(charset, `" `))
		if f.Command == stomp.Send && c.broken("STOMP-content-type-7", valid && unicode) {
			c.fail("STOMP-content-type-7", "text in UTF-8", "%s in another encoding", codec.Brief(media))
		}
	case subtype == "xml" || strings.HasSuffix(subtype, "+xml"): // JSON is text too, but its type has no charset
		if c.broken("STOMP-content-type-5", named) {
			c.fail("STOMP-content-type-5", "a charset", "%s without one", codec.Brief(media))
		}
	}
}

// isToken follows RFC 2045, section 5.1.
func isToken(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r <= ' ' || r > '~' || strings.ContainsRune(`()<>@,;:\"/[]?=`, r))
	})
}
