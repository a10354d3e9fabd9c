package main

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// A client sends the lines HELLO ID, PUB TOPIC TEXT and SUB FILTER. Each draws
// OK or ERR, and a message comes as MSG "TOPIC" "TEXT".

const maxLine = 4096

type server struct{ hub sim.Hub }

func newServer(env *sim.Env) sim.Server { return server{env.Hub} }

// Accept implements [sim.Server].
func (s server) Accept(port netem.Port) netem.Handler { return &client{hub: s.hub, port: port} }

type client struct {
	hub    sim.Hub
	port   netem.Port
	member sim.Member
	rest   []byte // a line that has yet to end
}

// Receive implements [netem.Handler]. With a Format in its Protocol, it would be given whole packets.
func (c *client) Receive(data []byte) {
	c.rest = append(c.rest, data...)
	for {
		line, rest, whole := bytes.Cut(c.rest, []byte("\n"))
		if len(line) > maxLine {
			c.port.Close()
			return
		} else if !whole {
			return
		}
		c.rest = rest
		if err := c.obey(strings.TrimSuffix(string(line), "\r")); err != nil {
			c.port.Send(fmt.Appendln(nil, "ERR", err))
		} else {
			c.port.Send([]byte("OK\n"))
		}
	}
}

func (c *client) obey(line string) (err error) {
	switch verb, argument, _ := strings.Cut(line, " "); {
	case verb == "HELLO" && c.member == nil:
		c.member, err = c.hub.Join(sim.Login{ClientID: argument}, c)
		return err
	case verb == "PUB" && c.member != nil:
		topic, text, _ := strings.Cut(argument, " ")
		return c.member.Publish(sim.Message{Topic: topic, Payload: []byte(text)})
	case verb == "SUB" && c.member != nil:
		return c.member.Subscribe(argument, 0)
	}
	return errors.New("want HELLO, then PUB or SUB")
}

// Closed implements [netem.Handler].
func (c *client) Closed(error) {
	if c.member != nil {
		c.member.Leave()
	}
}

// Deliver implements [sim.Guest].
func (c *client) Deliver(m sim.Message) {
	c.port.Send(fmt.Appendf(nil, "MSG %q %q\n", m.Topic, m.Payload))
}

// Kick implements [sim.Guest].
func (c *client) Kick() { c.port.Close() }
