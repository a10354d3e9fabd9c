package stomp

import (
	"iter"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
)

// The requirements that a frame of sound syntax can break, beside those of [Version.Required].
const (
	RuleClientCommand = "STOMP-client-frames-1"
	RuleServerCommand = "STOMP-server-frames-1"
	RuleBody          = "STOMP-body-1"
	RuleAckMode       = "STOMP-subscribe-ack-1"
	RuleHeartBeat     = "STOMP-heart-beating-1"
	RuleUnsubscribe   = "STOMP-unsubscribe-1"
	RuleHost          = "STOMP-connect-3"
)

// Requirement is a header that a frame must have, and the rule that says so.
type Requirement struct {
	Header, Rule string
	since, until Version
}

var required = map[Command][]Requirement{
	Connect:     opening,
	Stomp:       opening,
	Connected:   {{HeaderVersion, "STOMP-connected-1", V11, V12}},
	Send:        {{HeaderDestination, "STOMP-send-1", V10, V12}},
	Subscribe:   {{HeaderDestination, "STOMP-subscribe-1", V10, V12}, {HeaderID, "STOMP-subscribe-id-1", V11, V12}},
	Unsubscribe: {{HeaderID, RuleUnsubscribe, V11, V12}},
	Ack:         acknowledging("STOMP-ack-1", V10),
	Nack:        acknowledging("STOMP-nack-1", V11),
	Begin:       {{HeaderTransaction, "STOMP-begin-1", V10, V12}},
	Commit:      {{HeaderTransaction, "STOMP-commit-1", V10, V12}},
	Abort:       {{HeaderTransaction, "STOMP-abort-1", V10, V12}},
	Disconnect:  nil,
	Message: {
		{HeaderDestination, "STOMP-message-1", V10, V12},
		{HeaderMessageID, "STOMP-message-3", V10, V12},
		{HeaderSubscription, "STOMP-message-5", V11, V12},
	},
	Receipt: {{HeaderReceiptID, "STOMP-receipt-1", V10, V12}},
	Error:   nil,
}

var opening = []Requirement{{HeaderAcceptVersion, "STOMP-protocol-negotiation-1", V11, V12}, {HeaderHost, RuleHost, V11, V12}}

func acknowledging(rule string, since Version) []Requirement {
	return []Requirement{{HeaderMessageID, rule, since, V11}, {HeaderSubscription, rule, V11, V11}, {HeaderID, rule, V12, V12}}
}

// Required yields the headers that a command must have in this version.
func (v Version) Required(c Command) iter.Seq[Requirement] {
	return func(yield func(Requirement) bool) {
		for _, r := range required[c] {
			if r.since <= v && v <= r.until && !yield(r) {
				return
			}
		}
	}
}

// Defines reports whether this version has the command, for that side to send.
func (v Version) Defines(from codec.Side, c Command) bool {
	switch c {
	case Connected, Message, Receipt, Error:
		return from == codec.Server
	case Stomp, Nack:
		return from == codec.Client && v > V10
	}
	_, ok := required[c]
	return ok && from == codec.Client
}

// AckModes lists the ack modes of this version.
func (v Version) AckModes() []string {
	if v == V10 {
		return []string{AckAuto, AckClient}
	}
	return []string{AckAuto, AckClient, AckIndividual}
}

// Validate is the second half of [Version.Decode]: it checks a frame's command,
// headers and body against what that side may send.
func (v Version) Validate(from codec.Side, f Frame) error {
	if f.Command == EOL {
		return nil
	}
	if !v.Defines(from, f.Command) {
		return v.undefined(from, f.Command)
	}
	if len(f.Body) > 0 && !f.Command.Carries() && (v > V10 || f.Command == Receipt) {
		return codec.Errorf(RuleBody, "body", "%s may not have one", f.Command)
	}
	for r := range v.Required(f.Command) {
		if !f.Has(r.Header) {
			return codec.Errorf(r.Rule, r.Header, "%s lacks this header", f.Command)
		}
	}
	if length := f.Get(HeaderContentLength); v > V10 && strings.Trim(length, " ") != length {
		return codec.Errorf(RulePadded, HeaderContentLength, "it is padded with spaces")
	}
	switch f.Command {
	case Subscribe:
		if mode, ok := f.Lookup(HeaderAck); ok && !slices.Contains(v.AckModes(), mode) {
			return codec.Errorf(RuleAckMode, HeaderAck, "%s is no ack mode of %s", codec.Brief(mode), v)
		}
	case Unsubscribe:
		if !f.Has(HeaderID) && !f.Has(HeaderDestination) {
			return codec.Errorf(RuleUnsubscribe, HeaderID, "UNSUBSCRIBE has neither this header nor a destination")
		}
	case Connect, Stomp, Connected:
		if _, ok := f.HeartBeat(); !ok && v > V10 {
			return codec.Errorf(RuleHeartBeat, HeaderHeartBeat, "%s is not two numbers and a comma", codec.Brief(f.Get(HeaderHeartBeat)))
		}
	}
	return nil
}

// undefined judges a command that the version lacks. From 1.1 on, a client may send one.
func (v Version) undefined(from codec.Side, c Command) error {
	switch {
	case !isWord(string(c)):
		return codec.Errorf(RuleFrame, "command", "it is not a word")
	case from == codec.Server:
		return codec.Errorf(RuleServerCommand, "command", "%s is not a server's", codec.Brief(c))
	case v == V10:
		return codec.Errorf(RuleClientCommand, "command", "%s is not a client's in 1.0", codec.Brief(c))
	}
	return nil
}

func isWord(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r == ':' || r > '~' })
}
