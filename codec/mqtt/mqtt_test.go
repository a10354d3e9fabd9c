package mqtt_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/vectors/mangle"
	golden "github.com/mqdrill/mqdrill/internal/vectors/mqtt"
	"github.com/mqdrill/mqdrill/vectors"
	"github.com/mqdrill/mqdrill/vectors/vectortest"
)

func Example() {
	wire := mqtt.V5.Encode(&mqtt.Publish{QoS: mqtt.QoS1, ID: 7, Topic: "a/b", Payload: []byte("on")})
	packet, _ := mqtt.V5.Decode(codec.Client, wire)
	fmt.Println(mqtt.V5.Summary(packet))

	_, err := mqtt.V5.Decode(codec.Client, mqtt.V5.Encode(&mqtt.Publish{Topic: "a/#"}))
	fmt.Println(err)
	// Output:
	// PUBLISH qos=1 id=7 topic="a/b" payload="on"
	// Topic Name: it holds a wildcard [MQTT-3.3.2-2]
}

func FuzzV311(f *testing.F) { vectortest.Fuzz(f, mqtt.V311, vectors.Plain(golden.Golden(mqtt.V311))) }

func FuzzV5(f *testing.F) { vectortest.Fuzz(f, mqtt.V5, vectors.Plain(golden.Golden(mqtt.V5))) }

func TestMutatedPacketsKeepTheContract(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for _, v := range []mqtt.Version{mqtt.V31, mqtt.V311, mqtt.V5} {
		for _, g := range golden.Golden(v) {
			for range 2000 / (len(g.Bytes) + 20) {
				data := bytes.Clone(g.Bytes)
				data[r.IntN(len(data))] ^= 1 << r.IntN(8)
				if err := mangle.Exercise(v, g.From, data); err != nil {
					t.Fatalf("%v %x: %v", v, data, err)
				}
			}
		}
	}
}

func TestV31ResendsHaveDUP(t *testing.T) {
	if _, err := mqtt.V31.Decode(codec.Client, vectors.Hex("6a 02 0001")); err != nil {
		t.Error(err)
	}
}

func TestLongListsAreRefused(t *testing.T) {
	for n, want := range map[int]error{mqtt.MaxItems: nil, mqtt.MaxItems + 1: codec.ErrLimit} {
		wire := mqtt.V5.Encode(&mqtt.Publish{Topic: "a", Props: slices.Repeat(mqtt.Properties{mqtt.User("", "")}, n)})
		if _, err := mqtt.V5.Decode(codec.Client, wire); !errors.Is(err, want) {
			t.Errorf("%d properties: got %v, want %v", n, err, want)
		}
	}
}

func TestMatch(t *testing.T) {
	for _, c := range []struct{ filter, matches, misses string }{
		{"sport/tennis/#", "sport/tennis sport/tennis/ sport/tennis/a/b", "sport sport/tennisx"},
		{"sport/+", "sport/ sport/a", "sport sport/a/b"},
		{"+/+", "/finance a/b /", "a $SYS/a"},
		{"+", "a", "/finance $a"},
		{"#", "a / a/$b", "$SYS/a"},
		{"+/#", "a a/b", "$a"},
		{"$SYS/#", "$SYS $SYS/a", "SYS/a"},
		{"a/b", "a/b", "A/b a/b/ /a/b a"},
	} {
		for topic := range strings.FieldsSeq(c.matches + " " + c.misses) {
			want := strings.Contains(" "+c.matches+" ", " "+topic+" ")
			if got := mqtt.Match(c.filter, topic); got != want {
				t.Errorf("Match(%q, %q) = %t", c.filter, topic, got)
			}
		}
	}
}

func TestRedactFindsSecretsInDamagedPackets(t *testing.T) {
	const secret = "hunter2hunter2"
	auth := mqtt.Properties{mqtt.Text(mqtt.AuthMethod, "m"), mqtt.Text(mqtt.AuthData, secret)}
	connect := &mqtt.Connect{ClientID: "device", Props: auth, Will: &mqtt.Will{Topic: "w"}, Username: new("user"), Password: new(secret)}
	for _, v := range []mqtt.Version{mqtt.V31, mqtt.V311, mqtt.V5} {
		for _, p := range []mqtt.Packet{connect, &mqtt.Connack{Props: auth}, &mqtt.Auth{Code: 0x18, Props: auth}} {
			whole := v.Encode(p)
			var cases [][]byte
			for n := range len(whole) + 1 {
				cases = append(cases, bytes.Clone(whole[:n]))
			}
			for bit := range 8 {
				flipped := *connect
				flipped.FlipFlags = 1 << bit
				cases = append(cases, v.Encode(&flipped))
			}
			for _, data := range cases {
				// The format of a connection is a guess until its CONNECT is read.
				mqtt.V311.Redact(codec.Client, data)
				if bytes.Contains(data, []byte(secret[:3])) {
					t.Fatalf("%v: %q keeps the secret", v, data)
				}
			}
		}
		data := v.Encode(connect)
		v.Redact(codec.Client, data)
		if want := bytes.ReplaceAll(v.Encode(connect), []byte(secret), bytes.Repeat([]byte("*"), len(secret))); !bytes.Equal(data, want) {
			t.Errorf("%v: redacted as %q, want %q", v, data, want)
		}
	}
}

func TestRecognise(t *testing.T) {
	v5, v31 := mqtt.V5.Encode(&mqtt.Connect{}), mqtt.V31.Encode(&mqtt.Connect{})
	for _, c := range []struct {
		v    mqtt.Version
		data []byte
		want codec.Confidence
	}{
		{mqtt.V5, v5[:9], codec.Certain},
		{mqtt.V311, v5, codec.Foreign},
		{mqtt.V311, v31, codec.Certain},
		{mqtt.V311, vectors.Hex("c000 30ff"), codec.Plausible},
		{mqtt.V311, []byte("GET / HTTP/1.1\r\n"), codec.Foreign},
	} {
		if got := c.v.Recognise(codec.Client, c.data); got != c.want {
			t.Errorf("%v recognises %x with %d, want %d", c.v, c.data, got, c.want)
		}
	}
}

func publish() *mqtt.Publish {
	return &mqtt.Publish{
		QoS: 1, ID: 7, Topic: "sensors/room1/temperature", Payload: make([]byte, 64),
		Props: mqtt.Properties{mqtt.Num(mqtt.MessageExpiry, 60), mqtt.User("unit", "celsius")},
	}
}

func TestPublishDoesNotAllocate(t *testing.T) {
	for _, v := range []mqtt.Version{mqtt.V311, mqtt.V5} {
		d, wire := mqtt.Decoder{Version: v}, v.Encode(publish())
		out := make([]byte, 0, len(wire))
		allocations := testing.AllocsPerRun(10, func() {
			p, _ := d.Decode(codec.Client, wire)
			out = v.Append(out[:0], p)
		})
		if allocations > 0 || !bytes.Equal(out, wire) || v.Size(publish()) != len(wire) {
			t.Errorf("%v: %v allocations; %x is encoded as %x", v, allocations, wire, out)
		}
	}
}

func BenchmarkPublish(b *testing.B) {
	for _, v := range []mqtt.Version{mqtt.V311, mqtt.V5} {
		d, p, wire := mqtt.Decoder{Version: v}, publish(), v.Encode(publish())
		b.Run(v.String()+"/decode", func(b *testing.B) {
			for b.Loop() {
				_, _ = d.Decode(codec.Client, wire)
			}
		})
		b.Run(v.String()+"/encode", func(b *testing.B) {
			for b.Loop() {
				wire = v.Append(wire[:0], p)
			}
		})
	}
}
