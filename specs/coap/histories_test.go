package coap

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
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

func playAgainst(t *testing.T, scheme string, steps []string, quirks ...string) *specs.Outcome {
	t.Helper()
	return runWith(t, historytest.Parse(t, Suite, strings.Join(steps, ";")), scheme, referenceProfile, quirks...)
}

func TestHistoriesNameWhatADefectBreaks(t *testing.T) {
	const misled = "bob gets resource=slow meanwhile; bob withholds; cat gets resource=slow meanwhile; cat withholds strays=id; ann waits seconds=50"
	for _, c := range []struct{ defect, scheme, requirement, steps string }{
		{"ignores-conditions", "coap", "RFC7252-5.10.8-2", "ann puts; ann gets; bob puts; ann puts if=unchanged"},
		{"ignores-conditions", "coap", "RFC7252-5.10.8-2", "ann puts; ann puts if=absent"},
		{"ignores-block1", "coap", "RFC7959-2.1-1", "ann puts size=90 block=16"},
		{"echoes-first-etag", "coap", "RFC7252-5.9.1.3-1", "ann puts; ann gets; ann gets validates"},
		{"refuses-elective", "coap", "RFC7252-5.4.1-1", "ann puts; ann gets block=16 elective padded"},
		{"refuses-leading-zeros", "coap", "RFC7252-3.2-2", "ann puts; ann gets block=16 elective padded"},
		{"silent-while-working", "coap", "RFC7252-4.5-1", "ann gets resource=slow repeated=early"},
		{"forgets-finished", "coap", "RFC7252-4.2-13", "ann gets resource=slow repeated=late"},
		{"any-ack", "coap", "RFC7252-4.4-3", misled},
		{"linear-backoff", "coap", "RFC7252-4.2-8", misled},
		{"no-last-timeout", "coap", "RFC7252-4.2-16", "pat puts; ann observes; ann misses count=4; pat puts meanwhile; pat waits seconds=50; pat puts"},
		{"keeps-silent-observers", "coap", "RFC7641-4.5-3", "pat puts; ann observes; ann withholds; pat puts; pat waits seconds=60; pat waits seconds=35; pat puts"},
		{"refuses-filters", "coap", "RFC6690-4.1-2", "ann discovers filter=type"},
		{"drops-safe-options", "coap", "RFC7252-5.7.1-7", "ann gets proxied"},
		{"cache-by-path", "coap", "RFC7252-5.6-2", "ann gets proxied; bob gets proxied query"},
		{"cache-misses-202", "coap", "RFC7252-5.9.1.2-1", "ann gets proxied; bob deletes proxied; ann gets proxied"},
		{"cache-for-a-minute", "coap", "RFC7252-5.7.1-3", "ann gets proxied; ann gets proxied"},
		{"ignores-203-options", "coap", "RFC7252-5.9.1.3-3", "ann changes max-age=0; ann gets proxied; ann gets proxied"},
		{"registers-per-observer", "coap", "RFC7641-5-4", "ann observes proxied; bob observes proxied"},
		{"one-csm-only", "coap+tcp", "RFC8323-5.3-1", "ann pings; ann greets"},
		{"hollow-custody", "coap+tcp", "RFC8323-5.4.1-1", "ann gets resource=slow meanwhile; ann pings custody"},
		{"closes-on-release", "coap+tcp", "RFC8323-5.5-1", "ann gets resource=slow meanwhile; ann disconnects"},
		{"observes-by-address", "coap+tcp", "RFC8323-7.4-2", "pat puts; ann observes; ann is-reset; ann waits seconds=2"},
	} {
		steps := strings.Split(c.steps, "; ")
		if o := playAgainst(t, c.scheme, steps, peers.Proxying); o.Verdict != reports.Pass || len(o.Failures) > 0 {
			t.Errorf("%q: %s", c.steps, spectest.Explain(o))
		}
		o := playAgainst(t, c.scheme, steps, peers.Proxying, c.defect)
		if !slices.ContainsFunc(o.Failures, func(f reports.Failure) bool { return f.Requirement == c.requirement }) {
			t.Errorf("%s: want %s broken, got %v", c.defect, c.requirement, o.Failures)
		}
	}
}
