package jt808

import (
	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// End is a reference peer's end of one connection, for a spec to drive. It numbers messages, joins sub-packages
// and sends them again on request, and answers what it is given. It starts nothing by itself.
type End struct {
	*link
	answer func(m jt808.Message, isNew bool)
}

// NewTerminalEnd returns the reference terminal on a connection that it has not logged in on.
func NewTerminalEnd(env *sim.Env, port netem.Port, edition jt808.Edition, phone jt808.Phone) *End {
	t := newTerminal(env, nil)
	t.phone = phone
	t.link = &link{env: env, parts: &t.parts.linkParts, port: port, side: codec.Client, edition: edition, phone: phone}
	return &End{t.link, func(m jt808.Message, isNew bool) {
		if !m.ID.IsAnswer() {
			t.obey(m, isNew)
		}
	}}
}

// NewPlatformEnd returns the reference platform on a connection. It issues this code, accepts any, and serves a terminal that gives none.
func NewPlatformEnd(env *sim.Env, port netem.Port, code jt808.String) *End {
	p := newPlatform(env).(*platform)
	p.parts.verify = func(_, _ jt808.String) bool { return true }
	p.parts.confirmsPackages = jt808.ID.IsAnswer // a terminal may wait for that before it sends the next
	c := &connection{platform: p, link: link{env: env, parts: &p.parts.linkParts, port: port, side: codec.Server}}
	return &End{&c.link, func(m jt808.Message, isNew bool) {
		p.codes[m.Phone] = code
		c.handle(m, isNew)
	}}
}

// Address gives the edition and phone number of the messages that follow.
func (e *End) Address(edition jt808.Edition, phone jt808.Phone) { e.edition, e.phone = edition, phone }

// Compose numbers a body, in sub-packages if it has more than size bytes, and does not send it.
func (e *End) Compose(body jt808.Body, size int) []jt808.Frame { return e.compose(body, size) }

// Receive acts on a frame. If that is the sub-package which completes a message, it returns the message.
func (e *End) Receive(f jt808.Frame) (joined jt808.Message, ok bool) {
	m, whole := e.take(f)
	if whole {
		e.answer(m, e.isNew(f))
	}
	return m, whole && f.Total > 1
}
