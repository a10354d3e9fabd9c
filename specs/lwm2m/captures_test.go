package lwm2m

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/internal/netem/capture/capturetest"
	"github.com/mqdrill/mqdrill/runner/checktest"
)

// What the files hold, read from their bytes and with tshark, and the rules that they really break:
//
//   - Wakaama's Update has links and no Content-Format.
//   - Its server leaves Accept out when it cancels an observation, which must repeat the options.
//   - Its 1.1 client answers in the JSON of 1.0 when asked to.
//
// The other departures that their list suspects are no findings. The answer to a cancellation with no Accept may
// be in any format. 1.0's own example of a Discover has no link to the Instance. The Update Trigger has no deadline.
// Plain text for a Resource Instance is required only by 1.2. A capture cannot show that the server got the 4.01
// after which it resent, nor that no unseen request unset the thresholds that a Discover leaves out; the spec
// client/discover/thresholds judges that live.
var captured = map[string]struct{ values, findings []string }{
	"lwm2m-1.0-wakaama-bootstrap-tlv.pcap": {
		[]string{`tlv /3/0/0="Open Mobile Alliance"`, "tlv /3/0/7/1=5000", "tlv /1/1/1=300", "tlv /0/1/1=false", "tlv /3/0/9=50"},
		[]string{"client LWM2M10-6.4-2", "server RFC7641-3.6-1"},
	},
	"lwm2m-1.1-wakaama-bootstrap-senmljson.pcap": {
		[]string{`senml-json /0/1/0="coap://127.0.0.1:5683"`, "senml-json /31024/12/3=-27.98", "senml-json /3/0/9=70", "text /3/0/9=5"},
		[]string{"client LWM2M10-6.4-2", "server RFC7641-3.6-1"},
	},
	"lwm2m-1.1-wakaama-libcoap-formats.pcap": {
		[]string{"text /3/0/9=100", "tlv /3/0/9=100", "json /3/0/9=100", "senml-json /3/0/9=100", "senml-cbor /3/0/9=100", "senml-cbor /3/0/7/1=5000"},
		[]string{"client LWM2M12-7.5.6-2"},
	},
	"lwm2m-read-json.pcap":  {[]string{`json /3/0/1="Model 500"`, "json /3/0/10=102172", "json /3/0/11/0=0"}, nil},
	"lwm2m-read-tlv.pcap":   {[]string{`tlv /3/0/0="Leshan Demo Device"`, `tlv /3/0/2="LT-500-000-0001"`}, nil},
	"lwm2m-write-json.pcap": {[]string{"json /1/0/1=10000000", "json /1/0/6=false", `json /1/0/7="u"`}, nil},
}

func TestOtherPeoplesCaptures(t *testing.T) {
	dir := capturetest.OthersDir(t)
	sources, err := os.ReadFile(filepath.Join(dir, "SOURCES.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range captured {
		t.Run(name, func(t *testing.T) {
			file, err := os.ReadFile(filepath.Join(dir, name))
			if err != nil {
				t.Fatal(err)
			}
			codes, values := readCapture(t, file)
			_, row, _ := strings.Cut(string(sources), name+"\t")
			listed := map[string]int{}
			for _, m := range regexp.MustCompile(`(?:CON |ACK )?([^;, ][^;,=]*)=(\d+)`).FindAllStringSubmatch(strings.Split(row, "\t")[2], -1) {
				listed[m[1]], _ = strconv.Atoi(m[2])
			}
			if diff := cmp.Diff(listed, codes); diff != "" {
				t.Errorf("messages (-listed +decoded):\n%s", diff)
			}
			for _, v := range want.values {
				if !slices.Contains(values, v) {
					t.Errorf("%s is not among %q", v, values)
				}
			}
			r := checktest.Check(t, bytes.NewReader(file))
			var found []string
			for _, f := range r.Findings {
				found = append(found, f.Side+" "+f.Requirement)
			}
			slices.Sort(found)
			if !slices.Equal(found, want.findings) || r.Flows[0].Suite != Suite.Name {
				t.Errorf("as %s, the findings are %q, want %q", r.Flows[0].Suite, found, want.findings)
			}
		})
	}
}

// readCapture decodes each message and its values, and checks that both encode back.
func readCapture(t *testing.T, file []byte) (codes map[string]int, values []string) {
	in, err := pcapgo.NewReader(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	codes = map[string]int{}
	asked, body := map[string]lwm2m.Path{}, []byte(nil)
	for packet := range gopacket.NewPacketSource(in, in.LinkType()).Packets() {
		data := packet.Layer(layers.LayerTypeUDP).LayerPayload()
		m, err := coap.UDP.Parse(data)
		codes[m.Code.String()]++
		if err != nil || !bytes.Equal(coap.UDP.Encode(m), data) {
			t.Errorf("%x does not encode back: %v", data, err)
		}
		if m.Code.IsRequest() {
			asked[string(m.Token)] = lwm2m.Classify(codec.Server, &m).Path
		}
		if b, ok := m.Options.Block(coap.Block2); ok && m.Code == coap.Content {
			body = append(body[:min(b.Offset(), len(body))], m.Payload...)
			if b.More {
				continue
			}
			m.Payload = body
		}
		format, labelled := lwm2m.MediaTypeOf(&m)
		at := asked[string(m.Token)]
		if !labelled || len(m.Payload) == 0 {
			continue
		}
		if format == lwm2m.Links {
			if d, err := lwm2m.ParseDirectory(m.Payload); err != nil || len(d.Links) == 0 {
				t.Errorf("%q: %v", m.Payload, err)
			}
			continue
		}
		rs, err := lwm2m.Core.Decode(format, at, m.Payload)
		again, _ := lwm2m.Encode(format, at, rs)
		back, _ := lwm2m.Core.Decode(format, at, again)
		// JSON and SenML can split a name, and write a number, in many ways.
		exact := format == lwm2m.TLV || format.Singular()
		if err != nil || fmt.Sprint([]lwm2m.Record(rs)) != fmt.Sprint([]lwm2m.Record(back)) || exact && !bytes.Equal(again, m.Payload) {
			t.Errorf("%v at %v: %x is encoded again as %x: %v", format, at, m.Payload, again, err)
		}
		for _, r := range rs {
			values = append(values, fmt.Sprintf("%v %v=%v", format, r.Path, r.Value))
		}
	}
	return codes, values
}
