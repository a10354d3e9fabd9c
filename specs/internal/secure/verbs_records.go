package secure

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
)

// login logs in through the relay, and shows that the target answers what the returned function asks.
func (r *relay) login() (ask func()) {
	ask, answers := r.tryLogin()
	r.s.Assume(answers, "an answer over DTLS", "none")
	return ask
}

func (r *relay) tryLogin() (ask func(), answers bool) {
	s := r.s
	s.Target.Endpoint.HandshakeTime = s.Patience()
	var conn netem.Port
	s.Defer(func() {
		if conn != nil {
			r.leave(conn)
		}
	})
	conn, ask = s.logIn(s.Session)
	s.Target.Endpoint.HandshakeTime = netem.LongestHandshake
	if r.target == codec.Client {
		r.followDevice(conn)
		return ask, true
	}
	return ask, r.answered(ask)
}

// followDevice keeps to the port from which a device has logged in. It has answered a ping by then, and none of its packets is
// shorter than that answer, so what it sends of its own accord can be told apart by its length.
func (r *relay) followDevice(conn netem.Port) {
	at := slices.IndexFunc(r.paths, func(p *path) bool { return p.ends[codec.Server].Info().Client == conn.Info().Client })
	r.s.Assume(at >= 0, "a login through our relay", "one that went past it")
	r.path, r.pinned = r.paths[at], true
	for _, d := range r.sent(codec.Client, applicationData) {
		if d.handshake == r.handshake && (r.answerSize == 0 || len(d.bytes) < r.answerSize) {
			r.answerSize = len(d.bytes)
		}
	}
}

// answers returns the datagrams of application data with which the target may have answered us.
func (r *relay) answers() []datagram {
	return slices.DeleteFunc(r.sent(r.target, applicationData), func(d datagram) bool { return r.answerSize > 0 && len(d.bytes) > r.answerSize })
}

// answered asks a few times, as a datagram may be lost, and reports whether the target answers.
func (r *relay) answered(ask func()) bool {
	const tries = 4
	r.rest()
	before := len(r.answers())
	answered := func() bool { return len(r.answers()) > before }
	for range tries {
		ask()
		if r.s.Wait(r.s.Patience()/tries, func() bool { return answered() || r.s.Exited() }) {
			break
		}
	}
	return answered()
}

// rest lets outstanding answers come. Some targets also answer only so many pings in a second.
func (r *relay) rest() { r.s.Sleep(r.s.Quiet() / 2) }

// withhold returns the record of a question, which the target has not been given. No answer is outstanding by then.
func (r *relay) withhold(ask func()) record {
	r.rest()
	var held []record
	r.intercept = func(d datagram) bool {
		if d.from == r.ours && d.flight == applicationData && held == nil {
			held = d.records
			return true
		}
		return false
	}
	ask()
	r.s.Assume(r.s.Await(func() bool { return held != nil }), "a record of ours", "none, as the association has ended")
	r.intercept = nil
	return held[0]
}

// provokes gives the target a record, and reports whether an answer comes back within d.
func (r *relay) provokes(question record, d time.Duration) bool {
	r.rest()
	before := len(r.answers())
	r.send(question)
	return r.s.Wait(d, func() bool { return len(r.answers()) > before })
}

// expectServingAfterCopy requires a device that is logged in to outlast a copy of a flight of ours.
func (r *relay) expectServingAfterCopy(f flight) {
	ask := r.login()
	r.s.Step("%v comes again", f)
	for _, d := range r.sent(r.ours, f) {
		if d.handshake == r.handshake {
			r.ends[r.target].Send(d.bytes)
		}
	}
	r.s.Require(r.answered(ask), "an association that lives on", "no answer to any later record")
}
