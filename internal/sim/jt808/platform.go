package jt808

import (
	"fmt"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// The platform's parameters (5.3, 6.1.1).
const (
	platformTimeout = 5 * time.Second
	platformRetries = 3
	silenceLimit    = 10 * time.Minute
	maxRegistered   = 1 << 18
)

type platformParts struct {
	linkParts
	// verify says whether a terminal gave the code that it was issued.
	verify func(issued, given jt808.String) bool
	// admits says whether a connection's messages are served.
	admits func(authenticated bool) bool
	// opening gives the commands for a terminal that has just authenticated.
	opening func(jt808.Edition) []jt808.Body
}

// platform is the reference platform. Any terminal may register, unless there
// are users: those are phone numbers, with their authentication codes as passwords.
type platform struct {
	env    *sim.Env
	parts  platformParts
	codes  map[jt808.Phone]jt808.String // "" after a logout
	left   int                          // how many have logged out
	online map[jt808.Phone]*connection
}

// newPlatform returns a platform, which is a gateway if env has a hub.
func newPlatform(env *sim.Env) sim.Server {
	p := &platform{env: env, codes: map[jt808.Phone]jt808.String{}, online: map[jt808.Phone]*connection{}}
	p.parts = platformParts{
		linkParts: soundLink(),
		verify:    func(issued, given jt808.String) bool { return issued != "" && issued == given },
		admits:    func(authenticated bool) bool { return authenticated },
		opening:   func(jt808.Edition) []jt808.Body { return nil },
	}
	platformQuirks.Apply(env, &p.parts)
	return p
}

// Accept implements [sim.Server].
func (p *platform) Accept(port netem.Port) netem.Handler {
	return p.parts.Accept(p.env, port, func(port netem.Port) netem.Handler {
		c := &connection{platform: p, link: link{env: p.env, parts: &p.parts.linkParts, port: port, side: codec.Server}}
		c.silence = p.env.After(silenceLimit, port.Close)
		return c
	})
}

// connection serves one terminal at a time.
type connection struct {
	link
	platform      *platform
	authenticated bool
	silence       *netem.Timer
	member        sim.Member
}

func (c *connection) Receive(packet []byte) {
	c.silence.Reset(silenceLimit)
	version := c.env.Params["version"]
	for frame := range jt808.Frames(packet) {
		f, err := jt808.DecodeFrame(frame)
		if err != nil || version == "2013" && f.Edition != jt808.Edition2013 || version == "2019" && f.Edition != jt808.Edition2019 {
			continue
		}
		if f.Phone != c.phone {
			c.signOff()
		}
		c.edition, c.phone = f.Edition, f.Phone
		if login := f.ID == jt808.IDRegister || f.ID == jt808.IDAuthenticate; !login && !c.platform.parts.admits(c.authenticated) {
			if !f.ID.IsAnswer() {
				c.respond(f.Header, jt808.Failure)
			}
		} else if m, whole := c.take(f); whole {
			c.handle(m, c.isNew(f))
		}
	}
}

// handle answers a message, again if it is a retransmission, and passes a new one on.
func (c *connection) handle(m jt808.Message, isNew bool) {
	switch b := m.Body.(type) {
	case *jt808.Register:
		c.register(m)
		return
	case *jt808.Authenticate:
		c.authenticate(m, b.Code)
		return
	}
	passed := m.Body != nil && (!isNew || c.uplink(m))
	switch b := m.Body.(type) {
	case *jt808.TimeQuery:
		c.send(&jt808.TimeResponse{Time: jt808.NewTime(c.env.Time(), time.UTC)})
		return
	case *jt808.MediaUpload:
		if passed && b.Media != 0 {
			c.send(&jt808.MediaResponse{Media: b.Media})
			return
		}
	case *jt808.Logout:
		c.respond(m.Header, jt808.Success)
		if p := c.platform; p.codes[c.phone] != "" {
			p.codes[c.phone] = ""
			p.left++
		}
		c.signOff()
		return
	}
	switch {
	case m.ID.IsAnswer():
	case m.Body == nil:
		c.respond(m.Header, jt808.Malformed)
	case m.Encryption != 0:
		c.respond(m.Header, jt808.Unsupported)
	case !passed:
		c.recent = nil // so that a retransmission is tried again
		c.respond(m.Header, jt808.Failure)
	default:
		c.respond(m.Header, jt808.Success)
	}
}

// register issues a code, and the same one again if the answer was lost.
func (c *connection) register(m jt808.Message) {
	p := c.platform
	if len(p.codes) >= maxRegistered && p.left > 0 {
		for phone, code := range p.codes {
			if code == "" {
				delete(p.codes, phone)
			}
		}
		p.left = 0
	}
	// Registration proves nothing, so it is open only where anyone may log in.
	closed := p.env.Hub == nil && p.env.Users != nil
	if closed || len(p.codes) >= maxRegistered && p.codes[c.phone] == "" || c.member == nil && !c.join("") {
		c.send(&jt808.RegisterResponse{Serial: m.Serial, Result: jt808.NoSuchTerminal})
		return
	}
	if p.codes[c.phone] == "" {
		p.codes[c.phone] = jt808.String(fmt.Sprintf("%016X", p.env.Rand.Uint64()))
	}
	c.uplink(m)
	c.send(&jt808.RegisterResponse{Serial: m.Serial, Code: p.codes[c.phone]})
}

func (c *connection) authenticate(m jt808.Message, code jt808.String) {
	p := c.platform
	var ok bool
	switch issued, known := p.codes[c.phone]; {
	case known:
		ok = p.parts.verify(issued, code) && (c.member != nil || c.join(""))
	case p.env.Hub != nil:
		ok = code != "" && (c.authenticated || c.join(code))
	default:
		for user, password := range p.env.Users {
			phone, err := jt808.ParsePhone(user)
			ok = ok || err == nil && phone == c.phone && password == code.String()
		}
	}
	if !ok {
		c.respond(m.Header, jt808.Failure)
		return
	}
	c.respond(m.Header, jt808.Success)
	if c.authenticated {
		return
	}
	if old := p.online[c.phone]; old != nil {
		old.Kick() // 5.3
	}
	c.authenticated, p.online[c.phone] = true, c
	c.subscribe()
	c.uplink(m)
	for _, body := range p.parts.opening(c.edition) {
		c.ask(body, platformTimeout, platformRetries, func(jt808.Message, error) {})
	}
}

// signOff forgets who is on the connection.
func (c *connection) signOff() {
	if c.authenticated {
		delete(c.platform.online, c.phone)
	}
	c.end()
	if c.member != nil {
		c.member.Leave()
	}
	c.authenticated, c.member, c.recent, c.kept, c.assembler = false, nil, nil, nil, jt808.Assembler{}
}

func (c *connection) Closed(error) {
	c.silence.Stop()
	c.signOff()
}
