package lwm2m

import (
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/internal/sim/adapted"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/sim"
)

var applicationDefects = adapted.Defects[client](adapted.Rules{
	Values: true, Kept: "LWM2M-application-3", Unchanged: "LWM2M-application-3", Once: "LWM2M-application-6",
	InOrder: "LWM2M-application-1", Told: "LWM2M-application-2",
})

// startAdapter puts the reference client behind an adapter. Its application has a Timezone to write, and a Reset Error Code to execute.
func startAdapter(env *sim.Env, dial sim.Dialer, tell func(adapter.Event)) func(adapter.Command) {
	tell(adapter.Event{Event: adapter.Hello, Suites: []string{"lwm2m"}, Can: []string{adapter.Connect}})
	received := func(p lwm2m.Path, payload string) {
		tell(adapter.Event{Event: adapter.Received, Message: adapter.Message{Topic: p.String(), Payload: []byte(payload)}})
	}
	timezone, resetErrorCode := lwm2m.Device.Child(15), lwm2m.Device.Child(12)
	c := newClient(env, dial, fullStore())
	c.store.put(timezone, lwm2m.Str("UTC"))
	c.store.put(resetErrorCode, lwm2m.Value{})
	clientQuirks.Apply(env, c)
	serve := c.serve
	c.serve = func(q *call) coap.Message {
		before := c.store.get(timezone)
		response := serve(q)
		if after := c.store.get(timezone); after != before {
			received(timezone, after.Text)
		}
		if q.Op == lwm2m.Execute && q.Path == resetErrorCode && response.Code.IsSuccess() {
			received(resetErrorCode, string(q.m.Payload))
		}
		return response
	}
	return func(connect adapter.Command) {
		c.onState = func(err error) { tell(connect.Answer(err)) }
		c.start()
	}
}
