package specs

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// commandWait is how long a client that we start may take to act, unless the profile says.
const commandWait = 10 * time.Second

// maxWaiting is how many connections a device may open that no spec has taken.
const maxWaiting = 64

// device is the client that a client spec judges.
type device struct {
	started bool
	waiting []*arrival
	next    []*netem.Fault    // for the connection that a spec is waiting for
	rest    func()            // takes each further connection, after AcceptRest
	divert  func(*netem.Conn) // sets up each connection, in a spec of a stream
	launch  func()            // starts the client, unless it is a physical device without a reset hook
	process *shell.Process
	ended   *shell.Process // the last one that the loop has been told has ended
	// draining is set for a moment after that, as its last packets may reach us later than the news.
	draining bool
	// resetting is set while the reset hook runs.
	resetting bool
	// crash says how a command died of a fault.
	crash string
	// startUp is how long a command took to connect, if that was longer than a spec waits.
	startUp time.Duration
	app     application
	// booting is set from a start, at bootedAt, until a spec takes a connection.
	booting  bool
	bootedAt time.Duration
	// handedOn is set while the login of the spec before waits for [Shared].
	handedOn bool
}

// arrival holds a connection's packets until a spec takes it.
type arrival struct {
	conn    *netem.Conn
	handler netem.Handler
	held    []func()
	ended   bool

	// A connection made during the reset hook may be from before the reset. It stays out of the trace while that is in doubt.
	doubtful bool
	at       time.Duration
	withheld []netem.Event
}

func (a *arrival) Receive(packet []byte) {
	if a.handler != nil {
		a.handler.Receive(packet)
		return
	}
	packet = append([]byte(nil), packet...)
	a.held = append(a.held, func() { a.handler.Receive(packet) })
}

func (a *arrival) Closed(why error) {
	if a.ended = true; a.handler != nil {
		a.handler.Closed(why)
		return
	}
	a.held = append(a.held, func() { a.handler.Closed(why) })
}

// Initiative is how long to wait for a device to do something by itself.
func (s *Session) Initiative() time.Duration {
	if s.Target.Physical() || s.Target.Reference || s.Target.Profile.Timing[profiles.DeviceWait.Key].Line > 0 {
		return s.Values.Duration(profiles.DeviceWait)
	}
	return commandWait
}

// Exited reports whether the client is a command that has ended. It will do nothing more.
func (s *Session) Exited() bool { return s.device.process != nil && s.device.process == s.device.ended }

func (s *Session) noteExit(p *shell.Process) {
	<-p.Ended
	s.loop.Do(func() {
		if dev := &s.device; p == dev.process {
			dev.ended, dev.draining = p, true
			s.loop.After(s.Quiet()/8, func() { dev.draining = false })
		}
	})
}

// Errored reports whether the client is a command that has ended with an error.
func (s *Session) Errored() bool { return s.device.describe() != "" }

// Output returns the end of what a command or the reference has printed, with each run of white space as one blank.
// No verdict should rest on it alone.
func (s *Session) Output() string {
	if s.device.process == nil {
		return s.reference.output.String()
	}
	return s.device.process.Output.String()
}

// Idle skips a client spec because the device never did something. what completes "the device never ...".
func (s *Session) Idle(what string, args ...any) {
	remedy := "make it do so during the spec"
	if s.makesOwnCalls() {
		remedy = "its adapter was asked for that"
	} else if s.device.app.send != nil {
		remedy = "its adapter was asked to " + s.Target.Suite.action(s.job.Spec.Action).Help
	} else if !s.Target.Physical() {
		remedy = "set actions." + s.job.Spec.Action + " in a profile to a command that does"
	}
	s.out.Course.Idle = fmt.Sprintf(what, args...)
	s.Skip("the device never %s: %s", s.out.Course.Idle, remedy)
}

// waitForDevice is [Session.Wait] for long enough that a device may act by itself.
func (s *Session) waitForDevice(d time.Duration, done func() bool) bool {
	if s.run(s.Now(), done) {
		return true
	}
	c := &s.out.Course
	c.LongWaits++
	c.Login = ""
	c.WaitedOut = c.LongWaits == s.job.Rehearsal.MissedWait || !s.waitAsAsked(d, done)
	return !c.WaitedOut
}

// Accept returns the device's next connection, or nil if none comes within d. The
// first call starts the device. handler is given the connection before any of its
// packets, and returns who receives them. Faults act on what follows, which includes
// the first packet unless the device had connected before this call.
func (s *Session) Accept(label string, d time.Duration, handler func(*netem.Conn) netem.Handler, faults ...*netem.Fault) *netem.Conn {
	dev := &s.device
	dev.next = faults
	defer func() { dev.next = nil }()
	first := !dev.started
	if first {
		s.startDevice()
	}
	early := len(dev.waiting) > 0
	came := func() bool { return len(dev.waiting) > 0 }
	over := func() bool { return came() || s.Exited() }
	// A command may be slow to start. The first try does not wait for that, as many copies start beside it.
	if !s.Wait(d, over) && first && dev.process != nil && s.job.Try > 0 && d >= s.Initiative() {
		s.Wait(s.Values.Duration(profiles.Patience), over)
		dev.startUp = s.Now()
	}
	if s.Exited() {
		s.Wait(s.Quiet()/2, came) // its last packets may still be on their way
	}
	if !came() {
		return nil
	}
	if dev.booting {
		dev.booting = false
		s.out.Course.Starts++
		s.out.Course.Starting += s.Now() - dev.bootedAt
	}
	if early {
		dev.waiting[0].conn.Aim(faults...)
	}
	return dev.take(label, handler)
}

// AcceptRest gives handler each of the device's other connections as it comes, for a protocol whose client may use several sockets.
func (s *Session) AcceptRest(label string, handler func(*netem.Conn) netem.Handler) {
	dev := &s.device
	dev.rest = func() {
		for len(dev.waiting) > 0 {
			dev.take(label, handler)
		}
	}
	dev.rest()
}

// take gives the oldest waiting connection to a handler.
func (d *device) take(label string, handler func(*netem.Conn) netem.Handler) *netem.Conn {
	a := d.waiting[0]
	d.waiting = d.waiting[1:]
	if flow := a.conn.Flow(); flow != nil {
		flow.Label = label
	}
	a.handler = handler(a.conn)
	for _, f := range a.held {
		f()
	}
	a.held = nil
	return a.conn
}

// Lacks says why a client spec can only be skipped, whatever the device does. It returns "" if the spec can run.
func (t *Target) Lacks(spec *Spec) string {
	if spec.Side != codec.Client || t.Reference && t.Adapter == "" {
		return ""
	}
	if spec.Abilities != nil && t.Adapter == "" {
		return results.NoAdapter
	}
	action := t.Suite.action(spec.Action)
	if t.Physical() || t.Exec != "" || t.Profile.Actions[action.Name].Text != "" || t.Adapter != "" && action.Commands != nil {
		return ""
	}
	return fmt.Sprintf("set actions.%s in a profile: a command that makes the client %s", action.Name, action.Help)
}

func (s *Session) startDevice() {
	t, dev, action := s.Target, &s.device, s.Target.Suite.action(s.job.Spec.Action)
	dev.started, dev.booting, dev.bootedAt = true, true, s.Now()
	if why := t.Lacks(s.job.Spec); why != "" {
		s.Skip("%s", why)
	}
	command := cmp.Or(t.Profile.Actions[action.Name].Text, t.Exec)
	e := t.Endpoint
	e.Group = t.Group
	if !t.Reference && !t.Physical() {
		e.Address = net.JoinHostPort(t.Host, "0") // a port of its own, so that specs run side by side
	}
	l := s.listenForDevice(e, func(c *netem.Conn) {
		if len(dev.waiting) >= maxWaiting {
			c.Reset()
			return
		}
		if dev.divert != nil {
			dev.divert(c)
		}
		a := &arrival{conn: c}
		if dev.waiting = append(dev.waiting, a); dev.resetting {
			s.doubt(a)
			return
		}
		s.adopt(c, "device", a, dev.next)
		dev.next = nil
		if dev.rest != nil {
			dev.rest()
		}
	})
	switch {
	case t.adapted(s.job.Spec):
		dev.launch = func() { s.startAdapter(action, s.placeholders(l.Addr())) }
	case t.Reference:
		dev.launch = func() { s.reference.startClient(s, cmp.Or(s.job.Rehearsal.Action, action.Name)) }
	case command != "":
		dev.launch = func() {
			var err error
			if dev.process, err = shell.Start(command, s.placeholders(l.Addr())); err != nil {
				s.Inconclusive("cannot start the client: %v", err)
			}
			go s.noteExit(dev.process)
		}
	default:
		reset, next := t.Profile.Hooks.Reset, ""
		if reset.Text == "" {
			next = "restart the device if it does not come by itself; "
		}
		if s.job.Announce != nil {
			s.job.Announce(fmt.Sprintf("%s: %swaiting up to %v on %s for the device to %s", s.job.Spec.ID, next, s.Initiative(), l.Addr(), action.Help))
		}
		if reset.Text == "" {
			return
		}
		dev.launch = func() { s.resetDevice(reset, s.placeholders(l.Addr())) }
	}
	dev.launch()
}

// Relaunch starts the client afresh, and reports whether it could: a physical device needs a reset hook.
func (s *Session) Relaunch() bool {
	dev := &s.device
	if dev.launch == nil {
		return false
	}
	if dev.process != nil {
		s.noteCrash()
		dev.process.Kill()
	}
	s.reference.stopClient()
	s.Sleep(time.Second) // its last packets arrive, and a client that seeds from the clock gets another second
	s.Step("the client is started again")
	for _, a := range dev.waiting {
		a.conn.Reset()
	}
	dev.waiting, dev.booting, dev.bootedAt = nil, true, s.Now()
	dev.launch()
	return true
}

// bootOverlap is how long before its reset hook ends a device may already be up again.
const bootOverlap = time.Second

// resetDevice runs the hook, and drops the connections that the device made before it took effect:
// those that have ended, and those that came so early that a power cut may have left them half-open.
func (s *Session) resetDevice(hook profiles.Command, vars map[string]string) {
	dev := &s.device
	dev.resetting = true
	s.aside("the reset hook", func(ctx context.Context) error { return shell.RunWith(ctx, hook.Text, vars) })
	dev.resetting = false
	earliest := s.Now() - bootOverlap
	if len(dev.waiting) > 0 {
		s.Sleep(s.Quiet() / 4) // for a close to arrive
	}
	dev.waiting = slices.DeleteFunc(dev.waiting, func(a *arrival) bool {
		if a.doubtful && (a.ended || a.at < earliest) {
			a.conn.Reset()
			return true
		}
		a.doubtful = false
		for i := range a.withheld {
			s.observe(&a.withheld[i])
		}
		return false
	})
}

// doubt is [Session.adopt] for a connection made during the reset hook.
func (s *Session) doubt(a *arrival) {
	a.doubtful, a.at = true, s.Now()
	s.conns = append(s.conns, a.conn)
	a.conn.Handle(a)
	a.conn.Impair(s.link, s.job.seed()+uint64(len(s.conns)))
	a.conn.Record(len(s.conns), "device", func(e *netem.Event) {
		if !a.doubtful {
			s.observe(e)
		} else if len(a.withheld) < memory.MaxEvents {
			kept := *e
			kept.Data = bytes.Clone(e.Data)
			a.withheld = append(a.withheld, kept)
		}
	})
}

func (s *Session) placeholders(addr netip.AddrPort) map[string]string {
	host := addr.Addr().String()
	if addr.Addr().IsUnspecified() {
		host = "127.0.0.1"
	} else if s.Target.Host == "localhost" {
		host = s.Target.Host // a certificate may name it
	}
	port := strconv.Itoa(int(addr.Port()))
	u := url.URL{Scheme: s.Target.Scheme.Name, Host: net.JoinHostPort(host, port)}
	vars := map[string]string{"url": u.String(), "host": host, "port": port, "name": s.Name(""), "action": s.job.Spec.Action}
	return s.Target.groupPlaceholders(vars, addr.Port())
}

// describe says what became of a command, for a spec that did not pass.
func (d *device) describe() string {
	if d.process == nil || !d.process.Failed() {
		return ""
	}
	return fmt.Sprintf("the client ended with %s: %s", d.process.Status(), d.process.Output.Exception())
}

// noteCrash looks at how a command ended. A client that dies closes its connections a moment before we are told of its death.
func (s *Session) noteCrash() {
	dev := &s.device
	if s.out.Dropped {
		s.loop.Run(s.Now()+s.Quiet()/2, s.Exited)
	}
	if dev.crash == "" && dev.process.Crashed() {
		dev.crash = dev.describe()
	}
}

// startedProperly does not let a spec be skipped for what a command never did, if it never got as far as talking to us.
func (s *Session) startedProperly(end ending) ending {
	if end.verdict != reports.Skip || s.device.app.send != nil && len(s.device.app.calls) == 0 {
		return end
	}
	unsure := ending{verdict: reports.Inconclusive}
	switch dev := &s.device; {
	case len(s.heard) == 0 && s.Exited():
		unsure.message = "the client's command ended without sending anything; it was to " + s.Target.Suite.action(s.job.Spec.Action).Help
	case len(s.heard) == 0:
		unsure.message = fmt.Sprintf("the client's command had sent nothing after %v; if it needs longer, set timing.device_wait in a profile", s.Now().Round(time.Second))
	case dev.startUp > 0:
		unsure.message = fmt.Sprintf("the client's command took %v to connect; set timing.device_wait in a profile", dev.startUp.Round(time.Second))
	default:
		return end
	}
	return unsure
}
