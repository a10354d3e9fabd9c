package amqp091

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/mqdrill/mqdrill/codec"
)

func Example() {
	var format Format
	data := format.Encode(1, &QueueDeclare{Queue: "jobs", Durable: true})
	frame, err := format.Decode(codec.Client, data)
	fmt.Println(frame, err)

	data[len(data)-1] = 0
	_, err = format.Decode(codec.Client, data)
	fmt.Println(err)
	// Output:
	// queue.declare channel=1 queue="jobs" durable <nil>
	// frame-end: is 0x00, not 0xCE [AMQP091-4.2.3-1]
}

func randomize(r *rand.Rand, layout []slot, fields reflect.Value) {
	for i, s := range layout {
		switch v := fields.Field(i); s.kind {
		case bit:
			v.SetBool(r.IntN(2) == 0)
		case shortstr, longstr:
			v.SetString(strings.Repeat("x", r.IntN(2)*r.IntN(256)))
		case table:
			for n := range r.IntN(20) {
				*tableAt(v) = append(*tableAt(v), Field{strconv.Itoa(n), Array{Int64(r.Int64()), Table{{"n", Int16(n)}}}})
			}
		default:
			v.SetUint(r.Uint64() >> r.IntN(65))
		}
	}
}

func TestAnyArgumentsSurviveEncoding(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	roundTrip := func(from codec.Side, want Frame) {
		t.Helper()
		got, err := Format{}.Decode(from, Format{}.Append(nil, want))
		if err != nil || !reflect.DeepEqual(want, got) {
			t.Fatalf("%v: %v\n%s", want, err, cmp.Diff(want, got, cmpopts.EquateEmpty()))
		}
	}
	for range 50 {
		for _, info := range methods {
			method, fields := info.alloc()
			randomize(r, info.layout, fields)
			from := codec.Client
			if info.amended == server {
				from = codec.Server
			}
			roundTrip(from, Frame{min(info.Class-ClassConnection, 1), method})
		}
		header := &ContentHeader{ClassID: ClassBasic, BodySize: r.Uint64()}
		randomize(r, propertyLayout, reflect.ValueOf(&header.Properties).Elem())
		roundTrip(codec.Client, Frame{1, header})
	}
}

func TestDeepNestingIsALimit(t *testing.T) {
	var v Value = Void{}
	for range codec.MaxDepth + 2 {
		v = Array{v}
	}
	_, err := Format{}.Decode(codec.Client, Format{}.Encode(1, &QueueDeclare{Arguments: Table{{"k", v}}}))
	if !errors.Is(err, codec.ErrLimit) {
		t.Errorf("got %v, want a limit", err)
	}
}

func TestRedact(t *testing.T) {
	const secret = "hunter2"
	var f Format
	for _, login := range []Payload{
		&ConnectionStartOk{Mechanism: "PLAIN", Response: Plain("ann", secret), Locale: "en_US"},
		&ConnectionStartOk{Mechanism: "AMQPLAIN", Response: LongString(f.AppendTable(nil, Table{{"PASSWORD", LongString(secret)}})[4:])},
		&ConnectionSecureOk{Response: secret},
		&ConnectionUpdateSecret{NewSecret: secret, Reason: "expired"},
	} {
		whole := f.Encode(0, login)
		for n := range len(whole) + 1 {
			cut := bytes.Clone(whole[:n])
			f.Redact(codec.Client, cut)
			if bytes.Contains(cut, []byte(secret[:3])) {
				t.Errorf("%q keeps the secret", cut)
			}
		}
		for i := argumentsAt; i < bytes.Index(whole, []byte(secret)); i++ {
			damaged := bytes.Clone(whole)
			damaged[i]++
			f.Redact(codec.Client, damaged)
			if bytes.Contains(damaged, []byte(secret)) {
				t.Errorf("%q keeps the secret", damaged)
			}
		}
		f.Redact(codec.Client, whole)
		if _, err := f.Decode(codec.Client, whole); err != nil {
			t.Errorf("redacting breaks %s: %v", Name(login), err)
		}
	}
}

func TestRecognise(t *testing.T) {
	var f Format
	for data, want := range map[string]codec.Confidence{
		"AMQP\x00\x00\x09\x01":                  codec.Certain,
		"AMQP\x00\x01\x00\x00":                  codec.Foreign,
		"AMQP\x03\x01\x00\x00":                  codec.Foreign,
		"GET / HTTP/1.1\r\n":                    codec.Foreign,
		string(f.Encode(1, &BasicAck{})):        codec.Likely,
		string(f.Encode(1, &BasicAck{})[:12]):   codec.Plausible,
		string(f.Encode(1, &Body{[]byte("x")})): codec.Plausible,
	} {
		if got := f.Recognise(codec.Client, []byte(data)); got != want {
			t.Errorf("%q: got %d, want %d", data, got, want)
		}
	}
}

func TestEquivalent(t *testing.T) {
	a := Table{{"n", Int8(5)}, {"s", ShortString("x")}}
	if !Equivalent(a, Table{{"s", LongString("x")}, {"n", Uint32(5)}}) {
		t.Error("order and width count")
	}
	for _, b := range []Value{a.With("n", Int8(6)), a.Without("n"), a.With("s", Table{}), Array{}, nil} {
		if Equivalent(a, b) || Equivalent(b, a) {
			t.Errorf("%v is taken for %v", b, a)
		}
	}
}

func message() []Payload {
	props := Properties{ContentType: "application/json", DeliveryMode: Persistent}
	return Content(&BasicPublish{Exchange: "plant", RoutingKey: "line.4.temperature"}, props, make([]byte, 64), 0)
}

func BenchmarkEncodeMessage(b *testing.B) {
	frames := message()
	var out []byte
	for b.Loop() {
		out = out[:0]
		for _, p := range frames {
			out = Format{}.Append(out, Frame{1, p})
		}
	}
}

func BenchmarkDecodeMessage(b *testing.B) {
	packets := codec.SplitAll(Format{}, Format{}.Encode(1, message()...))
	for b.Loop() {
		for _, p := range packets {
			if _, err := (Format{}).Decode(codec.Client, p); err != nil {
				b.Fatal(err)
			}
		}
	}
}
