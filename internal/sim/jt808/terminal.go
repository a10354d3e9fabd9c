package jt808

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// maxStored is how many reports a terminal keeps while it is away.
const maxStored = 1000

var errRefused = errors.New("the platform refused")

type terminalParts struct {
	linkParts
	edition jt808.Edition
	// period gives a timer's length, from the parameter that sets it.
	period func(id jt808.ParameterID, set time.Duration) time.Duration
	// stores says whether a report that could not be delivered is kept.
	stores func(jt808.Location) bool
	// abandons says whether a connection is given up for this reason.
	abandons func(why error) bool
	// code gives the code to authenticate with, from the one that was issued.
	code func(issued jt808.String) jt808.String
	// cleared gives the alarm flags after the platform has answered a report of them.
	cleared func(alarm uint32) uint32
}

// terminal is the reference terminal. It registers, authenticates, and reconnects until it is stopped.
type terminal struct {
	env   *sim.Env
	parts terminalParts
	dial  sim.Dialer
	phone jt808.Phone
	code  jt808.String

	link     *link // nil between connections
	online   bool
	stopped  bool
	failures int

	parameters []jt808.Parameter
	alarm      uint32
	stored     []jt808.Location
	trackEvery time.Duration
	trackUntil time.Duration
	beat       *netem.Timer
	report     *netem.Timer

	onState   func(down error)
	onCommand func(m jt808.Message, isNew bool) bool // takes a command that the terminal does not know
}

func newTerminal(env *sim.Env, dial sim.Dialer) *terminal {
	t := &terminal{env: env, onState: func(error) {}, onCommand: func(jt808.Message, bool) bool { return false }}
	t.parts = terminalParts{
		linkParts: soundLink(), edition: jt808.Edition2019,
		period:   func(_ jt808.ParameterID, set time.Duration) time.Duration { return set },
		stores:   func(jt808.Location) bool { return true },
		abandons: func(error) bool { return true },
		code:     func(issued jt808.String) jt808.String { return issued },
		cleared:  func(alarm uint32) uint32 { return alarm &^ jt808.AlarmEmergency },
	}
	if env.Params["version"] == "2013" {
		t.parts.edition = jt808.Edition2013
	}
	terminalQuirks.Apply(env, &t.parts)
	t.dial = t.parts.Dialer(env, dial)
	t.phone = phoneOf(env.Login)
	t.code, _ = jt808.GBK(env.Login.Password) // without a code it registers
	t.parameters = []jt808.Parameter{
		jt808.DWord(jt808.HeartbeatInterval, 30), jt808.DWord(jt808.TCPTimeout, 5), jt808.DWord(jt808.TCPRetries, 3),
		jt808.DWord(jt808.UDPTimeout, 5), jt808.DWord(jt808.UDPRetries, 3), jt808.DWord(jt808.ReportStrategy, 0),
		jt808.DWord(jt808.ReportInterval, 20), jt808.DWord(jt808.KeyAlarms, 0), {ID: jt808.Plate, Value: []byte(Registration(t.phone).Plate)},
	}
	return t
}

func lastDigits(phone jt808.Phone, n int) jt808.String {
	digits := phone.String()
	return jt808.String(digits[len(digits)-n:])
}

// Registration returns the reference terminal's registration. Its plate starts with 测, for "test".
func Registration(phone jt808.Phone) *jt808.Register {
	return &jt808.Register{Maker: "MQDRL", Model: "mqdrill", TerminalID: lastDigits(phone, 7), Colour: 1, Plate: "\xb2\xe2" + lastDigits(phone, 9)}
}

// Authentication returns the reference terminal's authentication.
func Authentication(phone jt808.Phone, code jt808.String) *jt808.Authenticate {
	return &jt808.Authenticate{Code: code, IMEI: "000" + lastDigits(phone, 12), Software: "mqdrill"}
}

func (t *terminal) parameter(id jt808.ParameterID) uint32 {
	return t.parameters[slices.IndexFunc(t.parameters, func(p jt808.Parameter) bool { return p.ID == id })].Number()
}

func (t *terminal) period(id jt808.ParameterID) time.Duration {
	return t.parts.period(id, time.Duration(max(t.parameter(id), 1))*time.Second)
}

// terminalConn is the handler of one of a terminal's connections.
type terminalConn struct {
	*terminal
	own *link
}

func (t *terminal) connect() {
	if t.stopped {
		return
	}
	t.link = &link{env: t.env, parts: &t.parts.linkParts, side: codec.Client, edition: t.parts.edition, phone: t.phone}
	t.link.port = t.dial(terminalConn{t, t.link})
	if t.code != "" {
		t.authenticate()
		return
	}
	t.ask(Registration(t.phone), func(m jt808.Message, err error) {
		if r, ok := m.Body.(*jt808.RegisterResponse); ok && r.Result == jt808.Registered {
			t.code = r.Code
			t.authenticate()
		} else if err == nil {
			t.drop(errRefused)
		}
	})
}

func (t *terminal) authenticate() {
	t.ask(Authentication(t.phone, t.parts.code(t.code)), func(m jt808.Message, err error) {
		if err != nil {
			return
		}
		if verdict(m, err) != nil {
			if t.env.Login.Password == "" {
				t.code = "" // the platform has forgotten us
			}
			t.drop(errRefused)
			return
		}
		t.online, t.failures = true, 0
		t.sendStored()
		t.beat = t.env.After(t.period(jt808.HeartbeatInterval), func() {
			t.beat.Reset(t.period(jt808.HeartbeatInterval))
			t.tell(&jt808.Heartbeat{})
		})
		t.onState(nil)
	})
}

// verdict turns a general response that is no success into an error.
func verdict(m jt808.Message, err error) error {
	if g := m.General(); err == nil && g != nil && g.Result != jt808.Success && g.Result != jt808.AlarmHandled {
		return errRefused
	}
	return err
}

// ask sends a message by the parameters of the transport, and gives the connection up if no answer comes (5.3).
func (t *terminal) ask(body jt808.Body, done func(jt808.Message, error)) {
	timeout, retries := jt808.TCPTimeout, jt808.TCPRetries
	if t.link.port.Info().Transport == netem.UDP {
		timeout, retries = jt808.UDPTimeout, jt808.UDPRetries
	}
	t.link.ask(body, t.period(timeout), int(t.parameter(retries)), func(m jt808.Message, err error) {
		done(m, err)
		if errors.Is(err, errUnanswered) {
			t.drop(err)
		}
	})
}

func (t *terminal) tell(body jt808.Body) {
	if t.online {
		t.ask(body, func(jt808.Message, error) {})
	}
}

// drop ends the connection, and makes another after a pause that grows.
func (t *terminal) drop(why error) {
	l := t.link
	if l == nil || !t.parts.abandons(why) {
		return
	}
	t.link, t.online = nil, false
	t.beat.Stop()
	l.end()
	l.port.Close()
	if !t.stopped {
		t.onState(why)
		pause := time.Second << min(t.failures, 5)
		t.failures++
		t.env.After(pause+time.Duration(t.env.Rand.Int64N(int64(pause/2))), t.connect)
	}
}

func (c terminalConn) Closed(why error) {
	if c.link == c.own {
		c.drop(why)
	}
}

func (c terminalConn) Receive(packet []byte) {
	for frame := range jt808.Frames(packet) {
		f, err := jt808.DecodeFrame(frame)
		if err != nil || c.link != c.own || !c.online && !f.ID.IsAnswer() { // 7.2.2: not even an answer
			continue
		}
		if m, whole := c.own.take(f); whole && !m.ID.IsAnswer() {
			c.obey(m, c.own.isNew(f))
		}
	}
}

func (t *terminal) position() jt808.Location {
	return jt808.Location{
		Position: jt808.Position{
			Alarm: t.alarm, Status: jt808.StatusACC | jt808.StatusFixed, Latitude: 39_908_922, Longitude: 116_407_628,
			Altitude: 50, Speed: 0x7d, Direction: 0x7e, Time: jt808.NewTime(t.env.Time(), jt808.China),
		},
		Extras: []jt808.Extra{{ID: jt808.ExtraMileage, Value: []byte{0, 0, 0x30, 0x39}}, {ID: jt808.ExtraSatellites, Value: []byte{12}}},
	}
}

// startReports reports periodically from now on, connected or not.
func (t *terminal) startReports() {
	t.report.Stop()
	every := t.period(jt808.ReportInterval)
	if t.env.Now()+t.trackEvery <= t.trackUntil && t.trackEvery > 0 {
		every = t.trackEvery
	}
	t.report = t.env.After(every, func() {
		t.startReports()
		t.deliver(new(t.position()))
	})
}

// deliver sends reports, and stores them if that fails (6.1.2).
func (t *terminal) deliver(body jt808.Body) {
	done := func(_ jt808.Message, err error) {
		for _, l := range jt808.Locations(body) {
			if err == nil && l.Alarm&t.alarm != 0 {
				t.alarm = t.parts.cleared(t.alarm)
			} else if err != nil && t.parts.stores(l) && len(t.stored) < maxStored {
				t.stored = append(t.stored, l)
			}
		}
	}
	if t.online {
		t.ask(body, done)
	} else {
		done(jt808.Message{}, errDown)
	}
}

// sendStored sends the key alarms first, and then the rest as batches.
func (t *terminal) sendStored() {
	const perBatch = 24
	var plain []jt808.Location
	stored := t.stored
	t.stored = nil
	for _, l := range stored {
		if l.Alarm&t.parameter(jt808.KeyAlarms) != 0 {
			t.deliver(&l)
		} else {
			plain = append(plain, l)
		}
	}
	for items := range slices.Chunk(plain, perBatch) {
		t.deliver(&jt808.LocationBatch{Kind: jt808.BatchBlindArea, Items: items})
	}
}

// stop logs out, if the terminal registered itself, and disconnects.
func (t *terminal) stop() {
	t.stopped = true
	t.report.Stop()
	if !t.online || t.env.Login.Password != "" {
		t.drop(netem.ErrClosed)
		return
	}
	t.beat.Stop()
	t.ask(&jt808.Logout{}, func(jt808.Message, error) { t.drop(netem.ErrClosed) })
}

// phoneOf returns the number that a login names, or else one made from its id.
func phoneOf(login sim.Login) jt808.Phone {
	if phone, err := jt808.ParsePhone(cmp.Or(login.Username, login.ClientID)); err == nil {
		return phone
	}
	return jt808.MadeUpPhone(login.ClientID)
}
