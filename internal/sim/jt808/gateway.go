package jt808

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/sim"
)

// The settings that name a gateway's topics, and their defaults.
const (
	UplinkKey, DefaultUplink     = "jt808_uplink", "jt808/${phone}/up"
	DownlinkKey, DefaultDownlink = "jt808_downlink", "jt808/${phone}/dn"
)

// maxCommand is the longest body that the gateway sends, in bytes.
const maxCommand = 512 << 10

// maxUnanswered is how many frames of commands a terminal may leave unanswered: about 8 MiB.
const maxUnanswered = 8192

// report is what the gateway publishes: a terminal's message, or the fate of a command.
type report struct {
	Type    string          `json:"type"` // the message's name, or "outcome"
	Phone   string          `json:"phone"`
	ID      jt808.ID        `json:"id,omitempty"`
	Serial  *uint16         `json:"serial,omitempty"`
	Edition jt808.Edition   `json:"edition,omitempty"`
	Ref     json.RawMessage `json:"ref,omitempty"`
	Error   string          `json:"error,omitempty"`
	Body    jt808.Body      `json:"body,omitempty"`
}

// command is what the gateway takes: a message by its name or its ID.
type command struct {
	Type string          `json:"type"`
	ID   jt808.ID        `json:"id"`
	Ref  json.RawMessage `json:"ref"` // comes back in the outcome
	Body json.RawMessage `json:"body"`
}

func (c *connection) topic(key, byDefault string) string {
	return strings.ReplaceAll(cmp.Or(c.env.Settings[key], byDefault), "${phone}", c.phone.String())
}

// join asks the hub, if there is one, to admit the terminal: with a code of the hub's, or else anonymously.
func (c *connection) join(code jt808.String) bool {
	if c.env.Hub == nil {
		return true
	}
	login := sim.Login{ClientID: c.phone.String()}
	if code != "" {
		login.Username, login.Password = login.ClientID, code.String()
	}
	member, err := c.env.Hub.Join(login, guest{c})
	if err == nil {
		c.member = member
	}
	return err == nil
}

func (c *connection) subscribe() {
	if c.member == nil {
		return
	}
	if err := c.member.Subscribe(c.topic(DownlinkKey, DefaultDownlink), 1); err != nil {
		c.publish(report{Type: "outcome", Error: "no commands can be taken: " + err.Error()})
	}
}

// uplink reports false if the hub refuses the message.
func (c *connection) uplink(m jt808.Message) bool {
	return c.member == nil || c.publish(report{Type: m.ID.String(), ID: m.ID, Serial: &m.Serial, Edition: m.Edition, Body: m.Body})
}

func (c *connection) publish(r report) bool {
	r.Phone = c.phone.String()
	payload, err := json.Marshal(r)
	return err == nil && c.member != nil && c.member.Publish(sim.Message{Topic: c.topic(UplinkKey, DefaultUplink), Payload: payload, QoS: 1}) == nil
}

// Kick drops the terminal.
func (c *connection) Kick() {
	c.signOff()
	c.port.Close()
}

type guest struct{ *connection }

func (g guest) Kick() {
	g.member = nil
	g.connection.Kick()
}

func (g guest) Deliver(m sim.Message) {
	if m.Topic == g.topic(UplinkKey, DefaultUplink) {
		return // a downlink filter that covers the uplink would feed on its own outcomes
	}
	var cmd command
	outcome := func(answer jt808.Message, err error) {
		r := report{Type: "outcome", Ref: cmd.Ref, ID: answer.ID, Body: answer.Body}
		if err != nil {
			r.Error = err.Error()
		}
		g.publish(r)
	}
	body, err := cmd.read(m.Payload, g.edition)
	cmd.Body = nil // the outcome keeps the command
	if err != nil {
		outcome(jt808.Message{}, err)
		return
	}
	var unanswered int
	for _, r := range g.pending {
		unanswered += len(r.frames)
	}
	if unanswered >= maxUnanswered {
		outcome(jt808.Message{}, errFull)
		return
	}
	g.ask(body, platformTimeout, platformRetries, outcome)
}

// read returns the body of a command that is legal in the terminal's edition.
func (cmd *command) read(payload []byte, e jt808.Edition) (jt808.Body, error) {
	if err := strictJSON(payload, cmd); err != nil {
		return nil, err
	}
	if cmd.Type != "" {
		id, ok := jt808.Named(cmd.Type)
		if !ok || id.LayoutRule(e) == "" || cmd.ID != 0 && cmd.ID != id {
			return nil, fmt.Errorf("the type %q is no message of %d, or not the one that the id names", cmd.Type, e)
		}
		cmd.ID = id
	}
	if cmd.ID.Sender() != codec.Server || cmd.ID.IsAnswer() {
		return nil, errors.New(`"type" or "id" must name a message that a platform starts`)
	}
	body := jt808.NewBody(cmd.ID, e)
	if text, ok := body.(*jt808.Text); ok {
		text.Flags, text.Type = jt808.TextOnDisplay, jt808.TextNotice
	}
	if cmd.Body != nil {
		if err := strictJSON(cmd.Body, body); err != nil {
			return nil, err
		}
	}
	f := jt808.Frame{Header: jt808.NewHeader(e, jt808.Phone{}, cmd.ID, 0), Data: jt808.EncodeBody(e, body)}
	if len(f.Data) > maxCommand {
		return nil, fmt.Errorf("the body is over %d KiB", maxCommand>>10)
	}
	_, err := f.Decode(codec.Server)
	return body, err
}

func strictJSON[T any](data []byte, into T) error {
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields()
	return d.Decode(into)
}
