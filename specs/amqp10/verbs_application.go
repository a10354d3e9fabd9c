package amqp10

import (
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	peers "github.com/mqdrill/mqdrill/internal/sim/amqp10"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/application"
)

// The addresses that an adapter is told to use.
const (
	commandNode  = "mqdrill.commands"
	readingsNode = "mqdrill.readings"
)

// The commands of the actions. Each message takes several frames under the lowest max-frame-size.
var (
	subscribeCall = application.Command(adapter.Subscribe, commandNode, 1, "")
	publishCall   = application.Command(adapter.Publish, readingsNode, 1, strings.Repeat("21.5 ", 300))
)

func connectThen(commands ...adapter.Command) []adapter.Command {
	return application.Connect(adapter.Connection{Clean: true, KeepAlive: 30}, commands...)
}

// applicationServer is the broker of a client behind an adapter.
type applicationServer struct {
	*peer
	out       *link
	undecided []*delivery
	// taken counts the messages that have been taken from each of the client's sending links.
	taken     map[*peers.Link]int
	publishes uint64
}

func acceptApplication(s *specs.Session) *applicationServer {
	return &applicationServer{peer: newSession(s).login(), taken: map[*peers.Link]int{}}
}

func (d *applicationServer) AwaitSubscription() {
	d.out = d.begin().sender()
	if d.out.Local().SndSettleMode == wire.Some(wire.Settled) {
		d.s.Idle("asked for messages that it acknowledges")
	}
}

func (d *applicationServer) Deliver(_ uint8, payload string) { d.follow(d.out.send(text(payload))) }

// follow has Drain wait for a delivery's outcome.
func (d *applicationServer) follow(sent *delivery) { d.undecided = append(d.undecided, sent) }

// Drain leaves a client that gives up its link, or rejects a legal message, to be judged by what its application got.
func (d *applicationServer) Drain() {
	for _, sent := range d.undecided {
		outcome := sent.tryOutcome()
		d.s.Assume(sent.decided() || d.out.over(), "an outcome for each message", "%s", d.reaction())
		if kind := wire.KindOf(outcome); kind == wire.DescReleased || kind == wire.DescModified {
			d.s.Idle("accepted our message (it gave %s)", showState(outcome))
		}
		sent.Settle(outcome)
	}
	d.undecided = nil
}

// Published also keeps each of the client's sending links in credit.
func (d *applicationServer) Published() (published []application.Publication) {
	const credit = 200
	for _, session := range d.conn.Sessions {
		for _, l := range session.Links {
			if l.Local().Role != wire.Receiver {
				continue
			}
			if l.Credit() < credit/2 && l.RemoteDetach() == nil && session.RemoteEnd() == nil && !d.over() {
				l.Grant(credit)
			}
			for _, m := range l.Received[d.taken[l]:] {
				published = append(published, d.publication(l, &delivery{Delivery: m}))
			}
			d.taken[l] = len(l.Received)
		}
	}
	return published
}

func (d *applicationServer) publication(l *peers.Link, m *delivery) application.Publication {
	d.publishes++
	payload := m.body()
	if value, ok := m.message().Value.(wire.Binary); ok {
		payload = string(value)
	}
	address := wire.NodeOf(l.Local().Target).Address
	if p := m.message().Properties; address == "" && p != nil { // a link with no address relays each message to its own
		address = p.To
	}
	reject := func() { m.Settle(&wire.Rejected{Error: &wire.Error{Condition: wire.UnauthorizedAccess}}) }
	return application.Publication{ID: d.publishes, Topic: address, Payload: payload, Accept: m.accept, Refuse: reject}
}
