package capture_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/netem/capture"
	"github.com/mqdrill/mqdrill/internal/netem/capture/capturetest"
	"github.com/mqdrill/mqdrill/netem"
)

const client, server = codec.Client, codec.Server

var (
	protocols = []capture.Protocol{
		{Name: "coap", Family: "coap", Format: coap.Format{}, Datagram: true, Ports: []uint16{5683}},
		{Name: "mqtt311", Family: "mqtt", Format: mqtt.V311, Ports: []uint16{1883}},
		{Name: "mqtt5", Family: "mqtt", Format: mqtt.V5, Ports: []uint16{1883}},
	}
	connect = mqtt.V311.Encode(&mqtt.Connect{ClientID: "c", CleanStart: true})
	connack = mqtt.V311.Encode(&mqtt.Connack{})
	coapGet = []byte("\x41\x01\x00\x01\xaa\xb4time")
	coapAck = []byte("\x61\x45\x00\x01\xaa\xff12:00")
)

func publish(payload string) []byte {
	return mqtt.V311.Encode(&mqtt.Publish{Topic: "t", Payload: []byte(payload)})
}

// result is all that a capture gave.
type result struct {
	capture.Summary
	flows  []*capture.Flow
	events []netem.Event
}

func read(file []byte, opts capture.Options) (result, error) {
	var r result
	opts.Protocols = protocols
	opts.Open = func(f *capture.Flow) func(*netem.Event) {
		r.flows = append(r.flows, f)
		return func(e *netem.Event) {
			kept := *e
			kept.Data = bytes.Clone(e.Data)
			r.events = append(r.events, kept)
		}
	}
	var err error
	r.Summary, err = capture.Read(context.Background(), bytes.NewReader(file), opts)
	return r, err
}

func mustRead(t *testing.T, file []byte) result {
	t.Helper()
	r, err := read(file, capture.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// story tells the events in a line, such as ">CONNECT <CONNACK >gap >close", and then what was skipped.
func (r result) story() string {
	var words []string
	for _, e := range r.events {
		word := map[netem.Kind]string{netem.Gap: "gap", netem.Fragment: "fragment", netem.Closed: "close"}[e.Kind]
		if e.Kind == netem.Packet {
			word = r.flows[e.Flow.ID-1].Protocols[0].Format.Type(e.From, e.Data)
			if e.Flow.Transport == netem.UDP {
				word = fmt.Sprint(len(e.Data))
			}
		}
		if word = string("><"[e.From]) + word; len(word) > 1 && (e.Kind != netem.Gap || len(words) == 0 || words[len(words)-1] != word) {
			words = append(words, word)
		}
	}
	for _, s := range r.Skipped {
		words = append(words, fmt.Sprintf("[%d: %s]", s.Flows, s.Reason))
	}
	return strings.Join(words, " ")
}

func (r result) want(t *testing.T, name, story string) {
	t.Helper()
	if got := r.story(); got != story {
		t.Errorf("%s:\n got %s\nwant %s", name, got, story)
	}
}

func login(f *capturetest.Flow) [][]byte {
	return append(f.Handshake(), f.Send(client, connect), f.Send(server, connack))
}

func newFlow() *capturetest.Flow { return capturetest.NewFlow("10.0.0.7:50122", "10.0.0.1:1883") }

type order interface {
	binary.ByteOrder
	binary.AppendByteOrder
}

func words(o order, values ...uint32) (b []byte) {
	for _, v := range values {
		b = o.AppendUint32(b, v)
	}
	return b
}

func halves(o order, a, b uint16) []byte { return o.AppendUint16(o.AppendUint16(nil, a), b) }

// pcap puts a link header before each packet. The nth is n half-seconds after the first.
func pcap(o order, nano bool, linkType uint32, header string, packets [][]byte) []byte {
	magic, half := uint32(0xa1b2c3d4), uint32(5e5)
	if nano {
		magic, half = 0xa1b23c4d, 5e8
	}
	b := slices.Concat(words(o, magic), halves(o, 2, 4), words(o, 0, 0, 0, linkType))
	for i, p := range packets {
		size := uint32(len(header) + len(p))
		b = slices.Concat(b, words(o, uint32(i/2), uint32(i%2)*half, size, size), []byte(header), p)
	}
	return b
}

func block(o order, kind uint32, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	body = append(body, make([]byte, -len(body)&3)...)
	return slices.Concat(words(o, kind, uint32(len(body)+12)), body, words(o, uint32(len(body)+12)))
}

func section(o order, linkTypes ...uint16) []byte {
	b := block(o, 0x0a0d0d0a, words(o, 0x1a2b3c4d), halves(o, 1, 0), words(o, ^uint32(0), ^uint32(0)))
	for _, linkType := range linkTypes {
		b = append(b, block(o, 1, halves(o, linkType, 0), words(o, 0), halves(o, 9, 1), []byte{3, 0, 0, 0}, words(o, 0))...)
	}
	return b
}

func packetBlock(o order, iface, milliseconds uint32, header string, packet []byte) []byte {
	size := uint32(len(header) + len(packet))
	return block(o, 6, words(o, iface, 0, milliseconds, size, size), []byte(header), packet)
}

const (
	ethernet = "aaaaaabbbbbb\x08\x00"
	cooked2  = "\x08\x00..iiiihhptaaaaaaaa"
)

// mixedPcapng has two sections of different byte order, three link types, and a block that is no packet.
func mixedPcapng(p [][]byte) []byte {
	le, be := binary.LittleEndian, binary.BigEndian
	return slices.Concat(
		section(le, 1, 276), packetBlock(le, 0, 0, ethernet, p[0]), packetBlock(le, 1, 500, cooked2, p[1]), block(le, 4, words(le, 0)),
		packetBlock(le, 0, 1000, ethernet, p[2]), packetBlock(le, 1, 1500, cooked2, p[3]),
		section(be, 101), packetBlock(be, 0, 2000, "", p[4]))
}

func TestFilesAndLinks(t *testing.T) {
	le, be := binary.LittleEndian, binary.BigEndian
	v4, v6 := login(newFlow()), login(capturetest.NewFlow("[2001:db8::7]:50122", "[2001:db8::1]:9"))
	padded := slices.Clone(v4)
	padded[2] = append(slices.Clone(v4[2]), "padpad"...)
	var zipped bytes.Buffer
	z := gzip.NewWriter(&zipped)
	if _, err := z.Write(mixedPcapng(v4)); errors.Join(err, z.Close()) != nil {
		t.Fatal(err)
	}
	for name, file := range map[string][]byte{
		"padded Ethernet":  pcap(le, false, 1, ethernet, padded),
		"big-endian":       pcap(be, false, 1, ethernet, v4),
		"nanoseconds":      pcap(le, true, 1, ethernet, v4),
		"both":             pcap(be, true, 1, "aaaaaabbbbbb\x86\xdd", v6),
		"two VLAN tags":    pcap(le, false, 1, "aaaaaabbbbbb\x88\xa8\x00\x01\x81\x00\x00\x02\x08\x00", v4),
		"Linux cooked":     pcap(le, false, 113, "pphhllaaaaaaaa\x08\x00", v4),
		"Linux cooked v2":  pcap(le, false, 276, cooked2, v4),
		"macOS loopback":   pcap(le, false, 0, "\x1e\x00\x00\x00", v6),
		"OpenBSD loopback": pcap(le, false, 108, "\x00\x00\x00\x02", v4),
		"raw IPv6":         pcap(le, false, 229, "", v6),
		"pcapng":           mixedPcapng(v4),
		"gzip":             zipped.Bytes(),
	} {
		r := mustRead(t, file)
		if r.want(t, name, ">CONNECT <CONNACK"); t.Failed() {
			continue
		}
		if e := r.events[2]; e.Frame != 5 || e.At != 2*time.Second || r.Damage != "" || r.flows[0].Midstream {
			t.Errorf("%s: CONNACK is frame %d at %v; damage %q", name, e.Frame, e.At, r.Damage)
		}
	}
	if r := mustRead(t, pcap(le, false, 127, "", v4)); r.Unread["link type 127"] != 5 {
		t.Errorf("unread: %v", r.Unread)
	}
}

func TestWhatIsNoCapture(t *testing.T) {
	long := strings.Repeat(" ", 30)
	for content, want := range map[string]string{
		"": "empty", "short": "not a pcap", "No. Time Source" + long: "not a pcap", "PK\x03\x04" + long: "unpack it", "\xff\xfe" + long: "PowerShell",
	} {
		if _, err := read([]byte(content), capture.Options{}); !errors.Is(err, capture.ErrNotCapture) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", content, err)
		}
	}
}

func TestCutAndDamagedFiles(t *testing.T) {
	packets := login(newFlow())
	for _, file := range [][]byte{capturetest.File(packets...), mixedPcapng(packets)} {
		for _, cut := range []int{1, len(packets[4]), len(packets[4]) + 5} {
			r := mustRead(t, file[:len(file)-cut])
			if r.want(t, "cut", ">CONNECT"); r.Damage != "the file is cut short after frame 4" {
				t.Errorf("cut by %d: %q", cut, r.Damage)
			}
		}
		// Whatever one byte becomes, reading neither panics nor trusts a length.
		for i := range file {
			damaged := bytes.Clone(file)
			damaged[i] ^= []byte{0xff, 0x80, 0x01}[i%3]
			if r, _ := read(damaged, capture.Options{}); r.Frames > 6 {
				t.Errorf("byte %d: %d frames", i, r.Frames)
			}
		}
	}
}

func TestFragments(t *testing.T) {
	body := append(slices.Clone(coapGet), "\xff"+strings.Repeat("x", 100)...)
	v4, v6 := capturetest.NewFlow("10.0.0.7:50122", "10.0.0.1:5683"), capturetest.NewFlow("[::7]:50122", "[::1]:5683")
	udp := v4.Datagram(client, body)[20:]
	for name, fragment := range map[string]func(from, to int) []byte{
		"IPv4": func(from, to int) []byte {
			p := v4.IP(client, 17, udp[from:to])
			if binary.BigEndian.PutUint16(p[6:], uint16(from/8)); to < len(udp) {
				p[6] |= 0x20
			}
			return p
		},
		"IPv6 after a hop-by-hop header": func(from, to int) []byte {
			header := []byte{44, 0, 1, 4, 0, 0, 0, 0, 17, 0, 0, byte(from), 0, 0, 0, 9}
			if to < len(udp) {
				header[11] |= 1
			}
			return v6.IP(client, 0, append(header, udp[from:to]...))
		},
	} {
		r := mustRead(t, capturetest.File(fragment(80, len(udp)), fragment(0, 40), fragment(0, 48), fragment(48, 80)))
		if r.want(t, name, ">111"); t.Failed() || !bytes.Equal(r.events[1].Data, body) || r.events[1].Frame != 4 {
			t.Errorf("%s: %+v", name, r.events)
		}
		mustRead(t, capturetest.File(fragment(0, 40), fragment(80, len(udp)))).want(t, name+", incomplete", "")
	}
}

func TestTCP(t *testing.T) {
	long := publish(strings.Repeat("x", 100))
	for name, c := range map[string]struct {
		after func(f *capturetest.Flow) [][]byte
		want  string
	}{
		"close": {(*capturetest.Flow).Close, ">close <close"},
		"ends within a packet": {func(f *capturetest.Flow) [][]byte {
			return [][]byte{f.Send(client, long[:9])}
		}, ">fragment"},
		"the gap comes before the reply to it": {func(f *capturetest.Flow) [][]byte {
			f.Send(client, []byte("\xc0\x00"))
			return [][]byte{f.Send(server, []byte("\xd0\x00")), f.Send(client, long)}
		}, ">gap <PINGRESP >PUBLISH"},
		"a gap within a packet": {func(f *capturetest.Flow) [][]byte {
			first, _ := f.Send(client, long[:9]), f.Send(client, long[9:20])
			return [][]byte{first, f.Send(client, append(slices.Clone(long[20:]), "\xc1\x00"...))}
		}, ">gap >PINGREQ"},
		"a payload that looks like a packet": {func(f *capturetest.Flow) [][]byte {
			f.Send(client, []byte("\x30\x10\x00\x01t"))
			return [][]byte{f.Send(client, []byte("\xc0\x00")), f.Send(client, []byte("\xc1\x00garbage..")), f.Send(client, long)}
		}, ">gap >PINGREQ >gap >PUBLISH"},
		"packets cross a reset": {func(f *capturetest.Flow) [][]byte {
			return [][]byte{f.Segment(server, capturetest.RST, nil), f.Send(client, long)}
		}, "<close >PUBLISH"},
		"late retransmission, then the port is reused": {func(f *capturetest.Flow) [][]byte {
			last := f.Send(client, long)
			frames := slices.Concat([][]byte{last}, f.Close(), [][]byte{last})
			f.Seq = [2]uint32{7, 7}
			return append(frames, login(f)...)
		}, ">PUBLISH >close <close >CONNECT <CONNACK"},
		"keep-alive probe": {func(f *capturetest.Flow) [][]byte {
			f.Seq[client]--
			return [][]byte{f.Send(client, []byte{0}), f.Send(client, long)}
		}, ">PUBLISH"},
	} {
		f := newFlow()
		frames := login(f)
		mustRead(t, capturetest.File(append(frames, c.after(f)...)...)).want(t, name, ">CONNECT <CONNACK "+c.want)
	}
}

// numbered returns packets of many sizes, whose payloads are noise.
func numbered(r *rand.Rand) (packets [][]byte) {
	for i := range 60 {
		noise := make([]byte, r.IntN(200))
		for j := range noise {
			noise[j] = byte(r.Uint32())
		}
		packets = append(packets, publish(fmt.Sprint(i, string(noise))))
	}
	return packets
}

func (r result) published() (packets [][]byte) {
	for _, e := range r.events {
		if e.Kind == netem.Packet && e.From == client && !bytes.Equal(e.Data, connect) {
			packets = append(packets, e.Data)
		}
	}
	return packets
}

func TestReorderingOverlapAndWrap(t *testing.T) {
	for seed := range uint64(60) {
		r, f := rand.New(rand.NewPCG(seed, 1)), newFlow()
		f.Seq[client] = -uint32(r.IntN(5000))
		frames, want := login(f), numbered(r)
		stream, base := slices.Concat(want...), f.Seq[client]
		var segments [][]byte
		for at := 0; at < len(stream); {
			from, to := max(at-r.IntN(2)*r.IntN(50), 0), min(at+1+r.IntN(300), len(stream))
			f.Seq[client] = base + uint32(from)
			segments = append(segments, slices.Repeat([][]byte{f.Send(client, stream[from:to])}, 1+r.IntN(2))...)
			at = to
		}
		r.Shuffle(len(segments), func(i, j int) { segments[i], segments[j] = segments[j], segments[i] })
		got := mustRead(t, capturetest.File(append(frames, segments...)...))
		if diff := cmp.Diff(want, got.published()); diff != "" || strings.Contains(got.story(), "gap") {
			t.Fatalf("seed %d: %s\n%s", seed, got.story(), diff)
		}
	}
}

func TestLossNeverInventsAPacket(t *testing.T) {
	var sent, found int
	for seed := range uint64(200) {
		r, f := rand.New(rand.NewPCG(seed, 2)), newFlow()
		frames, want := login(f), numbered(r)
		if seed%2 == 0 {
			frames = nil // it starts in the middle, too
		}
		for segment := range slices.Chunk(slices.Concat(want...)[len(want[0])*int(1-seed%2)/2:], 700) {
			if frame := f.Send(client, segment); r.IntN(6) > 0 {
				frames = append(frames, frame)
			}
			frames = append(frames, f.Send(server, nil))
		}
		var file bytes.Buffer
		if err := (&capturetest.Writer{W: &file, Snap: int(seed%3) * 600}).Add(frames...); err != nil {
			t.Fatal(err)
		}
		sent += len(want)
		for _, p := range mustRead(t, file.Bytes()).published() {
			i := slices.IndexFunc(want, func(w []byte) bool { return bytes.Equal(w, p) })
			if i < 0 {
				t.Fatalf("seed %d: %x was not sent, or not in this order", seed, p)
			}
			want, found = want[i+1:], found+1
		}
	}
	if found < sent/3 {
		t.Errorf("only %d of %d packets were recovered", found, sent)
	}
}

func TestRecognition(t *testing.T) {
	names := func(r result) string {
		var out []string
		for _, f := range r.flows {
			for _, p := range f.Protocols {
				out = append(out, p.Name)
			}
			out = append(out, fmt.Sprint("at ", f.Server.Port(), " midstream ", f.Midstream))
		}
		for _, s := range r.Skipped {
			out = append(out, s.Reason+": "+s.Examples[0])
		}
		return strings.Join(out, " ")
	}
	flow := func(port string) *capturetest.Flow { return capturetest.NewFlow("10.0.0.7:50122", "10.0.0.1:"+port) }
	says := func(port string, data ...string) [][]byte {
		f := flow(port)
		frames := f.Handshake()
		for _, d := range data {
			frames = append(frames, f.Send(client, []byte(d)))
		}
		return frames
	}
	for _, c := range []struct {
		frames [][]byte
		as     map[uint16]string
		want   string
	}{
		{says("60000", string(mqtt.V5.Encode(&mqtt.Connect{}))), nil, "mqtt5 at 60000 midstream false"},
		{says("9", strings.Split(string(connect), "")...), nil, "mqtt311 at 9 midstream false"},
		{says("1883", "SSH-2.0-OpenSSH\r\n"), nil, "no protocol that mqdrill knows: TCP 10.0.0.7:50122 to 10.0.0.1:1883"},
		{says("80", "GET / HTTP/1.1\r\nHost: a\r\n\r\n"), nil, "HTTP that is not upgraded to a WebSocket: TCP 10.0.0.7:50122 to 10.0.0.1:80"},
		{says("9", "\xc1\x00"), map[uint16]string{9: "mqtt5"}, "mqtt5 at 9 midstream false"},
		{says("9"), nil, ""},
		{[][]byte{flow("1883").Send(server, []byte("\xd0\x00"))}, nil, "mqtt311 mqtt5 at 1883 midstream true"},
		{[][]byte{flow("9").Send(server, []byte("\xd0\x00"))}, nil, "no protocol that mqdrill knows: TCP 10.0.0.7:50122 to 10.0.0.1:9"},
		{[][]byte{flow("8883").Send(server, []byte("\x17\x03\x03\x00\x02xx"))}, nil, "TLS whose handshake is not in the capture: TCP 10.0.0.7:50122 to 10.0.0.1:8883"},
		{[][]byte{flow("9").Datagram(client, coapGet)}, nil, "coap at 9 midstream true"},
		{[][]byte{flow("5683").Datagram(server, coapAck)}, nil, "coap at 5683 midstream true"},
		{[][]byte{flow("53").Datagram(client, []byte("\x40\x01\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x01a\x00\x00\x01\x00\x01"))}, nil,
			"no protocol that mqdrill knows: UDP 10.0.0.7:50122 to 10.0.0.1:53"},
	} {
		if r, err := read(capturetest.File(c.frames...), capture.Options{As: c.as}); err != nil || names(r) != c.want {
			t.Errorf("got %q (%v), want %q", names(r), err, c.want)
		}
	}
}

func TestDatagramSeenTwice(t *testing.T) {
	get := capturetest.NewFlow("10.0.0.7:50122", "10.0.0.1:5683").Datagram(client, coapGet)
	forwarded := bytes.Clone(get)
	forwarded[8]-- // the time to live
	mustRead(t, capturetest.File(get, forwarded)).want(t, "on both sides of a router", ">10")
	mustRead(t, capturetest.File(get, get)).want(t, "sent twice", ">10 >10")
}

func TestClockSetBack(t *testing.T) {
	get, le := capturetest.NewFlow("10.0.0.7:50122", "10.0.0.1:5683").Datagram(client, coapGet), binary.LittleEndian
	if r := mustRead(t, slices.Concat(section(le, 101), packetBlock(le, 0, 9000, "", get), packetBlock(le, 0, 2000, "", get))); len(r.flows) != 2 {
		t.Errorf("%d flows: the two would look like a retransmission with no pause", len(r.flows))
	}
}

func FuzzRead(f *testing.F) {
	f.Add(mixedPcapng(login(newFlow())))
	f.Add(capturetest.File(upgraded(newFlow(), wsFrame(0x82, true, connect))...))
	f.Add(capturetest.File(newFlow().Datagram(client, coapGet)))
	f.Fuzz(func(t *testing.T, file []byte) {
		r, _ := read(file, capture.Options{})
		open := 0
		for _, e := range r.events {
			open += map[netem.Kind]int{netem.Opened: 1, netem.Ended: -1}[e.Kind]
		}
		if open != 0 {
			t.Errorf("%d flows never ended", open)
		}
	})
}
