package jt808

import (
	"bytes"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// obey carries out a message that the platform started, and answers it.
func (t *terminal) obey(m jt808.Message, isNew bool) {
	result := jt808.Success
	switch b := m.Body.(type) {
	case nil:
		result = jt808.Malformed
	case *jt808.QueryAllParameters:
		t.link.send(&jt808.ParametersResponse{Serial: m.Serial, Parameters: t.parameters})
		return
	case *jt808.QueryParameters:
		asked := slices.DeleteFunc(slices.Clone(t.parameters), func(p jt808.Parameter) bool { return !slices.Contains(b.IDs, p.ID) })
		t.link.send(&jt808.ParametersResponse{Serial: m.Serial, Parameters: asked})
		return
	case *jt808.QueryAttributes:
		t.link.send(&jt808.AttributesResponse{Type: 1 << 2, Maker: "MQDRL", Model: "mqdrill", TerminalID: lastDigits(t.phone, 7),
			ICCID: t.phone[:], Hardware: "1", Firmware: "1", GNSS: 3, Radio: 1 << 5})
		return
	case *jt808.QueryLocation:
		t.link.send(&jt808.LocationResponse{Serial: m.Serial, Location: t.position()})
		return
	case *jt808.SetParameters:
		result = t.set(b.Parameters)
	case *jt808.Track:
		t.trackEvery, t.trackUntil = time.Duration(b.Interval)*time.Second, t.env.Now()+time.Duration(b.Validity)*time.Second
		t.startReports()
	case *jt808.Text, *jt808.LinkCheck, *jt808.ConfirmAlarm:
	default:
		if !t.onCommand(m, isNew) {
			result = jt808.Unsupported
		}
	}
	t.link.respond(m.Header, result)
}

// set changes all the parameters or, if the terminal lacks one, none.
func (t *terminal) set(changes []jt808.Parameter) jt808.Result {
	next := slices.Clone(t.parameters)
	for _, change := range changes {
		i := slices.IndexFunc(next, func(p jt808.Parameter) bool { return p.ID == change.ID })
		switch {
		case i < 0:
			return jt808.Unsupported
		case change.ID != jt808.Plate && len(change.Value) != len(next[i].Value):
			return jt808.Malformed
		}
		next[i].Value = bytes.Clone(change.Value)
	}
	t.parameters = next
	if t.online {
		t.beat.Reset(t.period(jt808.HeartbeatInterval))
	}
	if t.report != nil {
		t.startReports()
	}
	return jt808.Success
}

// startTerminal starts a terminal that reports, and does one more thing soon after it first authenticates.
func startTerminal(env *sim.Env, dial sim.Dialer, action string) {
	t := newTerminal(env, dial)
	t.onState = func(down error) {
		if down == nil {
			t.onState = func(error) {}
			env.After(10*time.Second, func() { t.act(action) })
		}
	}
	t.onCommand = t.takeUpgrade
	t.startReports()
	t.connect()
}

// install restarts the terminal, which then reports that its upgrade has succeeded (8.20).
func (t *terminal) install() {
	t.drop(netem.ErrClosed)
	before := t.onState
	t.onState = func(down error) {
		if down == nil {
			t.onState = before
			t.tell(&jt808.Raw{Of: jt808.IDUpgradeResult, Data: []byte{0, 0}})
		}
	}
}

// takeUpgrade installs a package, and reports whether the message was one.
func (t *terminal) takeUpgrade(m jt808.Message, isNew bool) bool {
	if m.ID == jt808.IDUpgrade && isNew {
		t.env.After(time.Second, t.install)
	}
	return m.ID == jt808.IDUpgrade
}

func (t *terminal) act(action string) {
	switch action {
	case "alarm":
		t.alarm |= jt808.AlarmEmergency
		t.deliver(new(t.position()))
	case "upload":
		t.tell(&jt808.UplinkData{Type: 0xf0, Data: []byte("data")})
		t.tell(&jt808.MediaUpload{Media: 1, Channel: 1, Position: t.position().Position, Data: []byte("picture")})
		if t.parts.edition == jt808.Edition2019 {
			t.tell(&jt808.TimeQuery{})
		}
		t.deliver(&jt808.LocationBatch{Items: slices.Repeat([]jt808.Location{t.position()}, 60)})
	case "logout":
		t.stop()
	}
}
