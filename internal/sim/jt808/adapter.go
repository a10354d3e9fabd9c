package jt808

import (
	"fmt"
	"strconv"

	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/internal/sim/adapted"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/sim"
)

var applicationDefects = adapted.Defects[terminalParts](adapted.Rules{
	Kept: "JT808-application-3", Unchanged: "JT808-application-3", Once: "JT808-application-6", InOrder: "JT808-application-1",
	Sent: "JT808-application-4", Unacknowledged: "JT808-application-5", Told: "JT808-application-2",
})

// startAdapter puts the reference terminal behind an adapter. Its application gets and sends pass-through data.
func startAdapter(env *sim.Env, dial sim.Dialer, tell func(adapter.Event)) func(adapter.Command) {
	tell(adapter.Event{Event: adapter.Hello, Suites: []string{"jt808"}, Can: []string{adapter.Connect, adapter.Publish, adapter.Disconnect, adapter.Confirm}})
	t := newTerminal(env, dial)
	t.onCommand = func(m jt808.Message, isNew bool) bool {
		raw, ok := m.Body.(*jt808.Raw)
		ok = ok && m.ID == idDownlinkData && len(raw.Data) > 0
		if ok && isNew {
			tell(adapter.Event{Event: adapter.Received, Message: adapter.Message{Topic: fmt.Sprintf("0x%02x", raw.Data[0]), Payload: append([]byte{}, raw.Data[1:]...)}})
		}
		return ok || t.takeUpgrade(m, isNew)
	}
	return func(command adapter.Command) {
		answer := func(err error) { tell(command.Answer(err)) }
		switch {
		case command.Do == adapter.Connect:
			t.onState = answer
			t.startReports()
			t.connect()
		case command.Do == adapter.Disconnect:
			t.stop()
			answer(nil)
		case !t.online:
			answer(errDown)
		default:
			kind, _ := strconv.ParseUint(command.Topic, 0, 8) // the specs give a legal one
			t.ask(&jt808.UplinkData{Type: uint8(kind), Data: command.Payload}, func(m jt808.Message, err error) { answer(verdict(m, err)) })
		}
	}
}
