package coap

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/historytest"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

func TestRandomHistoriesPassTheReference(t *testing.T) {
	for seed := range uint64(150) {
		h := draw(rand.New(rand.NewPCG(seed, 0)), protocols.ReferenceTarget(historytest.Playing(Suite, nil)))
		if _, err := Suite.Histories.Vocabulary.Parse(h.Lines()); err != nil {
			t.Fatal(err)
		}
		for _, scheme := range []string{"coap", "coap+tcp"} {
			if o := runWith(t, historytest.Playing(Suite, h), scheme, referenceProfile); o.Verdict != reports.Pass || o.CleanUpErr != nil {
				t.Errorf("%q: %s", h.Lines(), spectest.Explain(o))
			}
		}
	}
}

func TestANotificationMayCrossARenewal(t *testing.T) {
	h, err := Suite.Histories.Vocabulary.Parse([]string{"bob puts", "ann observes", "bob puts meanwhile", "ann observes", "bob puts meanwhile", "ann deregisters"})
	if err != nil {
		t.Fatal(err)
	}
	for _, variant := range []string{"non-for-con", "always-separate", "slow"} {
		if o := spectest.Run(historytest.Playing(Suite, h), variant); len(o.Failures) > 0 {
			t.Errorf("%s: %s", variant, spectest.Explain(o))
		}
	}
}

func TestMonitorFollowsADeleteByAnotherClient(t *testing.T) {
	type exchange struct {
		request coap.Message
		code    coap.Code
	}
	deleted := exchange{coap.Request(coap.DELETE, "/a"), coap.Deleted}
	for name, c := range map[string]struct {
		port          uint16
		others        []exchange
		notifications int
		fails         bool
	}{
		"they go on":             {5683, []exchange{deleted}, 2, true},
		"another path is put":    {5683, []exchange{deleted, {put("/b", "new"), coap.Created}}, 2, true},
		"one was waiting":        {5683, []exchange{deleted}, 1, false},
		"it is put again":        {5683, []exchange{deleted, {put("/a", "new"), coap.Created}}, 3, false},
		"a POST may create it":   {5683, []exchange{deleted, {coap.Request(coap.POST, "/"), coap.Created}}, 3, false},
		"a GET finds it":         {5683, []exchange{deleted, {get("/a"), coap.Content}}, 3, false},
		"the DELETE is refused":  {5683, []exchange{{deleted.request, coap.MethodNotAllowed}}, 3, false},
		"it has a query":         {5683, []exchange{{coap.Request(coap.DELETE, "/a?entry=1"), coap.Deleted}}, 3, false},
		"it is another server's": {5684, []exchange{deleted}, 3, false},
	} {
		var broken []string
		var frame int
		w := watchCapture(codec.Server, func(v specs.Violation) { broken = append(broken, v.Requirement) })
		flowTo := func(port uint16) *netem.Flow {
			return &netem.Flow{Info: &netem.Info{Transport: netem.UDP, Server: netip.AddrPortFrom(netip.IPv6Loopback(), port)}}
		}
		send := func(flow *netem.Flow, from codec.Side, kind coap.Type, id int, m coap.Message) {
			frame++
			m.Type, m.ID, m.Token = kind, uint16(id), []byte("t")
			w.Observe(&netem.Event{Flow: flow, Kind: netem.Packet, From: from, Frame: frame, At: time.Duration(frame) * 3 * time.Second, Data: coap.UDP.Encode(m)})
		}
		observer, other := flowTo(5683), flowTo(c.port)
		send(observer, codec.Client, coap.CON, 1, get("/a", coap.Observe.Uint(coap.Register)))
		send(observer, codec.Server, coap.ACK, 1, text("state", coap.Observe.Uint(1)))
		for id, x := range c.others {
			send(other, codec.Client, coap.CON, id, x.request)
			send(other, codec.Server, coap.ACK, id, coap.Message{Code: x.code})
		}
		for n := range c.notifications {
			send(observer, codec.Server, coap.NON, 100+n, text("state", coap.Observe.Uint(uint32(2+n))))
		}
		if want := map[bool][]string{true: {"RFC7641-4.2-3"}}[c.fails]; !slices.Equal(broken, want) {
			t.Errorf("%s: got %v, want %v", name, broken, want)
		}
	}
}
