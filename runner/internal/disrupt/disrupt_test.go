package disrupt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/sim/hosted"
	"github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/launch"
	"github.com/mqdrill/mqdrill/runner/internal/search"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
	_ "github.com/mqdrill/mqdrill/specs/all"
)

// trial is a campaign against a reference server in virtual time. Its nodes are listeners of that one server.
type trial struct {
	url     string
	nodes   int
	claim   string
	more    string // of the profile
	kinds   []shell.Disruption
	defects []string
	// forgets is a disruption after which the server starts empty.
	forgets shell.Disruption
	// apart gives each node a server of its own.
	apart bool
	// hook stands before each disruption and each mending, which happen if it returns true.
	hook func(mending bool) (bool, error)
	// deliver may change what a server sends.
	deliver func(clock netem.Clock, packet []byte, send func([]byte))
	link    netem.Link
	ctx     context.Context

	loop    *netem.Loop
	network netem.Network
	target  *specs.Target
	server  sim.Server
	all     []*listener
}

type listener struct {
	*trial
	endpoint netem.Endpoint
	own      sim.Server
	state    shell.Disruption
	conns    []*netem.Conn
}

type meddled struct {
	netem.Port
	*trial
}

func (m meddled) Send(packet []byte) { m.deliver(m.loop, packet, m.Port.Send) }

type deaf struct{}

func (deaf) Receive([]byte) {}
func (deaf) Closed(error)   {}

func (x *trial) newServer() sim.Server {
	env := x.target.Env(x.loop, rand.New(rand.NewPCG(1, 1)))
	env.Quirks = x.defects
	return x.target.Suite.Reference.NewServer(env)
}

func (n *listener) accept(c *netem.Conn) {
	if n.state == shell.Stop || n.state == shell.Kill {
		c.Handle(deaf{})
		c.Reset()
		return
	}
	server, port := n.server, netem.Port(c)
	if n.apart {
		server = n.own
	}
	if n.deliver != nil {
		port = meddled{c, n.trial}
	}
	c.Handle(server.Accept(port))
	n.conns = append(n.conns, c)
	if n.state != "" {
		c.Partition()
	}
}

func (*listener) Can(shell.Disruption) bool   { return true }
func (*listener) reach(context.Context) error { return nil }

func (n *listener) Disrupt(_ context.Context, d shell.Disruption) error {
	if acts, err := n.hook(false); !acts {
		return err
	}
	n.state = d
	for _, c := range n.conns {
		if d == shell.Stop || d == shell.Kill {
			c.Reset()
		} else {
			c.Partition()
		}
	}
	return nil
}

func (n *listener) Mend(context.Context) error {
	if acts, err := n.hook(true); !acts {
		return err
	}
	for _, c := range n.conns {
		c.Heal()
	}
	restarter, restarts := n.server.(hosted.Restarter)
	switch {
	case n.state == n.forgets:
		n.server = n.newServer()
	case restarts && n.nodes == 1 && (n.state == shell.Stop || n.state == shell.Kill):
		restarter.Restart()
	}
	n.state = ""
	return nil
}

func (x *trial) run(t *testing.T) *results.Report {
	t.Helper()
	x.nodes = max(x.nodes, 1)
	text := "durability: {" + x.claim + "}\n" + x.more + "\nnodes:\n"
	for i := range x.nodes {
		text += fmt.Sprintf("  - url: %q\n", strings.Replace(x.url, "HOST", fmt.Sprint("127.0.0.1:", 1000+i), 1))
	}
	profile, err := protocols.ParseProfile(text)
	if err != nil {
		t.Fatal(err)
	}
	if err := launch.Prepare(profile, "", nil); err != nil {
		t.Fatal(err)
	}
	targets, err := protocols.ParseURL(profile.URLs()[0], profile)
	if err != nil {
		t.Fatal(err)
	}
	x.loop, x.target = netem.NewVirtual(context.Background()), targets[0]
	x.network, x.server = netem.NewVirtualNetwork(x.loop), x.newServer()
	if x.hook == nil {
		x.hook = func(bool) (bool, error) { return true, nil }
	}
	if x.ctx == nil {
		x.ctx = t.Context()
	}
	report := new(results.Report)
	c := &campaign{
		Options: search.Options{Seed: 7, Link: x.link, Cases: len(x.kinds) * x.nodes}, ctx: x.ctx, loop: x.loop, network: x.network,
		report: report, targets: targets, kinds: x.kinds,
	}
	for _, part := range protocols.Servers(x.target) {
		n := &listener{trial: x, endpoint: part.Endpoint, own: x.newServer()}
		if _, err := x.network.Listen(n.endpoint, part.Scheme.Format, n.accept); err != nil {
			t.Fatal(err)
		}
		c.nodes, x.all = append(c.nodes, n), append(x.all, n)
	}
	c.run()
	report.Conclude()
	return report
}

func want(t *testing.T, r *results.Report, code int, kinds ...string) {
	t.Helper()
	var found []string
	for _, f := range r.Findings {
		found = append(found, f.Kind)
	}
	if r.ExitCode() != code || !slices.Equal(found, kinds) {
		t.Fatalf("exit code %d with %q, want %d with %q\nproblems: %q\n%+v", r.ExitCode(), found, code, kinds, r.Problems, r.Durability.Rounds)
	}
}

const (
	mqtt5    = "mqtt://HOST?version=5"
	amqp091  = "amqp://HOST?version=0-9-1"
	amqp10   = "amqp://HOST?version=1.0"
	stomp12  = "stomp://HOST?version=1.2"
	claimAll = "survives: [stop, kill, pause, partition], ordered: true"
)

var (
	everyProtocol = []string{"mqtt://HOST?version=3.1.1", mqtt5, amqp091, amqp10, "stomp://HOST?version=1.0", stomp12}
	stopAndKill   = []shell.Disruption{shell.Stop, shell.Kill}
	kill          = []shell.Disruption{shell.Kill}
)

func TestSoundServersKeepTheClaim(t *testing.T) {
	for _, url := range everyProtocol {
		for _, nodes := range []int{1, 3} {
			t.Run(fmt.Sprint(url, nodes), func(t *testing.T) {
				t.Parallel()
				r := (&trial{url: url, nodes: nodes, claim: claimAll, kinds: shell.Disruptions}).run(t)
				want(t, r, results.ExitPassed)
				met := map[string]bool{}
				for _, round := range r.Durability.Rounds[1:] {
					met[fmt.Sprint(round.Disruption, round.Node)] = true
					if !round.Struck || round.Backlog < int64(10*nodes) || round.Recovery <= 0 || round.Stall <= 0 {
						t.Errorf("a round shows too little: %+v", round)
					}
					if nodes > 1 && round.Disruption == "kill" && round.Stall >= round.Seconds {
						t.Errorf("the senders did not fail over: %+v", round)
					}
				}
				if len(met) != 4*nodes {
					t.Errorf("not every node met every disruption: %v", met)
				}
			})
		}
	}
}

func TestALossBelongsToItsDisruption(t *testing.T) {
	for _, url := range everyProtocol {
		t.Run(url, func(t *testing.T) {
			t.Parallel()
			run := func(claim string) *results.Report {
				return (&trial{url: url, claim: claim, kinds: stopAndKill, forgets: shell.Kill}).run(t)
			}
			broken := run("survives: [stop, kill]")
			want(t, broken, results.ExitFailed, "lost-after-kill")
			if f := broken.Findings[0]; f.Impact != reports.Loss || !strings.HasPrefix(f.Transcript[len(f.Transcript)-1].Text, "lost in ") {
				t.Errorf("the finding is %+v", f)
			}
			for _, claim := range []string{"survives: [stop]", ""} {
				r := run(claim)
				want(t, r, results.ExitPassed)
				for _, round := range r.Durability.Rounds {
					if lost := round.Account.Lost; round.Disruption == "kill" && lost < max(round.Backlog-1, 10) || round.Disruption != "kill" && lost > 0 {
						t.Errorf("with the claim %q: %+v", claim, round)
					}
				}
			}
		})
	}
}

func TestDefectsBreakTheClaim(t *testing.T) {
	const once = "survives: [kill], exactly_once: true"
	for name, c := range map[string]struct {
		trial
		kinds []string
	}{
		"queues lost":          {trial{url: mqtt5, claim: claimAll, defects: []string{"restart-loses-queues"}}, []string{"lost-after-kill"}},
		"durable forgotten":    {trial{url: amqp10, claim: claimAll, defects: []string{"forgets-durable"}}, []string{"lost-after-kill"}},
		"only names kept":      {trial{url: amqp091, claim: claimAll, defects: []string{"restart-keeps-names-only"}}, []string{"lost-after-kill"}},
		"a transient queue":    {trial{url: amqp091, claim: claimAll + ", transient: true"}, []string{"lost-after-kill"}},
		"unconnected brokers":  {trial{url: amqp091, claim: claimAll, nodes: 2, apart: true}, []string{"lost-undisrupted"}},
		"swapped":              {trial{url: mqtt5, claim: claimAll, deliver: delayMessage(time.Second)}, []string{"reordered-after-kill"}},
		"swapped, unclaimed":   {trial{url: mqtt5, claim: "survives: [kill]", deliver: delayMessage(time.Second)}, nil},
		"swapped in a backlog": {trial{url: stomp12, claim: claimAll, deliver: delayFrame(40)}, []string{"reordered-after-kill"}},
		"exactly once":         {trial{url: mqtt5, claim: once, nodes: 2}, nil},
		"twice":                {trial{url: "mqtt://HOST?version=3.1.1", claim: once, deliver: repeatAtQoS0}, []string{"duplicated-undisrupted", "duplicated-after-kill"}},
		"twice, unclaimed":     {trial{url: stomp12, claim: claimAll, deliver: repeatMessage(40)}, nil},
		"changed":              {trial{url: stomp12, claim: claimAll, deliver: changeMessage(40)}, []string{"lost-after-kill", "unexpected-after-kill"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.trial.kinds = kill
			want(t, c.run(t), min(len(c.kinds), 1), c.kinds...)
		})
	}
}

// repeatAtQoS0 sends each PUBLISH of QoS 2 again, without its identifier.
func repeatAtQoS0(_ netem.Clock, packet []byte, send func([]byte)) {
	send(packet)
	if packet[0] == 0x34 {
		id := 4 + int(packet[3])
		send(slices.Concat([]byte{0x30, packet[1] - 2}, packet[2:id], packet[id+2:]))
	}
}

func body(number int) []byte { return fmt.Appendf(nil, "\n\n%d mqd", number) }

func repeatMessage(number int) func(netem.Clock, []byte, func([]byte)) {
	return func(_ netem.Clock, packet []byte, send func([]byte)) {
		send(packet)
		if bytes.Contains(packet, body(number)) {
			send(packet)
		}
	}
}

func delayFrame(number int) func(netem.Clock, []byte, func([]byte)) {
	return func(clock netem.Clock, packet []byte, send func([]byte)) {
		if bytes.Contains(packet, body(number)) {
			packet = slices.Clone(packet)
			clock.After(50*time.Millisecond, func() { send(packet) })
		} else {
			send(packet)
		}
	}
}

func changeMessage(number int) func(netem.Clock, []byte, func([]byte)) {
	return func(_ netem.Clock, packet []byte, send func([]byte)) {
		send(bytes.Replace(packet, body(number), bytes.ToUpper(body(number)), 1))
	}
}

// delayMessage holds back each copy of one MQTT message, which then comes only if its connection lasts.
func delayMessage(delay time.Duration) func(netem.Clock, []byte, func([]byte)) {
	return func(clock netem.Clock, packet []byte, send func([]byte)) {
		if packet[0]>>4 != 3 || !bytes.Contains(packet, []byte("40 mqd")) {
			send(packet)
			return
		}
		packet = slices.Clone(packet)
		clock.After(delay, func() { send(packet) })
	}
}

func TestLateIsNotLost(t *testing.T) {
	t.Parallel()
	for _, claim := range []string{"survives: [kill]", ""} {
		r := (&trial{url: mqtt5, claim: claim, kinds: kill, deliver: delayMessage(30 * time.Second)}).run(t)
		want(t, r, results.ExitPassed)
		if total := r.Durability.Total(); total.Lost+total.Undrained > 0 || total.Reordered == 0 {
			t.Errorf("with the claim %q: %+v", claim, total)
		}
	}
}

func TestNoVerdict(t *testing.T) {
	failing := func(when bool) func(bool) (bool, error) {
		return func(mending bool) (bool, error) {
			if mending == when {
				return false, errors.New("exit status 1")
			}
			return true, nil
		}
	}
	for problem, x := range map[string]*trial{
		"the kill of node 1: exit status 1": {url: mqtt5, hook: failing(false), forgets: shell.Stop},
		"node 1: exit status 1":             {url: mqtt5, hook: failing(true)},
		"seems to do nothing":               {url: mqtt5, nodes: 2, hook: func(bool) (bool, error) { return false, nil }},
		"messages were not acknowledged":    {url: mqtt5, defects: []string{"no-puback"}},
		"in fixtures.stomp_queue":           {url: stomp12, more: "fixtures: {stomp_queue: /queue/orders}"},
		"in fixtures.amqp10_address":        {url: amqp10, more: "fixtures: {amqp10_address: orders}"},
		"no queue arguments":                {url: mqtt5, claim: ", queue_arguments: {x-queue-type: quorum}"},
		"no way to deliver exactly once":    {url: "stomp://HOST", claim: ", exactly_once: true"},
	} {
		t.Run(problem, func(t *testing.T) {
			t.Parallel()
			x.kinds, x.claim = kill, claimAll+x.claim
			r := x.run(t)
			want(t, r, results.ExitNoVerdict)
			if !strings.Contains(fmt.Sprint(r.Problems), problem) || r.Durability.Total().Lost > 0 {
				t.Errorf("the problems are %q, with %+v", r.Problems, r.Durability.Total())
			}
		})
	}
}

func TestNothingIsLeftHoweverItEnds(t *testing.T) {
	for _, url := range []string{"mqtt://HOST?version=3.1.1", mqtt5, amqp091} {
		for _, interrupted := range []bool{false, true} {
			ctx, cancel := context.WithCancel(t.Context())
			x := &trial{url: url, nodes: 2, claim: claimAll, kinds: []shell.Disruption{shell.Partition}, ctx: ctx}
			x.hook = func(bool) (bool, error) {
				if interrupted {
					cancel()
				}
				return true, nil
			}
			var deleted int
			x.deliver = func(_ netem.Clock, packet []byte, send func([]byte)) {
				const queueDeleteOk = "\x00\x32\x00\x29"
				deleted += bytes.Count(packet, []byte(queueDeleteOk))
				send(packet)
			}
			r := x.run(t)
			cancel()
			total := r.Durability.Total()
			if len(r.Findings) > 0 || total.Lost > 0 || (total.Undrained > 0) != interrupted || x.all[0].state+x.all[1].state != "" {
				t.Errorf("%s, interrupted: %v: %+v, %+v", url, interrupted, total, r.Findings)
			}
			left := r.Durability.Queues - deleted
			if broker, ok := x.server.(*mqtt.Broker); ok {
				left = len(broker.Sessions())
			}
			if left != 0 {
				t.Errorf("%s, interrupted: %v: %d sessions or queues are left", url, interrupted, left)
			}
		}
	}
}

func TestABadLinkBreaksNoClaim(t *testing.T) {
	for _, url := range everyProtocol {
		t.Run(url, func(t *testing.T) {
			t.Parallel()
			link, err := netem.ParseLink("lossy,delay=100ms")
			if err != nil {
				t.Fatal(err)
			}
			x := &trial{url: url, nodes: 2, claim: claimAll, more: "limits: {connect_rate: 10}", kinds: []shell.Disruption{shell.Kill, shell.Pause}, link: link}
			want(t, x.run(t), results.ExitPassed)
		})
	}
}

func TestASeedRepeatsItsRounds(t *testing.T) {
	t.Parallel()
	run := func() *results.Report { return (&trial{url: amqp091, nodes: 2, kinds: stopAndKill}).run(t) }
	if first, second := run().Durability, run().Durability; !reflect.DeepEqual(first, second) {
		t.Errorf("%+v\n%+v", first, second)
	}
}
