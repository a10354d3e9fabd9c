package amqp091

import (
	"bytes"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/sim"
)

var (
	brokerQuirks = sim.NewQuirks(negotiationDefects, channelDefects, framingDefects, exchangeDefects, queueDefects,
		redeclarationDefects, messageDefects, acknowledgementDefects, extensionDefects, combinationDefects, brokerVariants)
	clientQuirks = sim.NewQuirks(clientDefects, applicationDefects, clientVariants)
)

// quirk wraps some of a broker's steps or parts.
type quirk = func(*Broker)

func all(quirks ...quirk) quirk {
	return func(b *Broker) {
		for _, q := range quirks {
			q(b)
		}
	}
}

// call is a command that the broker is about to carry out. ch is nil unless its channel is open.
type call struct {
	*Conn
	Command
	ch      *channel
	execute func(*Conn, Command) *Exception
}

func (c *call) proceed() *Exception { return c.execute(c.Conn, c.Command) }

// pretend answers as if the request had succeeded.
func (c *call) pretend() *Exception {
	if wire.Awaits(c.Method) {
		table := wire.Methods()
		i := slices.IndexFunc(table, func(i *wire.Info) bool { return i.Answers(wire.InfoOf(c.Method)) })
		if _, get := c.Method.(*wire.BasicGet); get {
			i++ // get-empty
		}
		c.Send(Command{Channel: c.Channel, Method: table[i].New()})
	}
	return nil
}

// on takes over one method.
func on[M wire.Payload](handle func(c *call, m M) *Exception) quirk {
	return func(b *Broker) {
		execute := b.Steps.Execute
		b.Steps.Execute = func(c *Conn, cmd Command) *Exception {
			m, ok := cmd.Method.(M)
			ch := c.channels[cmd.Channel]
			if !ok || cmd.Channel != 0 && ch == nil && wire.Name(m) != "channel.open" {
				return execute(c, cmd)
			}
			return handle(&call{c, cmd, ch, execute}, m)
		}
	}
}

// before changes a method, or the broker's state, before the method is carried out.
func before[M wire.Payload](change func(c *call, m M)) quirk {
	return on(func(c *call, m M) *Exception {
		change(c, m)
		return c.proceed()
	})
}

// after changes the broker's state once a method has succeeded.
func after[M wire.Payload](change func(c *call, m M)) quirk {
	return on(func(c *call, m M) *Exception {
		e := c.proceed()
		if e == nil {
			change(c, m)
		}
		return e
	})
}

// refuses raises an exception for the methods that when accepts.
func refuses[M wire.Payload](code wire.Code, when func(c *call, m M) bool) quirk {
	return on(func(c *call, m M) *Exception {
		if when(c, m) {
			return refuse(code, "not supported", "")
		}
		return c.proceed()
	})
}

func every[M wire.Payload](*call, M) bool { return true }

// sending changes one method on its way out, or drops it by returning false.
func sending[M wire.Payload](change func(c *Conn, cmd *Command, m M) bool) quirk {
	return func(b *Broker) {
		send := b.Steps.Send
		b.Steps.Send = func(c *Conn, cmd Command) {
			if m, ok := cmd.Method.(M); !ok || change(c, &cmd, m) {
				send(c, cmd)
			}
		}
	}
}

func rewrites[M wire.Payload](change func(M)) quirk {
	return sending(func(_ *Conn, _ *Command, m M) bool { change(m); return true })
}

func withholds[M wire.Payload]() quirk {
	return sending(func(*Conn, *Command, M) bool { return false })
}

// raising sees each exception, and may change it, or drop it by returning false.
func raising(change func(c *call, e *Exception) bool) quirk {
	return func(b *Broker) {
		raise := b.Steps.Raise
		b.Steps.Raise = func(c *Conn, cause Command, e *Exception) {
			if change(&call{c, cause, c.channels[cause.Channel], b.Steps.Execute}, e) {
				raise(c, cause, e)
			}
		}
	}
}

// is reports whether the exception has this reason and, if any are given, one of these details or causes.
func (e *Exception) is(reason Reason, cause Command, among []string) bool {
	return e.Reason == reason && (among == nil || slices.Contains(among, e.Detail) || slices.Contains(among, wire.Name(cause.Method)))
}

// overlooks reports success in place of an exception.
func overlooks(reason Reason, among ...string) quirk {
	return raising(func(c *call, e *Exception) bool {
		if !e.is(reason, c.Command, among) {
			return true
		}
		c.forget(c.Channel)
		if reason != unreadable {
			c.pretend()
		}
		return false
	})
}

// raisesAs gives an exception another scope and code.
func raisesAs(as scope, code wire.Code, reason Reason, among ...string) quirk {
	return raising(func(c *call, e *Exception) bool {
		if e.is(reason, c.Command, among) {
			e.Scope, e.Code = as, code
		}
		return true
	})
}

// wrapping puts a shim on each of the broker's connections.
func wrapping(wrap sim.Wrap) quirk { return func(b *Broker) { b.parts.Wrap(wrap) } }

// garbling changes the frames of one type that a peer sends.
func garbling(kind string, change func(frame []byte) []byte) sim.Wrap {
	return func(s *sim.Shim) {
		send := s.OnSend
		s.OnSend = func(data []byte) {
			var format wire.Format
			for _, frame := range codec.SplitAll(format, bytes.Clone(data)) {
				if format.Type(codec.Client, frame) == kind {
					frame = change(frame)
				}
				send(frame)
			}
		}
	}
}

// chokes makes a peer close the connection on a legal frame that when accepts.
func chokes(when func(frame []byte) bool) sim.Wrap {
	return func(s *sim.Shim) {
		receive := s.OnReceive
		s.OnReceive = func(frame []byte) {
			if when(frame) {
				s.Port.Close()
			} else {
				receive(frame)
			}
		}
	}
}

// payloadOf changes a frame's payload, and mends its size.
func payloadOf(change func(payload []byte) []byte) func([]byte) []byte {
	return func(frame []byte) []byte {
		payload := change(frame[wire.Overhead-1 : len(frame)-1])
		return wire.Format{}.Encode(uint16(frame[1])<<8|uint16(frame[2]), &wire.Opaque{Type: frame[0], Data: payload})
	}
}

// octet sets one octet of a frame, counted from the end if at is negative.
func octet(at int, value byte) func([]byte) []byte {
	return func(frame []byte) []byte {
		frame[(at+len(frame))%len(frame)] = value
		return frame
	}
}
