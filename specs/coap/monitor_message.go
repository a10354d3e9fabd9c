package coap

import (
	"bytes"
	"hash/crc32"
	"net/netip"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/specs/coap/internal/checker"
)

// message is a Confirmable or Non-confirmable message, over all its transmissions.
type message struct {
	kind    coap.Type
	code    coap.Code
	digest  uint32
	times   []time.Duration
	request *request
	// illegal is the rule for which its recipient must reject it.
	illegal string
	// muddled is set when its ID was used for something else too, so that a reply may mean either.
	muddled bool
	blamed  []string

	replies     int
	replyDigest uint32
	emptyACK    bool

	// overtakers were started while this one had no answer, and rivals counts
	// the messages that were provably outstanding when this one was started.
	overtakers []*message
	rivals     int
	notifies   bool
}

// sentReply is an Acknowledgement or a Reset.
type sentReply struct {
	sent, illegal bool
	at            time.Duration
}

// formatErrors are the receiver's duties for the sender's rules that the RFC words as format errors.
var formatErrors = map[string]string{
	coap.RuleTokenLength: "RFC7252-3-4", coap.RuleBareMarker: coap.RuleBareMarker, coap.RuleEmpty: "RFC7252-4.1-2",
	coap.RuleOptionDelta: coap.RuleOptionDelta, coap.RuleOptionLength: coap.RuleOptionLength,
}

// malformed remembers a message that must be rejected, to see what it draws.
func (f *flow) malformed(rule string) {
	m := &f.m
	duty := "RFC7252-4.3-3"
	f.from.foreign = rule == coap.RuleVersion
	f.from.garbled = f.from.garbled || !f.from.foreign
	switch {
	case f.format.Stream:
		f.from.greeted, duty = true, "RFC8323-5.6-3"
	case len(f.e.Data) < 4:
		return
	case rule == coap.RuleVersion:
		duty = "RFC7252-3-2"
		_ = f.format.Decode(m, append([]byte{f.e.Data[0]&0x3f | 1<<6}, f.e.Data[1:]...)) // as a lenient recipient reads it
	case m.Type.IsReply():
		duty = "RFC7252-4.2-5"
	case m.Type == coap.CON:
		duty = "RFC7252-4.2-2"
	}
	// No sentence says what a recipient does with an option number past 65535.
	lenient := rule == coap.RuleOptionOrder || rule == ""
	if m.Code.IsRequest() && m.Token != nil {
		if r := f.remember(false); !lenient {
			r.forbiddenBy = duty
		}
	}
	if f.format.Stream {
		return
	}
	if m.Type.IsReply() && rule != coap.RuleVersion {
		f.from.replies.put(m.ID, sentReply{sent: true, illegal: true, at: f.e.At})
		return
	}
	earlier := f.from.messages.get(m.ID)
	muddled := lenient || earlier != nil && (earlier.muddled || earlier.illegal != rule || earlier.kind != m.Type)
	f.from.messages.put(m.ID, &message{kind: m.Type, illegal: rule, muddled: muddled, times: []time.Duration{f.e.At}})
}

func (f *flow) datagram(sound bool) {
	m := &f.m
	f.pass(coap.RuleVersion)
	if m.Code == coap.Empty {
		f.pass(coap.RuleEmpty)
	}
	// A sender may know that its path takes more than the 1,280 bytes to be assumed, but no common one takes over 1,500.
	const ethernet, headers = 1500, 28
	if f.broken("RFC7252-4.6-1", len(f.e.Data)+headers <= ethernet) {
		f.w.Fail(f.e, f.e.From, "RFC7252-4.6-1", "a message that fits one IP packet", "a message of %d bytes", len(f.e.Data))
	}
	if m.Type.IsReply() {
		f.reply()
		return
	}
	if m.Type == coap.NON {
		f.pass(coap.RuleEmptyNON)
	}
	if m.Code.IsRequest() && f.toGroup() {
		f.groupRequest()
	}
	sent := &message{kind: m.Type, code: m.Code, digest: digest(m), times: []time.Duration{f.e.At}}
	if earlier := f.from.messages.get(m.ID); earlier != nil && f.since(earlier.times[0]) < f.lifetime(earlier)-f.w.Slack() {
		// The same bytes, long after they were answered, are a new message under an old ID.
		again := earlier.digest == sent.digest && (earlier.replies == 0 || f.since(earlier.times[0]) < f.parameters.MaxTransmitWait())
		if again {
			f.pass("RFC7252-4.4-2")
			f.retransmitted(earlier)
			return
		}
		sent.muddled = true
		if earlier.illegal == "" {
			f.w.Fail(f.e, f.e.From, "RFC7252-4.4-2", "a new Message ID for a new message",
				"%s, %.1f s after another message with that ID", show(f.format, *m), f.since(earlier.times[0]).Seconds())
		}
	}
	f.from.messages.put(m.ID, sent)
	switch {
	case m.Code.IsRequest():
		sent.request = f.request(sound)
		sent.request.muddled = sent.request.muddled || sent.muddled
	case m.Code.IsResponse():
		r := f.peer.requests.get(string(m.Token))
		sent.notifies = m.Options.Has(coap.Observe) && r != nil && r.answered
		f.response(r, false)
	}
	f.started(sent)
}

// toGroup reports whether the datagram in hand went to a multicast group. In a capture, that is one end of the flow.
func (f *flow) toGroup() bool {
	ends := [...]netip.AddrPort{codec.Client: f.e.Flow.Client, codec.Server: f.e.Flow.Server}
	return f.e.ToGroup || ends[f.e.From.Other()].Addr().IsMulticast()
}

func (f *flow) groupRequest() {
	f.check("RFC7252-8.1-1", f.m.Type == coap.NON, "a Non-confirmable request to a group")
	if f.m.Code == coap.GET {
		f.check("RFC7252-8.2.1-1", !f.m.Options.Has(coap.ETag), "no ETag in a GET to a group")
	}
}

// digest is equal for the transmissions of one message. Max-Age and Observe may be brought up to date between them.
func digest(m *coap.Message) uint32 {
	if m.Code.IsResponse() {
		return crc32.ChecksumIEEE(coap.UDP.Encode(m.Without(coap.MaxAge, coap.Observe)))
	}
	return crc32.ChecksumIEEE(coap.UDP.Encode(*m))
}

func (f *flow) lifetime(sent *message) time.Duration {
	if sent.kind == coap.NON {
		return coap.MaxLatency // 4.8.2, for a message that is sent once
	}
	return f.parameters.ExchangeLifetime()
}

// started notes which messages a new one may be outstanding beside.
func (f *flow) started(sent *message) {
	const most = 16
	f.from.open = slices.DeleteFunc(f.from.open, func(o *message) bool {
		return o.replies > 0 || o.request != nil && o.request.answered || f.since(o.times[0]) > f.parameters.MaxTransmitWait()
	})
	for _, o := range f.from.open {
		alike := o.code.IsRequest() && sent.code.IsRequest() || o.code.IsResponse() && sent.notifies
		if alike && len(o.overtakers) < most {
			o.overtakers = append(o.overtakers, sent)
		}
	}
	if sent.kind == coap.CON && len(f.from.open) < most {
		f.from.open = append(f.from.open, sent)
	}
}

func (f *flow) retransmitted(sent *message) {
	p, gap := f.parameters, f.since(sent.times[len(sent.times)-1])
	// A copy that follows closely, or follows the answer, may be the network's doing.
	if sent.kind != coap.CON || gap < p.ACKTimeout/8 || sent.replies > 0 && gap < p.ACKTimeout || len(sent.times) > 64 {
		return
	}
	sent.times = append(sent.times, f.e.At)
	for _, v := range judgeBackoff(p, sent.times, f.w.Slack()) {
		if f.broken(v.id, v.ok) && !slices.Contains(sent.blamed, v.id) {
			sent.blamed = append(sent.blamed, v.id)
			f.w.Fail(f.e, f.e.From, v.id, v.acceptable, "%s", checker.Resends(sent.times))
		}
	}
	// A capture may have missed the answer, and some senders try again after an error. That explains one resend, not two.
	if f.w.Captured && sent.replies == 0 && len(sent.overtakers) > 0 && !f.from.excused {
		f.from.excused = true
		return
	}
	// A sender may give a message up in silence. Only its resend proves that it was still outstanding.
	for _, o := range sent.overtakers {
		o.rivals++
		if o.rivals == p.NStart && sent.replies == 0 {
			id := "RFC7252-4.7-1"
			if o.notifies {
				id = "RFC7641-4.5.1-1"
			}
			f.w.Fail(f.e, f.e.From, id, "at most NSTART messages outstanding",
				"a new %v was sent %.1f s after message %d, which was still unacknowledged and is now sent again",
				o.code, (o.times[0] - sent.times[0]).Seconds(), f.m.ID)
		}
	}
	sent.overtakers = nil
}

// reply judges an Acknowledgement or a Reset against the message that it names.
func (f *flow) reply() {
	m := &f.m
	f.from.replies.put(m.ID, sentReply{sent: true, at: f.e.At})
	to := f.peer.messages.get(m.ID)
	if to == nil || f.since(to.times[0]) > f.parameters.ExchangeLifetime() {
		if r := f.peer.replies.get(m.ID); r.sent && f.since(r.at) < time.Second && f.answersNothingElse() {
			f.fail("RFC7252-4.2-6", "no answer to an Acknowledgement or a Reset")
			if r.illegal {
				f.fail("RFC7252-4.2-5", "silence after an Acknowledgement or Reset that is not acceptable")
			}
		} else if m.Type == coap.RST && f.peer.foreign && !f.peer.garbled {
			f.fail("RFC7252-3-2", "silence after a message of an unknown version")
		}
		return
	}
	to.replies++
	if to.muddled {
		return
	}
	switch {
	case to.illegal == coap.RuleVersion:
		f.fail("RFC7252-3-2", "silence after a message of an unknown version")
	case m.Type == coap.RST:
		f.pass(coap.RuleRSTContent)
		if to.kind == coap.CON && to.code == coap.Empty {
			f.pass("RFC7252-4.2-2")
		}
	case to.kind == coap.NON:
		f.fail("RFC7252-4.3-2", "no Acknowledgement of a Non-confirmable message")
	case to.code == coap.Empty: // a ping, or malformed
		const acceptable = "a Reset for a Confirmable message that is Empty or malformed"
		f.fail("RFC7252-4.2-2", acceptable)
		if formatErrors[to.illegal] != "" {
			f.fail(formatErrors[to.illegal], acceptable)
		}
	case to.code.IsResponse():
		f.check("RFC7252-5.2.2-2", m.Code == coap.Empty, "an Empty Acknowledgement of a response")
	default:
		f.pass(coap.RuleACKContent)
		f.requestAcknowledged(to)
	}
}

// answersNothingElse rules out that the reply in hand is to a message that a capture
// missed, whose ID met one of the sender's own by chance.
func (f *flow) answersNothingElse() bool {
	return f.from.messages.get(f.m.ID) == nil || !f.w.Captured
}

func (f *flow) requestAcknowledged(to *message) {
	m, r := &f.m, to.request
	now, first := digest(m), to.replyDigest == 0
	switch {
	case first:
		to.replyDigest, to.emptyACK = now, m.Code == coap.Empty
	case to.emptyACK:
		f.check("RFC7252-5.2.2-1", m.Code == coap.Empty, "another Empty Acknowledgement, and the response in a message of its own")
	case to.code == coap.POST || to.code == coap.PATCH: // an idempotent request may be run again
		f.check("RFC7252-4.5-1", now == to.replyDigest, "the same Acknowledgement for each copy of a request that is not idempotent")
	}
	if m.Code == coap.Empty || !first {
		return
	}
	if f.broken("RFC7252-5.3.1-1", bytes.Equal(m.Token, r.Token)) {
		f.w.Fail(f.e, f.e.From, "RFC7252-5.3.1-1", "the request's token", "%s, for a request with the token 0x%x", show(f.format, *m), r.Token)
		return
	}
	f.response(r, true)
}
