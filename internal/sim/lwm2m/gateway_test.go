package lwm2m_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	format "github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/internal/sim/lwm2m"
	"github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// bench is a gateway on the MQTT broker, and a back end that subscribes to its uplink.
type bench struct {
	t       *testing.T
	loop    *netem.Loop
	dial    sim.Dialer
	dialled int
	backEnd sim.Member
	up      []string
}

func (b *bench) Deliver(m sim.Message) { b.up = append(b.up, m.Topic+" "+string(m.Payload)) }
func (b *bench) Kick()                 { b.t.Error("the back end was kicked") }

func (b *bench) env(quirks ...string) *sim.Env {
	return &sim.Env{Clock: b.loop, Rand: rand.New(rand.NewPCG(uint64(len(quirks)), 2)), Login: sim.Login{ClientID: "ep1"}, Quirks: quirks}
}

func newBench(t *testing.T, net string) *bench {
	b := &bench{t: t, loop: netem.NewVirtual(t.Context())}
	env := b.env()
	env.Hub, env.Rand = mqtt.NewBroker(b.env()), rand.New(rand.NewPCG(9, 9))
	link, err := netem.ParseLink(net)
	if err != nil {
		t.Fatal(err)
	}
	b.backEnd, err = env.Hub.Join(sim.Login{ClientID: "app"}, b)
	if err != nil {
		t.Fatal(err)
	}
	if err := b.backEnd.Subscribe("up/#", 1); err != nil {
		t.Fatal(err)
	}
	server, network := lwm2m.Reference.NewServer(env), netem.NewVirtualNetwork(b.loop)
	e := netem.Endpoint{Transport: netem.UDP, Address: "127.0.0.1:5683"}
	if _, err := network.Listen(e, format.UDP, func(c *netem.Conn) { c.Handle(server.Accept(c)) }); err != nil {
		t.Fatal(err)
	}
	b.dial = func(h netem.Handler) netem.Port {
		c := network.Dial(e, format.UDP)
		b.dialled++
		c.Handle(h)
		c.Impair(link, uint64(b.dialled))
		return c
	}
	return b
}

func (b *bench) wait(d time.Duration) { b.loop.Run(b.loop.Now()+d, nil) }

func (b *bench) count(part string) int {
	return len(slices.DeleteFunc(slices.Clone(b.up), func(m string) bool { return !strings.Contains(m, part) }))
}

func (b *bench) expect(part string, n int) {
	b.t.Helper()
	if b.count(part) != n {
		b.t.Errorf("%s is not %d times among %q", part, n, b.up)
	}
}

func (b *bench) command(json string) {
	if err := b.backEnd.Publish(sim.Message{Topic: "dn/x", Payload: []byte(json), QoS: 1}); err != nil {
		b.t.Fatal(err)
	}
}

func TestGateway(t *testing.T) {
	for _, quirks := range [][]string{nil, {lwm2m.Version10}} {
		b := newBench(t, "clean")
		lwm2m.Reference.StartClient(b.env(quirks...), b.dial, lwm2m.Bootstrap)
		b.wait(time.Second)
		b.expect(`up/register {"type":"register","endpoint":"ep1","version":"1.`, 1)
		b.expect(`"lifetime":300,"binding":"U","objects":["/1/0","/2/0","/3/0",`, 1)
		steps := [][2]string{
			{`{"type":"read","path":"/3/0/9","ref":7}`, `up/response {"type":"response","endpoint":"ep1","ref":7,"path":"/3/0/9","code":"2.05","values":[{"n":"/3/0/9","v":100}]}`},
			{`{"type":"read","path":"/3/0/7","format":"tlv"}`, `[{"n":"/3/0/7/0","v":3800},{"n":"/3/0/7/1","v":5000}]`},
			{`{"type":"write-attributes","path":"/32769/0/1","attributes":{"gt":50,"pmin":null}}`, `"code":"2.04"`},
			{`{"type":"discover","path":"/32769/0/1"}`, `;gt=50"`},
			{`{"type":"observe","path":"/32769/0/1","ref":"o"}`, `"ref":"o","path":"/32769/0/1","code":"2.05"`},
			{`{"type":"write","path":"/32769/0/1","values":[{"n":"/32769/0/1","v":60}]}`, `up/notify {"type":"notify","endpoint":"ep1","ref":"o","path":"/32769/0/1","code":"2.05","values":[{"n":"/32769/0/1","v":60}]}`},
			{`{"type":"cancel-observation","path":"/32769/0/1"}`, `"code":"2.05"`},
			{`{"type":"cancel-observation","path":"/32769/0/1"}`, `not being observed`},
			{`{"type":"create","path":"/32769","values":[{"n":"/32769/4/1","v":1}]}`, `"location":"/32769/4"`},
			{`{"type":"partial-update","path":"/32769/4","values":[{"n":"/32769/4/2","vs":"é"}]}`, `"code":"2.04"`},
			{`{"type":"delete","path":"/32769/4"}`, `"code":"2.02"`},
			{`{"type":"execute","path":"/1/0/8","arguments":"0='a'"}`, `up/update`},
			{`{"type":"read","path":"/0/0"}`, `"code":"4.01"`},
			{`{"type":"read","pth":"/3"}`, `unknown field`},
			{`{"type":"register","path":"/3"}`, `must name an operation`},
			{`{"type":"write","path":"/1/0/1","values":[{"n":"/1/0/1","vs":"x"}]}`, `has the type Integer`},
			{`{"type":"write","path":"/1/0/1"}`, `is for an operation that writes`},
			{`{"type":"write-attributes","path":"/3/0/9","attributes":{"gt":1,"lt":2}}`, `must exceed`},
		}
		if quirks == nil {
			steps = append(steps,
				[2]string{`{"type":"write-composite","values":[{"n":"/32769/0/1","v":5}]}`, `"code":"2.04"`},
				[2]string{`{"type":"read-composite","paths":["/3/0/9","/32769/0/1"]}`, `[{"n":"/3/0/9","v":100},{"n":"/32769/0/1","v":5}]`})
		}
		for _, step := range steps {
			b.up = nil
			b.command(step[0])
			b.wait(time.Second)
			b.expect(step[1], 1)
		}
	}
}

func TestASleepingClientKeepsItsSessionThroughNewAddresses(t *testing.T) {
	b := newBench(t, "clean")
	lwm2m.Reference.StartClient(b.env(), b.dial, lwm2m.Queue)
	b.wait(time.Second)
	b.command(`{"type":"observe","path":"/3/0/9","attributes":{"pmax":100}}`)
	b.wait(96 * time.Second)
	b.command(`{"type":"read","path":"/3/0/0"}`)
	b.wait(2 * time.Second)
	b.expect(`"vs":"mqdrill"`, 0)
	b.wait(10 * time.Minute)
	b.expect(`"vs":"mqdrill"`, 1)
	b.expect("up/register", 1)
	b.expect("up/notify", 6)
	if b.dialled < 6 {
		t.Errorf("the client used only %d ports", b.dialled)
	}
}

func TestARegistrationExpires(t *testing.T) {
	b := newBench(t, "clean")
	r := format.Registration{Endpoint: "ep1", Lifetime: new(uint32(60)), Version: format.V11, Queue: true, Objects: &format.Directory{
		Links: []format.Link{format.LinkTo("", format.At(1, 0)), format.LinkTo("", format.Device)},
	}}
	b.dial(nil).Send(coap.UDP.Encode(r.Request("/rd")))
	b.wait(50 * time.Second)
	b.command(`{"type":"read","path":"/3","ref":1}`)
	b.wait(time.Minute)
	b.expect(`"ref":1,"path":"/3","error":"the registration has ended"`, 1)
	b.expect(`up/deregister {"type":"deregister","endpoint":"ep1","reason":"expired"}`, 1)
}

func TestSleepyDevice(t *testing.T) {
	b := newBench(t, "loss=5%,dup=5%,delay=200ms")
	var got []string
	var acknowledged, connected int
	d := lwm2m.Reference.NewDevice(b.env(), b.dial, sim.DeviceConfig{
		Sleep:     15 * time.Minute,
		OnMessage: func(m sim.Message) { got = append(got, m.Topic+" "+string(m.Payload)) },
		OnState:   func(error) { connected++ },
	})
	d.Subscribe("in", 1, nil)
	for i := range 20 {
		d.Publish(sim.Message{Topic: "meter", Payload: fmt.Append(nil, i)}, func(err error) {
			if err == nil {
				acknowledged++
			}
		})
		b.wait(10 * time.Minute)
		if i == 5 {
			b.command(`{"type":"write","path":"/19/1/0/0","values":[{"n":"/19/1/0/0","vd":"b24"}]}`)
		}
	}
	b.wait(time.Hour)
	d.Close()
	b.wait(time.Minute)
	b.expect(`{"n":"/19/0/3","vs":"meter"}`, 20)
	b.expect(`{"n":"/19/0/0/0","vd":"MTk"}`, 1)
	b.expect("up/register", 1)
	b.expect(`"reason":"deregistered"`, 1)
	if acknowledged != 20 || connected != 1 || !slices.Equal(got, []string{"in on"}) {
		t.Errorf("%d acknowledged, %d changes of state, and received %q", acknowledged, connected, got)
	}
}
