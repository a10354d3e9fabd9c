package interop

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/netem/capture/capturetest"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	reference "github.com/mqdrill/mqdrill/internal/sim/mqttsn"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	golden "github.com/mqdrill/mqdrill/internal/vectors/mqttsn"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
)

func mqttsnBit(set bool) int {
	if set {
		return 1
	}
	return 0
}

// mqttsnNumbers and mqttsnTexts are our reading of a message under tshark's names.
func mqttsnNumbers(m sn.Message) map[string]int {
	return map[string]int{
		"msg.type": int(m.Type), "dup": mqttsnBit(m.DUP), "qos": int(m.QoS & 3), "retain": mqttsnBit(m.Retain), "will": mqttsnBit(m.Will),
		"clean.session": mqttsnBit(m.CleanSession), "topic.id.type": int(m.TopicIDType), "return.code": int(m.ReturnCode), "gw.id": int(m.GwID),
		"radius": int(m.Radius), "protocol.id": int(m.ProtocolID), "topic.id": int(m.TopicID), "msg.id": int(m.MsgID),
		"sleep.timer": int(m.Duration), "keep.alive": int(m.Duration), "control.info": int(m.Ctrl),
	}
}

func mqttsnTexts(m sn.Message) map[string]string {
	return map[string]string{"client.id": m.ClientID, "topic": m.TopicName, "will.topic": m.TopicName, "will.msg": string(m.Data), "pub.msg": string(m.Data)}
}

// mqttsnAgreesWithTshark holds our reading of each datagram in a capture to tshark's, and returns them by type.
func mqttsnAgreesWithTshark(t *testing.T, file string) map[sn.Type]int {
	t.Helper()
	names := slices.Concat(slices.Collect(maps.Keys(mqttsnNumbers(sn.Message{}))), slices.Collect(maps.Keys(mqttsnTexts(sn.Message{}))))
	args := []string{"-r", file, "-d", "udp.port==1883,mqttsn", "-Y", "udp", "-T", "json", "-e", "udp.payload", "-e", "_ws.malformed"}
	for _, name := range names {
		args = append(args, "-e", "mqttsn."+name)
	}
	output, err := exec.Command(need(t, "tshark"), args...).Output()
	var frames []struct {
		Source struct{ Layers map[string][]string } `json:"_source"`
	}
	if err != nil || json.Unmarshal(output, &frames) != nil {
		t.Fatalf("tshark: %v\n%.500s", err, output)
	}
	types, compared := map[sn.Type]int{}, 0
	for _, frame := range frames {
		fields := frame.Source.Layers
		datagram, _ := hex.DecodeString(fields["udp.payload"][0])
		m, err := sn.Parse(datagram)
		// tshark 4.0 wants flags in an empty WILLTOPIC or WILLTOPICUPD, which 5.4.7 and 5.4.22 define as 2 octets long.
		malformed := fields["_ws.malformed"] != nil && !m.Empty
		if err != nil || !bytes.Equal(m.Encode(), datagram) || malformed || fields["mqttsn.msg.type"] == nil {
			t.Errorf("%x: we read %s (%v), and tshark %v", datagram, m, err, fields)
			continue
		}
		types[m.Type]++
		for name, ours := range mqttsnNumbers(m) {
			if values := fields["mqttsn."+name]; values != nil { // the last is the inner one, in an encapsulation
				if theirs, err := strconv.ParseInt(values[len(values)-1], 0, 32); err != nil || int(theirs) != ours {
					t.Errorf("%s: tshark reads %s as %v", m, name, values)
				}
				compared++
			}
		}
		for name, ours := range mqttsnTexts(m) {
			ascii := !strings.ContainsFunc(ours, func(r rune) bool { return r < ' ' || r > '~' }) // it reads no other text
			if values := fields["mqttsn."+name]; values != nil && ascii {
				if compared++; values[0] != ours {
					t.Errorf("%s: tshark reads %s as %q", m, name, values)
				}
			}
		}
	}
	t.Logf("%d datagrams of %d types, %d fields", len(frames), len(types), compared)
	return types
}

func TestMQTTSNTsharkReadsOurCaptures(t *testing.T) {
	t.Parallel()
	r := mqdrill(t, "run", "--reference", "--only", "mqttsn/*", "--skip", "mqttsn/malformed/*", "--captures")
	if r.Code != 0 {
		t.Fatal(r.Output)
	}
	merged := filepath.Join(r.Dir, "all.pcapng")
	args := []string{"-a", "-w", merged}
	for _, s := range r.Report.Specs {
		args = append(args, filepath.Join(r.Dir, s.Capture))
	}
	if output, err := exec.Command(need(t, "mergecap"), args...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if types := mqttsnAgreesWithTshark(t, merged); len(types) < 26 { // all but ADVERTISE
		t.Errorf("only these types occur: %v", types)
	}
}

// The types by the names that tshark gives them in SOURCES.tsv.
var mqttsnListedAs = map[string]sn.Type{
	"Search Gateway": sn.SEARCHGW, "Gateway Info": sn.GWINFO, "Connect Command": sn.CONNECT, "Connect Ack": sn.CONNACK,
	"Will Topic Request": sn.WILLTOPICREQ, "Will Topic": sn.WILLTOPIC, "Register": sn.REGISTER, "Register Ack": sn.REGACK,
	"Publish Message": sn.PUBLISH, "Publish Ack": sn.PUBACK, "Publish Received": sn.PUBREC, "Publish Release": sn.PUBREL,
	"Publish Complete": sn.PUBCOMP, "Subscribe Request": sn.SUBSCRIBE, "Subscribe Ack": sn.SUBACK, "Unsubscribe Request": sn.UNSUBSCRIBE,
	"Unsubscribe Ack": sn.UNSUBACK, "Ping Request": sn.PINGREQ, "Ping Response": sn.PINGRESP, "Disconnect Req": sn.DISCONNECT,
	"Will Topic Update": sn.WILLTOPICUPD, "Will Topic Response": sn.WILLTOPICRESP, "Will Message Update": sn.WILLMSGUPD,
	"Will Message Response": sn.WILLMSGRESP,
}

// TestOtherPeoplesCaptures holds their findings.
func TestMQTTSNOtherPeoplesCapturesDecode(t *testing.T) {
	t.Parallel()
	dir := capturetest.OthersDir(t)
	for _, row := range tableRows(t, filepath.Join(dir, "SOURCES.tsv")) {
		if !strings.HasPrefix(row[0], "mqttsn-") {
			continue
		}
		listed := map[sn.Type]int{}
		counts, _, _ := strings.Cut(row[3], "; MQTT:")
		for entry := range strings.SplitSeq(counts, ", ") {
			if name, count, _ := strings.Cut(entry, "="); name != "Encapsulated Message" {
				listed[mqttsnListedAs[name]], _ = strconv.Atoi(count)
			}
		}
		if diff := cmp.Diff(listed, mqttsnAgreesWithTshark(t, filepath.Join(dir, row[0]))); diff != "" {
			t.Errorf("%s (-listed +read):\n%s", row[0], diff)
		}
	}
}

// mqttsnScapy reads each datagram, and prints its fields and what scapy builds from those alone.
const mqttsnScapy = `
import json, sys
from scapy.contrib.mqttsn import MQTTSN
for line in sys.stdin:
    layer, built, fields = MQTTSN(bytes.fromhex(line)), None, {}
    while layer:
        own = {k: v for k, v in layer.fields.items() if v is not None and k != "len"}
        built = type(layer)(**own) if built is None else built / type(layer)(**own)
        fields.update({k: v.hex() if isinstance(v, bytes) else str(v) for k, v in own.items()})
        layer = layer.payload
    if fields["type"] == "24" and "duration" not in fields:  # it cannot work out the length of a bare DISCONNECT
        built.len = 2
    print(json.dumps(dict(fields, built=bytes(built).hex())))
`

func mqttsnScapyFields(m sn.Message) map[string]string {
	text, number := func(s string) string { return hex.EncodeToString([]byte(s)) }, strconv.Itoa
	radius := m.Radius
	if m.Forwarded {
		radius = m.Ctrl & 3
	}
	return map[string]string{
		"type": number(int(m.Type)), "dup": number(mqttsnBit(m.DUP)), "qos": number(int(m.QoS & 3)), "retain": number(mqttsnBit(m.Retain)),
		"will": number(mqttsnBit(m.Will)), "cleansess": number(mqttsnBit(m.CleanSession)), "tid_type": number(int(m.TopicIDType)),
		"gw_id": number(int(m.GwID)), "radius": number(int(radius)), "resvd": number(int(m.Ctrl >> 2)), "prot_id": number(int(m.ProtocolID)),
		"duration": number(int(m.Duration)), "return_code": number(int(m.ReturnCode)), "tid": number(int(m.TopicID)), "mid": number(int(m.MsgID)),
		"client_id": text(m.ClientID), "topic_name": text(m.TopicName), "will_topic": text(m.TopicName), "short_topic": text(sn.ShortName(m.TopicID)),
		"data": text(string(m.Data)), "will_msg": text(string(m.Data)), "gw_addr": text(string(m.Data)), "w_node_id": text(m.NodeID),
		"built": hex.EncodeToString(m.Encode()),
	}
}

func TestMQTTSNCodecAgreesWithScapy(t *testing.T) {
	t.Parallel()
	python := need(t, "/usr/bin/python3")
	if exec.Command(python, "-c", "import scapy").Run() != nil {
		need(t, "python3-scapy")
	}
	var messages []sn.Message
	for _, g := range golden.Golden() {
		// scapy has no use for the 3-octet Length where one octet would do.
		if g.Rule == "" && !g.Packet.LongLength {
			messages = append(messages, g.Packet)
		}
	}
	r := rand.New(rand.NewPCG(1, 1))
	for len(messages) < 2000 {
		b := chance.Bytes(r, chance.Pick(r, 2, 3, 4, 5, 7, 8, 30, 255))
		b[0], b[1] = byte(len(b)), b[1]&31
		if m, err := sn.Parse(b); err == nil {
			if m.Type == sn.PUBLISH && r.IntN(4) == 0 {
				m.Data = chance.Bytes(r, 249+r.IntN(600))
			}
			messages = append(messages, m)
		}
	}
	var input bytes.Buffer
	for _, m := range messages {
		fmt.Fprintf(&input, "%x\n", m.Encode())
	}
	cmd := exec.Command(python, "-c", mqttsnScapy)
	cmd.Stdin, cmd.Stderr = &input, os.Stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	decoder := json.NewDecoder(bytes.NewReader(output))
	for _, m := range messages {
		var theirs map[string]string
		if err := decoder.Decode(&theirs); err != nil {
			t.Fatal(err)
		}
		ours := mqttsnScapyFields(m)
		for name, value := range theirs {
			if value != ours[name] {
				t.Errorf("%s: scapy has %s as %.40q, and we %.40q", m, name, value, ours[name])
			}
		}
	}
}

const mqttsnProfile = `
features: {qos_minus1: true, forwarders: true, unicast_discovery: true}
fixtures: {short_topic: t1, predefined_topics: 9=mqdrill/predefined, client_ids: 200}
timing: {mqttsn_retry: 3s}
`

func TestMQTTSNOverSockets(t *testing.T) {
	t.Parallel()
	var wg sync.WaitGroup
	for scheme, keys := range map[string]string{"mqttsn": "", "mqttsns": "tls: {psk_identity: mqdrill, psk: secret}\n"} {
		wg.Go(func() {
			t.Run(scheme, func(t *testing.T) {
				profile := writeFile(t, "p.yaml", "%s", mqttsnProfile+keys)
				url := serve(t, "-p", profile, scheme+"://127.0.0.1:0")[0]
				// Our gateway turns nothing down, which makes the specs of a rejection na.
				mqttsnAllPass(t, mqdrill(t, "run", "--strict", "--skip", "*/volume/*", "--skip", "mqttsn/connect/rejected", "--skip", "mqttsn/register/rejected", "-p", profile, url))
			})
		})
	}
	wg.Wait()
}

// Each of these runs has more than 30 clients.
func TestMQTTSNGatewayThatRemembers30ClientIDs(t *testing.T) {
	t.Parallel()
	gateway := serve(t, "--defect", "remembers-30-ids", "mqttsn://127.0.0.1:0")[0]
	profile := writeFile(t, "p.yaml", "fixtures: {client_id_prefix: drill}\n")
	for range 2 {
		mqttsnAllPass(t, mqdrill(t, "run", "--strict", "-p", profile, gateway,
			"--only", "*/msgid/*", "--only", "*/qos?/*", "--only", "*/subscribe/*", "--only", "*/client-id/*", "--only", "*/length/*"))
	}
}

// TestMQTTSNReferenceClient is the command that TestMQTTSNClientOverSockets starts, with an address and an action.
func TestMQTTSNReferenceClient(t *testing.T) {
	if flag.NArg() != 2 {
		t.Skip("it runs only as a command")
	}
	loop := netem.NewReal(t.Context())
	defer loop.Close()
	env := &sim.Env{Clock: loop, Rand: rand.New(rand.NewPCG(1, 1)), Login: sim.Login{ClientID: "device"}, Settings: map[string]string{reference.RetryKey: "3s"}}
	reference.Reference.StartClient(env, func(h netem.Handler) netem.Port {
		c := netem.Sockets{Loop: loop}.Dial(netem.Endpoint{Transport: netem.UDP, Address: flag.Arg(0)}, sn.Format{})
		c.Handle(h)
		return c
	}, flag.Arg(1))
	loop.Run(time.Minute, nil)
}

func TestMQTTSNClientOverSockets(t *testing.T) {
	t.Parallel()
	// Those that are left out need an adapter, or only wait, for most of a minute.
	r := mqdrill(t, "run", "--strict", "-p", writeFile(t, "p.yaml", "%s", mqttsnProfile), "--listen", "mqttsn://127.0.0.1:0",
		"--skip", "*/discovery/back-off", "--skip", "*/gives-up", "--skip", "*/application/*", "--exec", os.Args[0]+" -test.run=TestMQTTSNReferenceClient {host}:{port} {action}")
	mqttsnAllPass(t, r)
}

func mqttsnAllPass(t *testing.T, r result) {
	t.Helper()
	if r.Code != 0 || slices.ContainsFunc(r.Report.Specs, func(s results.Spec) bool { return s.Verdict != reports.Pass }) {
		t.Fatalf("exit code %d:\n%s", r.Code, r.Output)
	}
	t.Logf("%d specs in %.1f s", len(r.Report.Specs), r.Report.Stats.Seconds)
}

// Recorded clients get from our gateway what they got from Paho's and from RSMB, except where those fall short.
func TestMQTTSNOurGatewayAnswersLikeOthers(t *testing.T) {
	t.Parallel()
	dir := capturetest.OthersDir(t)
	profile := writeFile(t, "p.yaml", "fixtures: {short_topic: ab, predefined_topics: 1=mqdrill/one}\n")
	url := serve(t, "-p", profile, "mqttsn://127.0.0.1:0")[0]
	for file, want := range map[string][]string{
		// Paho's takes no will, and did not end the awake period before the client reconnected.
		"mqttsn-pahogw-pahopacket.pcap": {"WILLTOPICRESP code=accepted", "WILLMSGRESP code=accepted", "a new answer: PINGRESP", "no DISCONNECT"},
		// RSMB did not answer the forwarder.
		"mqttsn-rsmb-tools.pcap": {"a new answer: CONNACK node="},
	} {
		r := mqdrill(t, "replay", "-p", profile, filepath.Join(dir, file), url)
		if r.Report == nil || !slices.EqualFunc(r.Report.Findings, want, func(f results.Finding, seen string) bool { return strings.HasPrefix(f.Seen, seen) }) {
			t.Errorf("%s: want the differences %q:\n%s", file, want, r.Output)
		}
	}
}
