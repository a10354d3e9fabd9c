package jt808

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/netem"
)

// echoRules are the requirements that an answer quotes its message rightly.
var echoRules = map[jt808.ID]string{
	jt808.IDTerminalResponse: "JT808-8.1-3", jt808.IDPlatformResponse: "JT808-8.2-3", jt808.IDRegisterResponse: "JT808-8.9-4",
	jt808.IDParametersResponse: "JT808-8.15-2", jt808.IDLocationResponse: "JT808-8.23-2",
}

// unquoted gives the message that an answer without a serial number belongs to.
var unquoted = map[jt808.ID]jt808.ID{
	jt808.IDTimeResponse: jt808.IDTimeQuery, jt808.IDAttributesResponse: jt808.IDQueryAttributes, jt808.IDMediaResponse: jt808.IDMediaUpload,
}

// quoted returns the serial number that an answer quotes, and what that message may have been.
func quoted(m jt808.Message) (to []jt808.ID, serial uint16, ok bool) {
	if g := m.General(); g != nil {
		return []jt808.ID{g.To}, g.Serial, true
	}
	switch b := m.Body.(type) {
	case *jt808.RegisterResponse:
		return []jt808.ID{jt808.IDRegister}, b.Serial, true
	case *jt808.ParametersResponse:
		return []jt808.ID{jt808.IDQueryAllParameters, jt808.IDQueryParameters}, b.Serial, true
	case *jt808.LocationResponse:
		return []jt808.ID{jt808.IDQueryLocation}, b.Serial, true
	}
	return nil, 0, false
}

func (f *flow) body(e *netem.Event, d *dialogue, frame jt808.Frame) {
	m, err := frame.Decode(e.From)
	f.Illegal(e, err)
	if _, opaque := m.Body.(*jt808.Raw); opaque || m.Body == nil {
		// An answer that we cannot read may have been a success.
		d.authenticated = d.authenticated || e.From == codec.Server && m.ID&0x7fff == jt808.IDTerminalResponse
		return
	}
	if err == nil {
		f.Pass(e.From, m.ID.LayoutRule(m.Edition))
		for _, id := range valueRules[m.ID] {
			f.Pass(e.From, id)
		}
		for _, l := range jt808.Locations(m.Body) {
			f.location(e, l)
		}
	}
	if g := m.General(); g != nil && e.From == codec.Server && g.Result == jt808.Success && g.To != jt808.IDRegister {
		d.authenticated = true // any success says that the platform has let the terminal in
	}
	f.answer(e, d, m)
}

// location judges a report's values. Without a fix, its time and place mean nothing.
func (f *flow) location(e *netem.Event, l jt808.Location) {
	f.Pass(e.From, "JT808-8.21-2")
	if len(l.Extras) > 0 {
		f.Pass(e.From, "JT808-8.21-5")
		f.Pass(e.From, "JT808-8.21-6")
	}
	const scrambled = 1 << 5 // table 24: the position is encrypted
	if l.Status&jt808.StatusFixed == 0 {
		return
	}
	if _, ok := l.Time.In(jt808.China); f.Broken(e.From, "JT808-8.21-3", ok) {
		f.Fail(e, e.From, "JT808-8.21-3", "a time as YYMMDDhhmmss", "%s", l.Time)
	}
	if l.Status&scrambled == 0 && f.Broken(e.From, "JT808-8.21-4", l.Latitude <= 90e6 && l.Longitude <= 180e6) {
		f.Fail(e, e.From, "JT808-8.21-4", "at most 90 and 180 degrees", "latitude %d and longitude %d millionths", l.Latitude, l.Longitude)
	}
}

// answer checks what an answer quotes. It is wrong only if no such message is known,
// and one that it half names is waiting: otherwise its message may be older than the trace.
func (f *flow) answer(e *netem.Event, d *dialogue, m jt808.Message) {
	to, serial, ok := quoted(m)
	if !ok {
		return
	}
	for _, id := range to {
		asked := sending{e.From.Other(), id, serial}
		verified, found := d.find(asked)
		if !found {
			continue
		}
		f.Pass(e.From, echoRules[m.ID])
		d.open = slices.DeleteFunc(d.open, func(o sending) bool { return o == asked })
		if g := m.General(); !verified && f.whole && (g == nil && m.ID != jt808.IDRegisterResponse || g != nil && g.Result == jt808.Success) {
			f.Unenforced(e, e.From, "JT808-4.4.2-4", "JT808-4.4.5-1", "silence, a refusal or a close", "%s accepts a %s whose checksum was wrong", m.ID, id)
		}
		return
	}
	i := slices.IndexFunc(d.open, func(o sending) bool { return o.from != e.From && (o.serial == serial || slices.Contains(to, o.id)) })
	if i >= 0 && f.whole && (f.stream || d.fromLogin) {
		f.Fail(e, e.From, echoRules[m.ID], "the serial number and ID of the message that is answered",
			"%s with serial number %d, while %s with %d is waiting", to[0], serial, d.open[i].id, d.open[i].serial)
	}
}
