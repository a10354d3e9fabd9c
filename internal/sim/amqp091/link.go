// Package amqp091 is the reference broker and client of AMQP 0-9-1, with the
// defects and variants that prove the suite's checks. The broker keeps
// everything in memory; [Broker.Restart] forgets what is not durable.
package amqp091

import (
	"fmt"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/netem"
)

// maxBody is the largest message body that a reference peer takes, in bytes.
const maxBody = 16 << 20

// maxUnfinished bounds the contents that a connection's channels have begun.
const maxUnfinished = 4 * maxBody

// Command is a method, with its content if it carries one.
type Command struct {
	Channel    uint16
	Method     wire.Payload
	Properties wire.Properties
	Body       []byte

	headerSize int // of the frame that brought the properties
}

// scope is what an exception closes.
type scope uint8

// The scopes, narrowest first. A socket is closed without a word.
const (
	channelScope scope = iota
	connectionScope
	socketScope
)

// Exception is a peer's refusal of a frame or a command.
type Exception struct {
	Scope  scope
	Code   wire.Code
	Reason Reason
	Detail string
}

// Reason is why an exception was raised. It is a part of the reply text.
type Reason string

// The reasons that concern frames.
const (
	unreadable     Reason = "unreadable frame"
	oversized      Reason = "frame over frame-max"
	strayContent   Reason = "content out of place"
	missingContent Reason = "content incomplete"
	tooLarge       Reason = "message too large"
)

// refuse returns an exception with the scope that the standard gives its code.
func refuse(code wire.Code, reason Reason, detail string) *Exception {
	e := &Exception{Code: code, Reason: reason, Detail: detail}
	if code.Hard() {
		e.Scope = connectionScope
	}
	return e
}

// close returns the method that raises the exception against cause.
func (e *Exception) close(cause Command) Command {
	text := fmt.Sprintf("%s - %s", e.Code.Name(), e.Reason)
	if e.Detail != "" {
		text += ": " + codec.Brief(e.Detail)
	}
	m := wire.ChannelClose{ReplyCode: e.Code, ReplyText: text}
	if len(text) > 255 {
		m.ReplyText = e.Code.Name()
	}
	if info := wire.InfoOf(cause.Method); info != nil {
		m.ClassID, m.MethodID = info.Class, info.ID
	}
	if e.Scope == channelScope {
		return Command{Channel: cause.Channel, Method: &m}
	}
	return Command{Method: (*wire.ConnectionClose)(&m)}
}

// decodeCodes are the reply codes for what the decoder refuses, where that is not 501.
var decodeCodes = map[string]wire.Code{
	wire.RuleConnectionChannel: wire.CommandInvalid,
	wire.RuleSender:            wire.CommandInvalid,
	wire.RuleMethodChannel:     wire.ChannelError,
	wire.RuleContentChannel:    wire.ChannelError,
	wire.RuleMethodID:          wire.NotImplemented,
	wire.RuleShortString:       wire.SyntaxError,
	wire.RuleTable:             wire.SyntaxError,
	wire.RuleDuplicateField:    wire.SyntaxError,
}

// link is the framing layer that the broker and the client share: it turns
// frames into commands and back, and keeps the heartbeat.
type link struct {
	port      netem.Port
	clock     netem.Clock
	format    wire.Format
	peer      codec.Side
	frameMax  int
	partial   map[uint16]*assembly
	announced uint64 // the bytes of the partial contents, once they are whole
	// These are reused by each write.
	buffer []byte
	header wire.ContentHeader

	heard, spoke time.Duration
	patience     time.Duration // the intervals of silence that end the connection
	pulse        *netem.Timer
}

// untunedFrameMax is what we take before tuning. The standard asks for 4096 octets.
const untunedFrameMax = 128 << 10

func newLink(clock netem.Clock, port netem.Port, format wire.Format, peer codec.Side) link {
	return link{port: port, clock: clock, format: format, peer: peer, frameMax: untunedFrameMax, patience: 2, partial: map[uint16]*assembly{}}
}

// assembly is a command whose content is still arriving.
type assembly struct {
	Command
	headed bool
	size   uint64
}

// read takes a frame. Unless it returns an exception, done says whether the command is whole.
func (l *link) read(packet []byte) (cmd Command, done bool, e *Exception) {
	frame, err := l.format.Decode(l.peer, packet)
	cmd = Command{Channel: frame.Channel, Method: frame.Payload}
	if err != nil {
		rule := codec.RuleOf(err)
		e = refuse(wire.FrameError, unreadable, rule)
		if code, ok := decodeCodes[rule]; ok {
			e.Code = code
		} else if rule == wire.RuleFrameEnd || rule == wire.RuleFrameType {
			e.Scope = socketScope
		}
		return cmd, false, e
	}
	// Erratum 11: only a body can be cut to fit.
	if l.frameMax > 0 && len(packet) > l.frameMax && (l.format.Strict || packet[0] == wire.FrameBody) {
		return cmd, false, refuse(wire.FrameError, oversized, "")
	}
	a := l.partial[frame.Channel]
	switch p := frame.Payload.(type) {
	case *wire.Heartbeat:
		return cmd, false, nil
	case *wire.ContentHeader:
		if a == nil || a.headed {
			return cmd, false, refuse(wire.UnexpectedFrame, strayContent, "header")
		}
		if p.BodySize > maxBody {
			return a.Command, false, refuse(wire.ContentTooLarge, tooLarge, "")
		}
		l.announced += p.BodySize + uint64(len(packet))
		if l.announced > maxUnfinished {
			return a.Command, false, refuse(wire.ResourceError, tooLarge, "")
		}
		a.headed, a.size, a.Properties, a.headerSize = true, p.BodySize, p.Properties, len(packet)
	case *wire.Body:
		if a == nil || !a.headed || uint64(len(a.Body)+len(p.Data)) > a.size {
			return cmd, false, refuse(wire.UnexpectedFrame, strayContent, "body")
		}
		a.Body = append(a.Body, p.Data...)
	default:
		if a != nil {
			return cmd, false, refuse(wire.UnexpectedFrame, missingContent, "")
		}
		if info := wire.InfoOf(p); info == nil || !info.Content {
			return cmd, true, nil
		}
		l.partial[frame.Channel] = &assembly{Command: cmd}
		return cmd, false, nil
	}
	if uint64(len(a.Body)) < a.size {
		return cmd, false, nil
	}
	l.forget(frame.Channel)
	return a.Command, true, nil
}

// forget drops a channel's partial content.
func (l *link) forget(channel uint16) {
	if a := l.partial[channel]; a != nil {
		l.announced -= a.size + uint64(a.headerSize)
		delete(l.partial, channel)
	}
}

// write sends a command, with its body cut to fit frame-max.
func (l *link) write(cmd Command) {
	out := l.format.Append(l.buffer[:0], wire.Frame{Channel: cmd.Channel, Payload: cmd.Method})
	if info := wire.InfoOf(cmd.Method); info != nil && info.Content {
		l.header = wire.ContentHeader{ClassID: wire.ClassBasic, BodySize: uint64(len(cmd.Body)), Properties: cmd.Properties}
		out = l.format.Append(out, wire.Frame{Channel: cmd.Channel, Payload: &l.header})
		out = wire.AppendBody(out, cmd.Channel, cmd.Body, l.frameMax)
	}
	l.spoke = l.clock.Now()
	l.port.Send(out)
	if cap(out) <= wire.FrameMinSize {
		l.buffer = out
	}
}

// beat sends heartbeats when idle, and calls dead after two intervals of silence (4.2.7).
func (l *link) beat(seconds uint16, send func(Command), dead func()) {
	if seconds == 0 {
		return
	}
	interval := time.Duration(seconds) * time.Second
	l.pulse = l.clock.After(interval/2, func() {
		now := l.clock.Now()
		if now-l.heard > l.patience*interval {
			dead()
			return
		}
		l.pulse.Reset(interval / 2)
		if now-l.spoke >= interval/2 {
			send(Command{Method: &wire.Heartbeat{}})
		}
	})
}

// capable reports whether a peer's properties announce a capability.
func capable(properties wire.Table, name string) bool {
	capabilities, _ := properties.Get("capabilities").(wire.Table)
	return capabilities.Get(name) == wire.Bool(true)
}

// identity returns the properties that the standard asks of either peer.
func identity(format wire.Format, capabilities ...string) wire.Table {
	t := wire.Table{
		{Name: "product", Value: wire.LongString("mqdrill")},
		{Name: "version", Value: wire.LongString("reference")},
		{Name: "platform", Value: wire.LongString("Go")},
		{Name: "information", Value: wire.LongString("a test bench")},
	}
	if format.Strict || len(capabilities) == 0 {
		return t
	}
	var flags wire.Table
	for _, name := range capabilities {
		flags = append(flags, wire.Field{Name: name, Value: wire.Bool(true)})
	}
	return t.With("capabilities", flags)
}
