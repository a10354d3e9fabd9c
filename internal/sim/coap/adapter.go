package coap

import (
	"errors"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/sim/adapted"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/sim"
)

var applicationDefects = adapted.Defects[parts](adapted.Rules{
	Kept: "COAP-application-3", Unchanged: "COAP-application-3", Once: "COAP-application-6 RFC7252-4.5-2 RFC7252-4.5-3",
	Sent: "COAP-application-4", Refused: "COAP-application-4", Legal: "RFC7252-5.10-1", Unacknowledged: "COAP-application-5", Told: "COAP-application-2",
})

// startAdapter puts the reference client behind an adapter.
func startAdapter(env *sim.Env, dial sim.Dialer, tell func(adapter.Event)) func(adapter.Command) {
	tell(adapter.Event{Event: adapter.Hello, Suites: []string{"coap"}, Can: []string{
		adapter.Connect, adapter.Get, adapter.Subscribe, adapter.Publish, adapter.Confirm,
	}})
	var e *Endpoint
	var served adapter.Command // whose response is in hand
	p := newParts(env)
	p.Reregister = true
	p.use = func(m coap.Message, err error) {
		if err == nil && !m.Code.IsSuccess() {
			err = errors.New(m.Code.String())
		}
		if err == nil && served.Do != adapter.Publish {
			tell(adapter.Event{Event: adapter.Received, Message: adapter.Message{Topic: served.Topic, Payload: append([]byte{}, m.Payload...)}})
		}
		tell(served.Answer(err))
	}
	clientQuirks.Apply(env, p)
	return func(command adapter.Command) {
		use := func(m coap.Message, err error) {
			served = command
			p.use(m, err)
		}
		switch {
		case command.Do == adapter.Connect:
			e = Dial(env, p.Dialer(env, dial), p.Config)
			tell(command.Answer(nil))
		case adapted.Checks(env) && slices.ContainsFunc(strings.Split(command.Topic, "/"), func(segment string) bool { return len(segment) > 255 }):
			tell(command.Answer(errors.New("a segment of the path is too long")))
		case command.Do == adapter.Subscribe:
			e.Observe(requestFor(command), use)
		default:
			e.Request(requestFor(command), use)
		}
	}
}

func requestFor(command adapter.Command) coap.Message {
	m := coap.Request(coap.GET, command.Topic)
	if command.Do == adapter.Publish {
		m = coap.Request(coap.POST, command.Topic, coap.ContentFormat.Uint(coap.OctetStream))
		m.Payload = command.Payload
	}
	if command.QoS == 0 {
		m.Type = coap.NON
	}
	return m
}
