package jt808_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	format "github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/internal/sim/jt808"
	"github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// bench is a gateway on the MQTT broker, and a back end that subscribes to its uplink.
type bench struct {
	t       *testing.T
	loop    *netem.Loop
	dial    sim.Dialer
	backEnd sim.Member
	up      []string
}

func (b *bench) Deliver(m sim.Message) { b.up = append(b.up, m.Topic+" "+string(m.Payload)) }
func (b *bench) Kick()                 { b.t.Error("the back end was kicked") }

func (b *bench) env(login sim.Login) *sim.Env {
	return &sim.Env{Clock: b.loop, Rand: rand.New(rand.NewPCG(1, 2)), Login: login}
}

func newBench(t *testing.T, transport netem.Transport, net string, users map[string]string) *bench {
	b := &bench{t: t, loop: netem.NewVirtual(t.Context())}
	brokerEnv, env := b.env(sim.Login{}), b.env(sim.Login{})
	brokerEnv.Users = users
	env.Hub = mqtt.NewBroker(brokerEnv)
	link, err := netem.ParseLink(net)
	if err != nil {
		t.Fatal(err)
	}
	if b.backEnd, err = env.Hub.Join(sim.Login{ClientID: "app", Username: "app", Password: "app"}, b); err != nil {
		t.Fatal(err)
	}
	if err := b.backEnd.Subscribe("jt808/+/up", 1); err != nil {
		t.Fatal(err)
	}
	platform, network := jt808.Reference.NewServer(env), netem.NewVirtualNetwork(b.loop)
	e := netem.Endpoint{Transport: transport, Address: "127.0.0.1:7611"}
	if _, err := network.Listen(e, format.Format{}, func(c *netem.Conn) { c.Handle(platform.Accept(c)) }); err != nil {
		t.Fatal(err)
	}
	b.dial = func(h netem.Handler) netem.Port {
		c := network.Dial(e, format.Format{})
		c.Handle(h)
		c.Impair(link, 7)
		return c
	}
	return b
}

func (b *bench) wait(d time.Duration) { b.loop.Run(b.loop.Now()+d, nil) }

func (b *bench) count(part string) int {
	return len(slices.DeleteFunc(slices.Clone(b.up), func(m string) bool { return !strings.Contains(m, part) }))
}

const phone = "013800138000"

func TestGateway(t *testing.T) {
	b := newBench(t, netem.TCP, "clean", nil)
	jt808.Reference.StartClient(b.env(sim.Login{ClientID: phone}), b.dial, "connect")
	b.wait(25 * time.Second)
	for _, want := range []string{
		`jt808/013800138000/up {"type":"register","phone":"013800138000","id":256,"serial":0,"edition":2019,`, `"plate":"测800138000"`,
		`"body":{"imei":"000013800138000","software":"mqdrill"}`, `"latitude":39908922`,
	} {
		if b.count(want) != 1 {
			t.Errorf("%s is not once among %q", want, b.up)
		}
	}
	for command, want := range map[string]string{
		`{"type":"text","ref":"a","body":{"text":"你好"}}`:                        `"id":1,"ref":"a","body":{"reply_serial":`,
		`{"type":"query-parameters","ref":2,"body":{"ids":[1]}}`:                `"parameters":[{"id":1,"number":30}]`,
		`{"id":36863,"body":{"data":"7e"}}`:                                     `"reply_id":36863,"result":3`,
		`{"type":"text","body":{"txt":"a"}}`:                                    `unknown field`,
		`{"type":"text","body":{"text":"😀"}}`:                                   `GBK lacks`,
		`{"type":"heartbeat"}`:                                                  `a message that a platform starts`,
		`{"type":"set-parameters","body":{"parameters":[{"id":1,"hex":"1e"}]}}`: `JT808-8.12-2`,
	} {
		b.up = nil
		if err := b.backEnd.Publish(sim.Message{Topic: "jt808/" + phone + "/dn", Payload: []byte(command)}); err != nil {
			t.Fatal(err)
		}
		if b.wait(time.Second); b.count(`"type":"outcome"`) != 1 || b.count(want) == 0 {
			t.Errorf("%s: %s is not among %q", command, want, b.up)
		}
	}
}

func TestGatewayLeavesLoginsToTheHub(t *testing.T) {
	for password, admitted := range map[string]bool{"right": true, "wrong": false, "": false} {
		b := newBench(t, netem.TCP, "clean", map[string]string{"app": "app", phone: "right"})
		jt808.Reference.StartClient(b.env(sim.Login{Username: phone, Password: password}), b.dial, "connect")
		if b.wait(time.Minute); (len(b.up) > 0) != admitted || b.count("right") > 0 {
			t.Errorf("with the code %q: %q", password, b.up)
		}
	}
}

func TestADevicesDataArrivesOnceOverABadLink(t *testing.T) {
	b := newBench(t, netem.UDP, "loss=10%,dup=10%,reorder=10%,delay=10ms", nil)
	var got []string
	d := jt808.Reference.NewDevice(b.env(sim.Login{ClientID: phone}), b.dial, sim.DeviceConfig{OnMessage: func(m sim.Message) { got = append(got, string(m.Payload)) }})
	d.Subscribe("in", 0, nil)
	var confirmed int
	for i := range 20 {
		d.Publish(sim.Message{Payload: slices.Repeat([]byte{byte(i + 1)}, 1+i%2*3000)}, func(err error) {
			if err == nil {
				confirmed++
			}
		})
	}
	if b.wait(5 * time.Minute); confirmed != 20 || b.count("uplink-data") != 20 {
		t.Errorf("%d are confirmed, and %d arrived", confirmed, b.count("uplink-data"))
	}
	if err := b.backEnd.Publish(sim.Message{Topic: "jt808/" + phone + "/dn", Payload: []byte(`{"id":35072,"body":{"data":"f06f6e"}}`)}); err != nil {
		t.Fatal(err)
	}
	b.wait(time.Minute)
	d.Close()
	if b.wait(time.Minute); !slices.Equal(got, []string{"on"}) || b.count("logout") != 1 {
		t.Errorf("it got %q, and logged out %d times", got, b.count("logout"))
	}
}
