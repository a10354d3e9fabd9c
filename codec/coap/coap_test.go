package coap_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	"github.com/mqdrill/mqdrill/vectors"
)

func Example() {
	request := coap.Request(coap.GET, "/temp?unit=C", coap.Observe.Uint(coap.Register))
	request.ID, request.Token = 7, []byte{0x2a}
	data := coap.UDP.Encode(request)
	fmt.Printf("%x\n", data)

	var m coap.Message
	if err := coap.UDP.Decode(&m, data); err == nil {
		fmt.Println(coap.UDP.Summary(m))
	}
	fmt.Println(coap.UDP.Decode(&m, append(data, 0xff)))
	// Output:
	// 410100072a605474656d7046756e69743d43
	// CON GET /temp?unit=C id=7 token=0x2a Observe=0
	// Payload Marker: is followed by no payload [RFC7252-3-5]
}

func TestRoundTrip(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for range 1000 {
		f := coap.Format{Stream: r.IntN(2) == 0, LongTokens: true}
		m := coap.Message{Code: coap.POST, Token: chance.Bytes(r, chance.Pick(r, 0, 1, 8, 9, 12, 13, 268, 269))}
		if !f.Stream {
			m.Type, m.ID = coap.Type(r.IntN(2)), uint16(r.Uint32())
		}
		for range r.IntN(5) {
			n := chance.Pick[coap.Number](r, 0, 1, 12, 13, 14, 268, 269, 270, 65535)
			m.Options = append(m.Options, n.Bytes(chance.Bytes(r, chance.Pick(r, 0, 1, 12, 13, 268, 269))))
		}
		m.Payload = bytes.Repeat([]byte{0xff}, chance.Pick(r, 0, 1, 11, 12, 267, 268, r.IntN(2)*65804))
		data := f.Encode(m)
		got, err := f.Parse(data)
		m.Options = m.Options.Add()
		if !bytes.Equal(m.Payload, got.Payload) || err != nil {
			t.Fatalf("%+v: payload of %d bytes became %d: %v", f, len(m.Payload), len(got.Payload), err)
		}
		if !bytes.Equal(m.Token, got.Token) || m.Options.Key() != got.Options.Key() || m.ID != got.ID || m.Type != got.Type {
			t.Fatalf("%+v: %s became %s", f, f.Summary(m), f.Summary(got))
		}
		if cut := r.IntN(len(data)); f.Stream {
			if n, err := f.Split(data[:cut], 0); err != nil || n != 0 && n != len(data) {
				t.Fatalf("%d of %d bytes measure %d: %v", cut, len(data), n, err)
			}
		}
	}
}

func TestURI(t *testing.T) {
	for reference, want := range map[string]coap.Options{
		"/":                    nil,
		"/a/":                  coap.URIPath.Each("a", ""),
		"/%E3%81%93/a%2Fb":     coap.URIPath.Each("こ", "a/b"),
		"//%2F//?//&?%26":      coap.URIPath.Each("", "/", "", "").Add(coap.URIQuery.Each("//", "?&")...),
		"/~sensors/t.xml?a=b+": coap.URIPath.Each("~sensors", "t.xml").Add(coap.URIQuery.Text("a=b+")),
	} {
		if diff := cmp.Diff(want, coap.URI(reference), cmpopts.EquateEmpty()); diff != "" || want.Target() != reference {
			t.Errorf("%s is written %s\n%s", reference, want.Target(), diff)
		}
	}
}

func TestRedact(t *testing.T) {
	for _, f := range []coap.Format{coap.UDP, coap.TCP} {
		for _, m := range []coap.Message{
			coap.Request(coap.POST, "/mqtt/connection?username=kept&Password=hunter2"),
			coap.Request(coap.GET, "", coap.ProxyURI.Text("http://kept:hunter2@h/?token=hunter2")),
		} {
			whole := f.Encode(m)
			for _, data := range [][]byte{bytes.Clone(whole[:len(whole)-1]), whole} {
				f.Redact(codec.Client, data)
				if bytes.Contains(data, []byte("hunt")) || !bytes.Contains(data, []byte("kept")) {
					t.Errorf("redacted to %q", data)
				}
			}
		}
	}
}

func TestRecognise(t *testing.T) {
	for _, c := range []struct {
		f    coap.Format
		data string
		want codec.Confidence
	}{
		{coap.UDP, "40 01 0001 b1 'a'", codec.Likely},
		{coap.UDP, "60 00 0001", codec.Plausible},
		{coap.UDP, "16 fefd 0000", codec.Foreign},
		{coap.TCP, "00 e1 01 01", codec.Likely},
		{coap.TCP, "10 0c 0004 'MQTT'", codec.Foreign},
		{coap.TCP, "00 00 00 00", codec.Foreign},
	} {
		if got := c.f.Recognise(codec.Client, vectors.Hex(c.data)); got != c.want {
			t.Errorf("%s: got %d, want %d", c.data, got, c.want)
		}
	}
}

func TestDerivedTimes(t *testing.T) {
	p := coap.DefaultParameters
	got := fmt.Sprint(p.MaxTransmitSpan(), p.MaxTransmitWait(), p.ExchangeLifetime(), p.NonLifetime())
	if want := "45s 1m33s 4m7s 2m25s"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if !coap.Fresher(1<<24-1, 0, 0) || coap.Fresher(5, 4, 0) || coap.Fresher(5, 5, 0) || !coap.Fresher(5, 4, 129*time.Second) {
		t.Error("notifications are put in the wrong order")
	}
}

func TestLinks(t *testing.T) {
	const document = `</a,b>;rt="x y";title="a, \"b\"; c";obs,<coap://h/c>;sz=99999999999999999999;ct="0 41";e=""`
	links, err := coap.ParseLinks([]byte(document))
	if err != nil || len(links) != 2 || string(coap.EncodeLinks(links)) != document || links[0].Check() != nil || links[1].Check() != nil {
		t.Fatalf("got %v, %v", links, err)
	}
	for filter, want := range map[string]bool{
		"rt=y": true, "rt=*": true, "rt=z": false, "if=*": false, "obs=*": true, "href=/a*": true, "href=/a": false, "title=c": false,
	} {
		if links[0].Matches(filter) != want {
			t.Errorf("%s: want %t", filter, want)
		}
	}
	for document, rule := range map[string]string{
		"": "", "</a>,": coap.RuleLinkSyntax, "/a": coap.RuleLinkSyntax, "</a>, </b>": coap.RuleLinkSyntax, `</a>;t="x`: coap.RuleLinkSyntax,
		"</a>;": coap.RuleLinkSyntax, "</a>;t=": coap.RuleLinkSyntax, "</\xff>": coap.RuleLinkSyntax,
		"</a>;rt=a;rt=b": coap.RuleOneRT, "</a>;if=a;if=b": coap.RuleOneIF, "</a>;sz=1;sz=1": coap.RuleOneSZ, "</a>;href=b": coap.RuleLinkHref,
		"</a>;obs=1": coap.RuleObsValue, "</a>;obs;obs": coap.RuleObsRepeated, "</a>;ct=65536": coap.RuleLinkCT,
	} {
		links, err := coap.ParseLinks([]byte(document))
		if err == nil && len(links) > 0 {
			err = links[0].Check()
		}
		if codec.RuleOf(err) != rule {
			t.Errorf("%q: got %v, want %q", document, err, rule)
		}
	}
}

func FuzzLinks(f *testing.F) {
	f.Add([]byte(`</a>;rt="x \" y";obs,</b>;ct=40`))
	f.Fuzz(func(t *testing.T, document []byte) {
		links, err := coap.ParseLinks(document)
		if err != nil {
			return
		}
		if again, err := coap.ParseLinks(coap.EncodeLinks(links)); err != nil || !cmp.Equal(links, again) {
			t.Errorf("%v became %v: %v", links, again, err)
		}
	})
}

func post() coap.Message {
	m := coap.Request(coap.POST, "/sensors/temp?unit=C", coap.ContentFormat.Uint(coap.JSON))
	m.Token, m.Payload = []byte("abcd"), make([]byte, 64)
	return m
}

func TestNoAllocation(t *testing.T) {
	m, got, buffer := post(), coap.Message{Options: make(coap.Options, 8)}, make([]byte, 256)
	for _, f := range []coap.Format{coap.UDP, coap.TCP} {
		if n := testing.AllocsPerRun(10, func() { _, _ = f.Decode(&got, f.Append(buffer[:0], &m)), f.Check(&got) }); n > 0 {
			t.Errorf("%+v: %v allocations", f, n)
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	var m coap.Message
	data := coap.UDP.Encode(post())
	for b.Loop() {
		_ = coap.UDP.Decode(&m, data)
	}
}

func BenchmarkEncode(b *testing.B) {
	m, buffer := post(), make([]byte, 256)
	for b.Loop() {
		buffer = coap.UDP.Append(buffer[:0], &m)
	}
}
