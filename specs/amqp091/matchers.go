package amqp091

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// is matches the commands of one type.
func is[M wire.Payload](c command) bool {
	_, ok := c.Method.(M)
	return ok
}

func isAny(command) bool  { return true }
func isNone(command) bool { return false }

// isPartial matches what a frame gives that completes no command.
func isPartial(c command) bool { return c.Method == nil }

// isRequest matches a synchronous request that works on an open channel.
func isRequest(c command) bool {
	return wire.Awaits(c.Method) && c.Channel != 0 && !is[*wire.ChannelOpen](c) && !is[*wire.ChannelClose](c)
}

func show(p wire.Payload) string   { return wire.Frame{Payload: p}.String() }
func showCommand(c command) string { return show(c.Method) }

// scope says how an exchange ended.
type scope uint8

const (
	answered scope = iota
	closedChannel
	closedConnection
	closedSocket
	silent
)

// answer is the broker's reaction to a request.
type answer struct {
	command
	scope     scope
	code      wire.Code
	text      string
	class, id uint16 // of the method that an exception blames
}

func (a answer) ok() bool { return a.scope == answered }

// atLimit reports whether an exception shows a limit of the broker's.
func (a answer) atLimit() bool {
	return a.code == wire.ResourceError || a.code == wire.ConnectionForced || strings.Contains(a.text, "limit")
}

// unexcused reports whether a request has drawn an exception that neither a limit nor a user's rights explain.
func (a answer) unexcused() bool {
	return a.class != 0 && !a.atLimit() && a.code != wire.AccessRefused && a.code != wire.NotAllowed
}

func (a answer) String() string {
	switch a.scope {
	case answered:
		return show(a.Method)
	case closedChannel:
		return fmt.Sprintf("the channel exception %v %s", a.code, codec.Brief(a.text))
	case closedConnection:
		return fmt.Sprintf("the connection exception %v %s", a.code, codec.Brief(a.text))
	}
	return a.text
}

// answerIn reads a command as an answer, or as the exception that it is.
func answerIn(c command) answer {
	switch m := c.Method.(type) {
	case *wire.ChannelClose:
		return answer{c, closedChannel, m.ReplyCode, m.ReplyText, m.ClassID, m.MethodID}
	case *wire.ConnectionClose:
		return answer{c, closedConnection, m.ReplyCode, m.ReplyText, m.ClassID, m.MethodID}
	}
	return answer{command: c}
}

// refusal is one acceptable way to refuse. The code 0 stands for any.
type refusal struct {
	scope scope
	code  wire.Code
}

var (
	anyChannelException    = refusal{scope: closedChannel}
	anyConnectionException = refusal{scope: closedConnection}
	withoutAWord           = refusal{scope: closedSocket}
)

// exception is a reply code, in the scope that the standard gives it.
func exception(code wire.Code) refusal {
	if code.Hard() {
		return refusal{closedConnection, code}
	}
	return refusal{closedChannel, code}
}

func (r refusal) String() string {
	level := map[scope]string{closedChannel: "channel", closedConnection: "connection"}[r.scope]
	switch {
	case level == "":
		return "the socket closed with nothing more sent"
	case r.code == 0:
		return "a " + level + " exception"
	}
	return fmt.Sprintf("the %s exception %v", level, r.code)
}

func (a answer) among(acceptable ...refusal) bool {
	return slices.ContainsFunc(acceptable, func(r refusal) bool { return r.scope == a.scope && (r.code == 0 || r.code == a.code) })
}

// beRefusal matches an answer that is one of these refusals. The wrong refusal has let nothing through, so its impact is interop.
func beRefusal(acceptable ...refusal) specs.Matcher[answer] {
	words := make([]string, len(acceptable))
	for i, r := range acceptable {
		words[i] = r.String()
	}
	return specs.Matcher[answer]{
		Acceptable: strings.Join(words, ", or "),
		Test: func(a answer) (bool, string) {
			if a.ok() {
				return false, "it went on, with " + a.String()
			}
			return a.among(acceptable...), a.String()
		},
		Impact: func(a answer) reports.Impact {
			if a.ok() || a.scope == silent {
				return ""
			}
			return reports.Interop
		},
	}
}

// beMethod matches an answer that is this method.
func beMethod[M wire.Payload]() specs.Matcher[answer] {
	var method M
	return specs.Matcher[answer]{Acceptable: wire.Name(method), Test: func(a answer) (bool, string) { return a.ok() && is[M](a.command), a.String() }}
}

// beSilence matches a wait that brought nothing.
func beSilence() specs.Matcher[answer] {
	return specs.Matcher[answer]{Test: func(a answer) (bool, string) { return a.scope == silent, a.String() }}
}

// blame matches an exception that names the method which caused it.
func blame(request wire.Payload) specs.Matcher[answer] {
	info := wire.InfoOf(request)
	return specs.Matcher[answer]{Acceptable: "the class and method ids of " + info.Name, Test: func(a answer) (bool, string) {
		return a.class == info.Class && a.id == info.ID, fmt.Sprintf("class %d and method %d", a.class, a.id)
	}}
}

// beRedelivered matches messages that all have the redelivered flag.
func beRedelivered() specs.Matcher[[]message] {
	return specs.Matcher[[]message]{Acceptable: "the redelivered flag", Test: func(messages []message) (bool, string) {
		if i := slices.IndexFunc(messages, func(m message) bool { return !m.Redelivered }); i >= 0 {
			return false, "no flag on " + codec.Brief(messages[i].body)
		}
		return true, "the flag on each"
	}}
}

// haveHeaders matches a table that has each of these fields. A broker may add others.
func haveHeaders(sent wire.Table) specs.Matcher[wire.Table] {
	return specs.Matcher[wire.Table]{Acceptable: "the headers unchanged", Test: func(got wire.Table) (bool, string) {
		for _, f := range sent {
			if !wire.Equivalent(f.Value, got.Get(f.Name)) {
				return false, fmt.Sprintf("%s is %#v in place of %#v", f.Name, got.Get(f.Name), f.Value)
			}
		}
		return true, "those headers"
	}}
}
