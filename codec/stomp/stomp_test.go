package stomp_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	golden "github.com/mqdrill/mqdrill/internal/vectors/stomp"
	"github.com/mqdrill/mqdrill/vectors"
	"github.com/mqdrill/mqdrill/vectors/vectortest"
)

func randomSend(r *rand.Rand, v stomp.Version) stomp.Frame {
	alphabet := []string{"a", "c", "n", "\\", ":", "\n", "\r", " ", "é"}
	if v == stomp.V10 {
		alphabet = alphabet[:4]
	}
	text := func() (s string) {
		for range r.IntN(6) {
			s += chance.Pick(r, alphabet...)
		}
		return s
	}
	f := stomp.New(stomp.Send, "destination", text())
	for range r.IntN(4) {
		f = f.With("k"+text(), text())
	}
	f.CRLF = v == stomp.V12 && r.IntN(2) == 0
	if f.Body = []byte(text()); r.IntN(2) == 0 {
		return f.WithBody(append(chance.Bytes(r, r.IntN(40)), 0, '\n', '\n'))
	}
	return f
}

func TestAStreamSurvivesAnySegmentation(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for range 600 {
		v := chance.Pick(r, stomp.Versions...)
		var want, got []stomp.Frame
		var stream []byte
		for range 4 {
			f := chance.Pick(r, randomSend(r, v), randomSend(r, v), stomp.Frame{CRLF: v == stomp.V12})
			want, stream = append(want, f), v.Append(stream, f)
		}
		framer := codec.Framer{Format: chance.Pick(r, stomp.Versions...)}
		for chunk := range slices.Chunk(stream, 1+r.IntN(30)) {
			framer.Feed(chunk, func(p []byte) {
				f, err := v.Decode(codec.Client, bytes.Clone(p))
				if err != nil {
					t.Fatalf("%s: %q: %v", v, p, err)
				}
				got = append(got, f)
			})
		}
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("%s: %q (-want +got):\n%s", v, stream, diff)
		}
	}
}

func TestALongFrameIsFramedInPieces(t *testing.T) {
	long := stomp.New(stomp.Send, "destination", strings.Repeat("d", 9000))
	long.Body = bytes.Repeat([]byte("line\n\n"), 5000)
	for _, f := range []stomp.Frame{long, long.WithBody(append([]byte{0}, long.Body...))} {
		var sizes []int
		data, framer := stomp.V12.Encode(f), codec.Framer{Format: stomp.V12}
		for chunk := range slices.Chunk(append(data, '\n'), 1000) {
			framer.Feed(chunk, func(p []byte) { sizes = append(sizes, len(p)) })
		}
		if !slices.Equal(sizes, []int{len(data), 1}) {
			t.Errorf("got packets of %v bytes, want %d and 1", sizes, len(data))
		}
	}
}

func TestLimitsBreakNoRule(t *testing.T) {
	for _, data := range []string{
		"SEND\ncontent-length:99999999999999999999999\n\n\x00",
		"SEND\nk:" + strings.Repeat("v", stomp.MaxHead) + "\n\n\x00",
	} {
		framer := codec.Framer{Format: stomp.V12}
		framer.Feed([]byte(data), func([]byte) {})
		_, err := stomp.V12.Decode(codec.Client, []byte(data))
		if !errors.Is(err, codec.ErrLimit) || !errors.Is(framer.Err(), codec.ErrLimit) {
			t.Errorf("%.40q: decoding gives %v and framing %v", data, err, framer.Err())
		}
	}
}

func TestRedact(t *testing.T) {
	for in, want := range map[string]string{
		"CONNECT\r\nlogin:u\r\npasscode:a:b\r\n\r\n\x00":   "CONNECT\r\nlogin:u\r\npasscode:***\r\n\r\n\x00",
		"connect\nPasscode :abc":                           "connect\nPasscode :***",
		"STOMP\nAuthorization:Bearer x\n\n\x00":            "STOMP\nAuthorization:********\n\n\x00",
		"ERROR\n\nyou sent\nCONNECT\npasscode:abc\x00":     "ERROR\n\nyou sent\nCONNECT\npasscode:***\x00",
		"SEND\nx-auth-token:abc\n\npasscode:a message\x00": "SEND\nx-auth-token:***\n\npasscode:a message\x00",
	} {
		got := []byte(in)
		if stomp.V12.Redact(codec.Client, got); string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := stomp.New(stomp.Connect, "passcode", "abc").String(); got != `CONNECT passcode="***"` {
		t.Errorf("the summary is %s", got)
	}
}

func TestRecognise(t *testing.T) {
	const no, likely, sure = codec.Foreign, codec.Likely, codec.Certain
	for _, c := range []struct {
		from codec.Side
		data string
		want [3]codec.Confidence
	}{
		{codec.Client, "CONNECT\nlogin:u\n\n\x00", [3]codec.Confidence{sure, no, no}},
		{codec.Client, "STOMP\naccept-version:1.1,1.2\n\n\x00", [3]codec.Confidence{no, likely, likely}},
		{codec.Client, "CONNECT\nhost:a\nacce", [3]codec.Confidence{likely, likely, likely}},
		{codec.Server, "CONNECTED\nversion:1.1\n\n\x00\nMESS", [3]codec.Confidence{no, sure, no}},
		{codec.Server, "\nMESSAGE\n", [3]codec.Confidence{likely, likely, likely}},
		{codec.Client, "CONNECT example.org:443 HTTP/1.1\r\n", [3]codec.Confidence{}},
		{codec.Client, "\n", [3]codec.Confidence{}},
	} {
		for i, v := range stomp.Versions {
			if got := v.Recognise(c.from, []byte(c.data)); got != c.want[i] {
				t.Errorf("%s: %q: got %d, want %d", v, c.data, got, c.want[i])
			}
		}
	}
}

func TestHeartBeatsGoAtTheSlowerRate(t *testing.T) {
	client, _ := stomp.New(stomp.Connect, "heart-beat", "100,0").HeartBeat()
	server, _ := stomp.New(stomp.Connected, "heart-beat", "50,300").HeartBeat()
	if up, down := client.To(server), server.To(client); up != 300*time.Millisecond || down != 0 {
		t.Errorf("got %v to the server and %v to the client", up, down)
	}
}

func FuzzV10(f *testing.F) { vectortest.Fuzz(f, stomp.V10, vectors.Plain(golden.Golden(stomp.V10))) }
func FuzzV11(f *testing.F) { vectortest.Fuzz(f, stomp.V11, vectors.Plain(golden.Golden(stomp.V11))) }
func FuzzV12(f *testing.F) { vectortest.Fuzz(f, stomp.V12, vectors.Plain(golden.Golden(stomp.V12))) }

var sample = stomp.New(stomp.Send, "destination", "/queue/sensors.7", "content-type", "text/plain").WithBody(make([]byte, 64))

func BenchmarkDecode(b *testing.B) {
	data := stomp.V12.Encode(sample)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := stomp.V12.Decode(codec.Client, data); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	var data []byte
	b.ReportAllocs()
	for b.Loop() {
		data = stomp.V12.Append(data[:0], sample)
	}
}
