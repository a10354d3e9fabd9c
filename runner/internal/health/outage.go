package health

import (
	"context"
	"fmt"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// Sign is how an outage showed.
type Sign uint8

// The signs. The last two are what [Outage.Recover] may find to be the harmless cause of another.
const (
	Exited      Sign = iota // our process ended
	Dropped                 // the idle logins were dropped
	Deaf                    // datagrams were lost for seconds
	Unreachable             // a connection was refused
	Unanswered              // a login got no proper answer
	Full                    // the server is at a limit of connections
	Impatient               // the server drops idle connections very soon
)

// Outage is a sign that a server has crashed, restarted or hung.
type Outage struct {
	Target *specs.Target
	Sign   Sign
	// Examined is when the server had been looked at, and nothing had been done to it yet.
	Examined time.Time
	Seen     string

	watch *Watch
	idle  time.Duration // the age of the younger login that was dropped
}

func (o *Outage) Error() string { return o.Target.URL + " went down: " + o.Seen }

// Recover brings the server back, once its watch has stopped and our other connections are closed. It also finds out whether the outage
// was only the server's way with many connections, or with idle ones. connections is how many we may have had open.
// An error says why the server is lost.
func (o *Outage) Recover(ctx context.Context, connections int, wait time.Duration) error {
	t, w := o.Target, o.watch
	began := time.Now()
	brief, cancel := context.WithTimeout(ctx, 3*time.Second+8*t.RTT)
	defer cancel()
	hello := greet.Hello(brief, t, w.prefix, nil)
	prompt := hello.Verdict == reports.Pass && time.Since(began) < time.Second+8*t.RTT
	if hello.Verdict != reports.Pass {
		hello = Reach(brief, t, w.prefix, w.beat())
	}
	o.Examined = time.Now()
	if exit := Exit(t); exit != "" {
		o.Sign, o.Seen = Exited, exit
	}
	switch {
	case o.Sign == Exited, hello.Verdict != reports.Pass && Restartable(t):
		return Restart(ctx, t, shell.Kill)
	case hello.Verdict != reports.Pass:
		if err := Reach(ctx, t, w.prefix, max(wait, t.Values.Duration(profiles.Patience))).Err(); err != nil {
			return err
		}
		return o.takesAnother(ctx)
	case o.Sign == Unanswered:
		err := o.takesAnother(ctx)
		if prompt {
			o.Sign = Full // it answers as soon as we let go
		}
		return err
	case o.Sign == Unreachable && prompt && w.Holding() && !t.Datagram():
		o.Sign = Full // its port was closed while it kept our logins
	case o.Sign == Dropped && w.dropsIdle(ctx, o.idle):
		o.Sign = Impatient
	case o.Sign == Dropped && w.evicts(ctx, connections):
		o.Sign = Full
	}
	return nil
}

// takesAnother returns an error if a server that left a login unanswered does so after any other, so that no spec is to blame.
func (o *Outage) takesAnother(ctx context.Context) error {
	if o.Sign != Unanswered {
		return nil
	}
	if hello := greet.Hello(ctx, o.Target, o.watch.prefix, nil); hello.Verdict != reports.Pass && hello.Trouble != trouble.Busy {
		return fmt.Errorf("it answers a login only long after the one before (%w); set limits.connect_rate in a profile", hello.Err())
	}
	return nil
}

// Advice says how to get further with a server that is lost.
func (o *Outage) Advice() string {
	if Restartable(o.Target) {
		return ""
	}
	return fmt.Sprintf("; with --start, or hooks.restart in a profile, %s is restarted and the cause is found", o.Target.URL)
}

// tested is what a server has shown that it can bear without dropping a login.
type tested struct {
	idle        time.Duration
	connections int
}

// dropsIdle reports whether the server drops logins of that age when nothing else goes on. They are then renewed sooner.
func (w *Watch) dropsIdle(ctx context.Context, age time.Duration) bool {
	if age <= w.tested.idle {
		return false
	}
	l, _ := greet.LogIn(ctx, w.target, w.prefix)
	if l == nil {
		return false
	}
	defer l.Release()
	if sleep(ctx, age+age/4) && l.Held(ctx) {
		w.tested.idle = age + age/4
		return false
	}
	const fastest = 20 * time.Millisecond
	if w.renewal = min(w.renewal, age) / 4; w.renewal < fastest {
		w.renewal = 0
	}
	return true
}

// evicts reports whether the server makes room among so many logins by dropping the oldest.
func (w *Watch) evicts(ctx context.Context, connections int) bool {
	const most, ours = 512, 4
	if connections = min(connections+ours, most); connections <= w.tested.connections {
		return false
	}
	var logins []login
	defer func() { release(logins) }()
	for len(logins) < connections {
		brief, cancel := context.WithTimeout(ctx, 3*w.beat()) // a suite may have only so many logins
		l, _ := greet.LogIn(brief, w.target, w.prefix)
		cancel()
		if l == nil {
			break
		}
		logins = append(logins, login{Login: l})
	}
	sleep(ctx, w.beat()/8)
	if len(logins) > 1 && !logins[0].Held(ctx) && logins[len(logins)-1].Held(ctx) {
		return true
	}
	w.tested.connections = connections
	return false
}
