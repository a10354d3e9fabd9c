package jt808_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	golden "github.com/mqdrill/mqdrill/internal/vectors/jt808"
	"github.com/mqdrill/mqdrill/internal/vectors/mangle"
	"github.com/mqdrill/mqdrill/vectors"
	"github.com/mqdrill/mqdrill/vectors/vectortest"
)

var (
	format jt808.Format
	phone  = jt808.MadeUpPhone("test")
)

func encode(e jt808.Edition, serial uint16, body jt808.Body) []byte {
	return jt808.Message{Header: jt808.NewHeader(e, phone, body.ID(), serial), Body: body}.Encode()
}

func TestAStreamIsFramedAlikeHoweverItArrives(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	beat := encode(2019, 0x7e, &jt808.Heartbeat{})
	long := encode(2013, 1, &jt808.Raw{Of: 0x0f00, Data: bytes.Repeat([]byte{0x7d}, jt808.MaxBody)})
	want := [][]byte{[]byte("the end of a frame"), {0x7e}, beat, long, []byte("\r\n"), beat}
	for range 50 {
		var got [][]byte
		f := codec.Framer{Format: format}
		for chunk := range slices.Chunk(slices.Concat(want...), 1+r.IntN(40)) {
			f.Feed(chunk, func(p []byte) { got = append(got, bytes.Clone(p)) })
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatal(diff)
		}
	}
}

func TestADatagramMayHoldSeveralFrames(t *testing.T) {
	two := append(encode(2013, 1, &jt808.Heartbeat{}), encode(2013, 2, &jt808.Logout{})...)
	if got, err := format.Recode(codec.Client, two); err != nil || !bytes.Equal(got, two) {
		t.Errorf("got %x, %v", got, err)
	}
}

// Bodies are damaged behind a right checksum, which random bytes would never have.
func TestDamagedBodiesKeepTheContract(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 0))
	for _, g := range golden.Golden() {
		f, err := jt808.DecodeFrame(g.Bytes)
		for n := 0; err == nil && n < 40 && len(f.Data) > 0; n++ {
			data := bytes.Clone(f.Data)
			data[r.IntN(len(data))] = byte(r.Uint32())
			packet := jt808.Frame{Header: f.Header, Data: data[:len(data)-r.IntN(2)]}.Encode()
			if err := mangle.Exercise(format, g.From, packet); err != nil {
				t.Fatalf("%x: %v", packet, err)
			}
		}
	}
}

func TestRedactionHidesSecretsAndKeepsFramesLegal(t *testing.T) {
	for _, secret := range []jt808.String{"hunter2", "hunter~}", "hunter\x81\x40", "x"} {
		password := []jt808.Parameter{jt808.DWord(1, 30), {ID: 0x12, Value: []byte(secret)}, jt808.DWord(2, 5)}
		for _, body := range []jt808.Body{
			&jt808.Authenticate{Code: secret, IMEI: "490154203237518"}, &jt808.RegisterResponse{Code: secret},
			&jt808.SetParameters{Parameters: password}, &jt808.ParametersResponse{Parameters: password},
			&jt808.Control{Command: 2, Arguments: "0;" + secret},
		} {
			for n := range uint16(512) { // every checksum, escaped ones too, in both editions
				packet, from := encode(2013+6*jt808.Edition(n>>8), n, body), body.ID().Sender()
				cut := bytes.Clone(packet[:len(packet)-3])
				format.Redact(from, packet)
				format.Redact(from, cut)
				m, err := jt808.Decode(from, packet)
				if err != nil || m.Serial != n || bytes.Contains(append(cut, packet...), []byte("hun")) {
					t.Fatalf("%s with %q: %x: %v", body.ID(), secret, packet, err)
				}
			}
		}
	}
}

func TestRedactionKeepsAWrongChecksumWrong(t *testing.T) {
	content := jt808.Frame{Header: jt808.NewHeader(2013, phone, jt808.IDAuthenticate, 0), Data: []byte("hunter2")}.Content()
	packet := jt808.SealWith(content, jt808.Checksum(content)^4)
	format.Redact(codec.Client, packet)
	if _, err := jt808.DecodeFrame(packet); codec.RuleOf(err) != "JT808-4.4.5-1" || !bytes.Contains(packet, []byte("*******")) {
		t.Errorf("%q: %v", packet, err)
	}
}

func TestRedactionCoversAPasswordAcrossSubPackages(t *testing.T) {
	body := jt808.EncodeBody(2013, &jt808.SetParameters{Parameters: []jt808.Parameter{{ID: 0x16, Value: []byte("secretsecretsecret")}}})
	for _, f := range jt808.Fragment(jt808.NewHeader(2013, phone, jt808.IDSetParameters, 0), body, 14) {
		packet := f.Encode()
		if format.Redact(codec.Server, packet); bytes.Contains(packet, []byte("secret")) {
			t.Errorf("%q", packet)
		}
	}
}

func TestSubPackagesAreJoinedInAnyOrder(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 0))
	for range 100 {
		want := [][]byte{chance.Bytes(r, 95), chance.Bytes(r, 95)}
		frames := append(jt808.Fragment(jt808.NewHeader(2013, phone, 0x0f00, 65530), want[0], 10),
			jt808.Fragment(jt808.NewHeader(2013, phone, 0x0f00, 4), want[1], 10)...)
		frames = append(frames, frames[3], frames[17])
		r.Shuffle(len(frames), func(i, j int) { frames[i], frames[j] = frames[j], frames[i] })
		var a jt808.Assembler
		got := map[uint16][]byte{}
		for _, f := range frames {
			if s, fresh := a.Add(f); fresh && s.Complete() {
				got[s.Whole().Serial] = append(got[s.Serial], s.Whole().Data...)
			}
		}
		if diff := cmp.Diff(map[uint16][]byte{65530: want[0], 4: want[1]}, got); diff != "" {
			t.Fatal(diff)
		}
	}
}

func TestTime(t *testing.T) {
	at := time.Date(2024, 2, 28, 16, 5, 9, 0, time.UTC)
	bcd := jt808.NewTime(at, jt808.China)
	if back, ok := bcd.In(jt808.China); bcd.String() != "240229000509" || !ok || !back.Equal(at) {
		t.Errorf("got %s, %v, %t", bcd, back, ok)
	}
	if _, ok := (jt808.Time{0x23, 0x02, 0x29}).In(jt808.China); ok {
		t.Error("2023 has no 29 February")
	}
}

func TestParametersInJSON(t *testing.T) {
	const text = `{"parameters":[{"id":1,"number":30},{"id":132,"number":2},{"id":131,"text":"京A"},{"id":61440,"hex":"7e"}]}`
	var set jt808.SetParameters
	if err := json.Unmarshal([]byte(text), &set); err != nil {
		t.Fatal(err)
	}
	want := vectors.Hex("04 00000001 04 0000001e 00000084 01 02 00000083 03 bea9 'A' 0000f000 01 7e")
	if again, _ := json.Marshal(set); string(again) != text || !bytes.Equal(jt808.EncodeBody(2013, &set), want) {
		t.Errorf("got %s and %x", again, jt808.EncodeBody(2013, &set))
	}
	for _, bad := range []string{`{"id":132,"number":256}`, `{"id":1,"text":"30"}`, `{"id":1}`, `{"id":1,"value":30}`} {
		if json.Unmarshal([]byte(bad), new(jt808.Parameter)) == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}

func FuzzFormat(f *testing.F) { vectortest.Fuzz(f, format, vectors.Plain(golden.Golden())) }

func BenchmarkLocation(b *testing.B) {
	m := jt808.Message{Header: jt808.NewHeader(2019, phone, jt808.IDLocation, 1), Body: &jt808.Location{
		Extras: []jt808.Extra{{ID: 1, Value: make([]byte, 4)}, {ID: 0x30, Value: []byte{31}}}}}
	packet := m.Encode()
	b.Run("decode", func(b *testing.B) {
		for b.Loop() {
			if _, err := jt808.Decode(codec.Client, packet); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("encode", func(b *testing.B) {
		for b.Loop() {
			m.Encode()
		}
	})
}
