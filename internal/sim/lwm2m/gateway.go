package lwm2m

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/sim"
)

// report is what the gateway publishes, on the uplink topic followed by its type.
type report struct {
	Type     string `json:"type"` // register, update, deregister, send, response or notify
	Endpoint string `json:"endpoint"`

	Version  lwm2m.Version `json:"version,omitempty"`
	Lifetime *uint32       `json:"lifetime,omitempty"`
	Binding  string        `json:"binding,omitempty"`
	Queue    bool          `json:"queue,omitempty"`
	Objects  []lwm2m.Path  `json:"objects,omitempty"`
	Reason   string        `json:"reason,omitempty"`

	Ref      json.RawMessage `json:"ref,omitempty"`
	Path     lwm2m.Path      `json:"path,omitzero"`
	Code     string          `json:"code,omitempty"`
	Location string          `json:"location,omitempty"`
	Links    string          `json:"links,omitempty"`
	Values   json.RawMessage `json:"values,omitempty"`  // SenML JSON with whole paths
	Payload  []byte          `json:"payload,omitempty"` // one that could not be decoded
	Error    string          `json:"error,omitempty"`
}

// order is what the gateway takes.
type order struct {
	Type       string                       `json:"type"`
	Ref        json.RawMessage              `json:"ref"` // comes back in the response and in notifications
	Path       lwm2m.Path                   `json:"path"`
	Paths      []lwm2m.Path                 `json:"paths"`
	Values     json.RawMessage              `json:"values"`
	Format     *lwm2m.MediaType             `json:"format"`
	Attributes map[lwm2m.Attribute]*float64 `json:"attributes"` // null unsets one
	Arguments  string                       `json:"arguments"`
}

func (o *order) attributes() lwm2m.Attributes {
	as := lwm2m.Attributes{}
	for a, v := range o.Attributes {
		as[a] = *cmp.Or(v, new(math.NaN()))
	}
	return as
}

func (r report) with(rs lwm2m.Records, err error) report {
	if err == nil {
		r.Values, err = lwm2m.Encode(lwm2m.SenMLJSON, lwm2m.Path{}, rs)
	}
	if err != nil {
		r.Error = err.Error()
	}
	return r
}

// join asks the hub, if there is one, to admit the client under its endpoint name.
func (r *registration) join() bool {
	if r.s.env.Hub == nil {
		return true
	}
	// The hub kicks an earlier guest of this name, whose commands are to pass to this one.
	old := r.s.byName[r.Endpoint]
	if old != nil && old.member != nil {
		old.member.Leave()
		old.member = nil
	}
	member, err := r.s.env.Hub.Join(sim.Login{ClientID: r.Endpoint}, r)
	if err != nil {
		if old != nil {
			old.end("")
		}
		return false
	}
	r.member = member
	if err := member.Subscribe(cmp.Or(r.s.env.Settings[DownlinkKey], DefaultDownlink), 1); err != nil {
		r.publish(report{Type: "response", Error: "no commands can be taken: " + err.Error()})
	}
	return true
}

func (r *registration) uplink() string {
	return cmp.Or(r.s.env.Settings[UplinkKey], DefaultUplink) + "/"
}

// publish reports false if the hub refuses the message.
func (r *registration) publish(m report) bool {
	if r.member == nil {
		return true
	}
	m.Endpoint = r.Endpoint
	payload, err := json.Marshal(m)
	return err == nil && r.member.Publish(sim.Message{Topic: r.uplink() + m.Type, Payload: payload, QoS: 1}) == nil
}

func (r *registration) publishRegistration(kind string) {
	m := report{Type: kind, Version: r.Version, Lifetime: r.Lifetime, Binding: cmp.Or(r.Binding, "U"), Queue: r.Queued()}
	for _, l := range r.Objects.Links {
		m.Objects = append(m.Objects, l.Path)
	}
	r.publish(m)
}

// answer publishes what became of a command, or a notification.
func (r *registration) answer(kind string, c *command, m coap.Message, err error) {
	out := report{Type: kind, Ref: c.Ref, Path: c.Path}
	if err != nil {
		r.publish(out.with(nil, err))
		return
	}
	out.Code, _, _ = strings.Cut(m.Code.String(), " ")
	switch {
	case m.Options.Has(coap.LocationPath):
		out.Location = m.Options.Location()
	case m.Code != coap.Content || r.member == nil:
	case c.op == lwm2m.Discover:
		out.Links = string(m.Payload)
	default:
		out = out.with(model.Content(&m, c.Path))
		if out.Error != "" {
			out.Payload = m.Payload
		}
	}
	r.publish(out)
}

// Kick implements [sim.Guest]. The client finds out at its next Update.
func (r *registration) Kick() {
	r.member = nil
	r.end("")
}

// Deliver implements [sim.Guest].
func (r *registration) Deliver(m sim.Message) {
	if strings.HasPrefix(m.Topic, r.uplink()) {
		return // a downlink filter that covers the uplink would feed on its own responses
	}
	c := new(command)
	if err := c.read(m.Payload); err != nil {
		r.answer("response", c, coap.Message{}, err)
		return
	}
	r.enqueue(c)
	r.s.env.After(0, r.advance) // not before the response to a Register that is under way
}

// read takes a command from its JSON, if that makes a legal request.
func (c *command) read(payload []byte) (err error) {
	if len(payload) > maxBody {
		return fmt.Errorf("the command is over %d KiB", maxBody>>10)
	}
	d := json.NewDecoder(bytes.NewReader(payload))
	d.DisallowUnknownFields()
	if err := d.Decode(&c.order); err != nil {
		return err
	}
	for op := lwm2m.Read; op <= lwm2m.CancelComposite; op++ {
		if strings.EqualFold(op.String(), c.Type) {
			c.op = op
		}
	}
	if c.Values != nil {
		c.values, err = model.Decode(lwm2m.SenMLJSON, c.Path, c.Values)
		if err != nil {
			return err
		}
		c.values.Sort()
	}
	for _, p := range c.Paths {
		c.values = append(c.values, lwm2m.Record{Path: p})
	}
	if _, err := lwm2m.ParseAttributes(c.attributes().Query()); err != nil {
		return err
	}
	return cmp.Or(c.coherent(), lwm2m.CheckArguments([]byte(c.Arguments)))
}

// coherent checks that a command has the fields of its operation, and no others.
func (c *command) coherent() error {
	composite, level := c.op >= lwm2m.ReadComposite, c.Path.Level
	switch {
	case c.op == lwm2m.Unknown:
		return errors.New(`"type" must name an operation of a server, such as read, write or observe`)
	case composite != (level == lwm2m.RootLevel):
		return errors.New(`"path" is for every operation but the composite ones`)
	case c.op.Writes() != (len(c.values) > 0 && c.Values != nil), len(c.values.Under(c.Path)) != len(c.values):
		return errors.New(`"values" is for an operation that writes, and holds SenML records within its path`)
	case (composite && c.op.Reads()) != (len(c.Paths) > 0):
		return errors.New(`"paths" is for a composite operation that reads`)
	case (c.op == lwm2m.WriteAttributes) != (len(c.Attributes) > 0) && c.op != lwm2m.Observe:
		return errors.New(`"attributes" is for write-attributes and observe`)
	case c.Arguments != "" && c.op != lwm2m.Execute:
		return errors.New(`"arguments" is for execute`)
	case c.op == lwm2m.Create && level != lwm2m.ObjectLevel, c.op == lwm2m.Execute && level != lwm2m.ResourceLevel,
		c.op == lwm2m.PartialUpdate && level != lwm2m.InstanceLevel:
		return errors.New("create takes an object, partial-update an instance, and execute a resource")
	}
	return nil
}
