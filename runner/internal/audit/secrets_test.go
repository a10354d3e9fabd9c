package audit_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/netem/capture/capturetest"
	"github.com/mqdrill/mqdrill/internal/netem/pcap"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/runner/internal/audit"
	"github.com/mqdrill/mqdrill/specs"
)

const secret = "hunter2hunter2"

// talk is one flow's packets.
type talk []netem.Event

func (k talk) from(side codec.Side, packets ...[]byte) talk {
	for _, p := range packets {
		k = append(k, netem.Event{Kind: netem.Packet, From: side, Data: p})
	}
	return k
}

func client(packets ...[]byte) talk { return talk{}.from(codec.Client, packets...) }

func lookup(t *testing.T, name string) *specs.Suite {
	t.Helper()
	suite, err := protocols.Lookup(name)
	if err != nil {
		t.Fatal(err)
	}
	return suite
}

// file returns the talk as a capture, within a WebSocket if subprotocols are offered.
func (k talk) file(t *testing.T, suite *specs.Suite, offered ...string) []byte {
	t.Helper()
	flow := &netem.Flow{ID: 1, Info: new(netem.Info)}
	flow.Transport = suite.Schemes[0].Transport
	flow.Client, flow.Server = netip.MustParseAddrPort("127.0.0.1:40000"), netip.AddrPortFrom(netip.MustParseAddr("127.0.0.2"), suite.Schemes[0].Port)
	if offered != nil {
		flow.Transport, flow.Offered, flow.Subprotocol = netem.WebSocket, offered, offered[len(offered)-1]
	}
	var file bytes.Buffer
	w := pcap.NewWriter(&file, time.Unix(1e9, 0), "", flow.Server.Port())
	w.KeepWebSockets = true
	for i, e := range append(talk{{Kind: netem.Opened}}, k...) {
		e.Flow, e.At = flow, time.Duration(i)*time.Millisecond
		w.Add(&e)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// sent replays a talk against the reference, and returns every byte that the server was sent.
func (k talk) sent(t *testing.T, suite *specs.Suite, r replays.Recording, anonymous bool) (all []byte) {
	t.Helper()
	target := *protocols.ReferenceTarget(&specs.Spec{Suite: suite, Side: codec.Server})
	if anonymous {
		target.Username, target.Password = "", ""
	}
	flow := &replays.RecordedFlow{Target: &target, Number: 1}
	for i, e := range append(talk{{Kind: netem.Opened}}, k...) {
		e.Frame = i + 1
		flow.Events = append(flow.Events, e)
	}
	r.Flows, r.Differ = []*replays.RecordedFlow{flow}, func(*replays.RecordedFlow, replays.Difference) {}
	r.Open = func(*replays.RecordedFlow, *netem.Flow) func(*netem.Event) {
		return func(e *netem.Event) {
			if e.From == codec.Client {
				all = append(all, e.Data...)
			}
		}
	}
	specs.Job{Spec: r.Spec(), Target: &target, Prefix: "mqd00000"}.Run(t.Context())
	return all
}

func stompTalk(frames ...string) (k talk) {
	for _, f := range frames {
		k = k.from(codec.Client, []byte(f+"\n\n\x00"))
	}
	return k
}

func amqp091Talk(password string, payloads ...amqp091.Payload) talk {
	var f amqp091.Format
	k := client(f.Encode(0, &amqp091.Version),
		f.Encode(0, &amqp091.ConnectionStartOk{Mechanism: "PLAIN", Response: amqp091.Plain("ann", password), Locale: "en_US"}),
		f.Encode(0, &amqp091.ConnectionTuneOk{FrameMax: 4096}), f.Encode(0, &amqp091.ConnectionOpen{VirtualHost: "/"}), f.Encode(1, &amqp091.ChannelOpen{}))
	for _, p := range payloads {
		k = k.from(codec.Client, f.Encode(1, p))
	}
	return k
}

func amqp10Talk(password string, attach *amqp10.Attach, m *amqp10.Message) talk {
	frame := func(body amqp10.Composite) []byte { return amqp10.Packet{Body: body}.Bytes() }
	return client([]byte("AMQP\x03\x01\x00\x00"), frame(amqp10.Login("ann", password)), []byte("AMQP\x00\x01\x00\x00"),
		frame(&amqp10.Open{ContainerID: "c"}), frame(&amqp10.Begin{IncomingWindow: 9, OutgoingWindow: 9}), frame(attach),
		frame(&amqp10.Transfer{Payload: m.Bytes()}))
}

func sender(address string) *amqp10.Attach {
	return &amqp10.Attach{Name: "l", Role: amqp10.Sender, Target: &amqp10.Target{Node: amqp10.Node{Address: address}}}
}

func userProperty(name string) mqtt.Properties {
	return mqtt.Properties{{ID: mqtt.UserProperty, Name: name, Text: secret}}
}

type secretCase struct {
	suite string
	talk
}

// secretCases each hold the secret in one place.
func secretCases() []secretCase {
	v5 := func(p mqtt.Packet) []byte { return mqtt.V5.Encode(p) }
	login := mqtt.Connect{Version: mqtt.V5, ClientID: "c", CleanStart: true}
	withPassword, withData, withProperty := login, login, login
	withPassword.Username, withPassword.Password = new("ann"), new(secret)
	withData.Props = mqtt.Properties{{ID: mqtt.AuthMethod, Text: "K8S-SAT"}, {ID: mqtt.AuthData, Text: secret}}
	withProperty.Props = userProperty("X-Api-Key")
	get := coap.Request(coap.GET, "/t?deviceToken="+secret)
	const connect = "CONNECT\naccept-version:1.2\nhost:h"
	return []secretCase{
		{"mqtt5", client(v5(&withPassword)).from(codec.Server,
			v5(&mqtt.Connack{Code: 0x86, Props: mqtt.Properties{{ID: mqtt.ReasonString, Text: "wrong password " + secret}}}))},
		{"mqtt5", client(v5(&withData))},
		{"mqtt5", client(v5(&withProperty))},
		{"mqtt5", client(v5(&login), v5(&mqtt.Publish{Topic: "t", QoS: mqtt.QoS1, ID: 1, Props: userProperty("access_token")}))},
		{"coap", client(coap.UDP.Encode(get))},
		{"stomp12", stompTalk(connect+"\nlogin:ann\npasscode:"+secret).from(codec.Server, []byte("ERROR\nmessage:not "+secret+"\n\n\x00"))},
		{"stomp12", stompTalk(connect + "\nx-api-key:" + secret)},
		{"amqp091", amqp091Talk(secret)},
		{"amqp091", amqp091Talk("other", &amqp091.BasicPublish{RoutingKey: "q"},
			&amqp091.ContentHeader{ClassID: 60, Properties: amqp091.Properties{Headers: amqp091.Table{{Name: "jwt", Value: amqp091.LongString(secret)}}}})},
		{"amqp10", amqp10Talk(secret, sender("q"), &amqp10.Message{})},
		{"amqp10", amqp10Talk("other", sender("q"), &amqp10.Message{ApplicationProperties: amqp10.Map{{Key: amqp10.String("authToken"), Value: amqp10.String(secret)}}})},
	}
}

func TestCheckShowsNoSecret(t *testing.T) {
	files := [][]byte{
		client(mqtt.V311.Encode(&mqtt.Connect{Version: mqtt.V311, ClientID: secret, CleanStart: true})).file(t, lookup(t, "mqtt311"), "bearer", secret),
	}
	for _, c := range secretCases() {
		files = append(files, c.file(t, lookup(t, c.suite)))
	}
	for i, file := range files {
		var r results.Report
		if err := audit.Check(t.Context(), audit.Source{In: bytes.NewReader(file)}, new(profiles.Profile), &r); err != nil || len(r.Flows) != 1 {
			t.Fatalf("case %d: %v, %d flows", i, err, len(r.Flows))
		}
		shown, err := json.Marshal(r)
		if err != nil || !bytes.Contains(file, []byte(secret)) || !bytes.Contains(shown, []byte("*******")) && !bytes.Contains(shown, []byte("2a2a2a2a")) {
			t.Errorf("case %d masks nothing: %v, %v", i, err, r.Flows[0].Transcript)
		}
		if bytes.Contains(shown, []byte("hunter2")) || bytes.Contains(shown, hex.AppendEncode(nil, []byte("hunter2"))) {
			t.Errorf("case %d shows the secret: %v %v", i, r.Flows[0].Transcript, r.Findings)
		}
	}
}

func TestRecordedCredentialsAreSentOnlyWhenAsked(t *testing.T) {
	for i, c := range secretCases() {
		for _, r := range []replays.Recording{{}, {Verbatim: true}, {Credentials: true}} {
			if sent := c.sent(t, lookup(t, c.suite), r, true); bytes.Contains(sent, []byte(secret)) != r.Credentials || len(sent) == 0 {
				t.Errorf("case %d, verbatim %v, asked %v: %q", i, r.Verbatim, r.Credentials, sent)
			}
		}
	}
}

func TestNoHeaderLeadsOutOfAReplay(t *testing.T) {
	text := func(s string) amqp091.Value { return amqp091.LongString(s) }
	declare := func(fields ...amqp091.Field) talk {
		return amqp091Talk("p", &amqp091.QueueDeclare{Queue: "q", Arguments: fields})
	}
	toDefault, key := amqp091.Field{Name: "x-dead-letter-exchange", Value: text("")}, amqp091.Field{Name: "x-dead-letter-routing-key", Value: text("orders")}
	global := &amqp10.Attach{Name: "l", Role: amqp10.Receiver, Source: &amqp10.Source{Capabilities: []amqp10.Symbol{"global"}}}
	const connect = "CONNECT\naccept-version:1.2\nhost:h"
	for i, c := range []struct {
		suite string
		talk
		harmful string
	}{
		{"stomp12", stompTalk(connect, "SEND\ndestination:/queue/q\nx-message-ttl:0\nx-dead-letter-exchange:\nx-dead-letter-routing-key:orders"), "\nx-dead-letter"},
		{"stomp12", stompTalk(connect, "SEND\ndestination:q\n_AMQ_ROUTE_TO:orders"), "\n_AMQ"},
		{"stomp12", stompTalk(connect, "SUBSCRIBE\nid:1\ndestination:a\\c\\corders"), `\corders`},
		{"stomp12", stompTalk(connect, "SUBSCRIBE\nid:1\ndestination:q\nselector:unit = 'C' AND JMSPriority > 1"), "selector:unit"},
		{"amqp091", declare(toDefault, key), "\x06orders"},
		{"amqp091", declare(toDefault), "\x16x-dead-letter-exchange"},
		{"amqp091", declare(key), "\x19x-dead-letter-routing-key"},
		{"amqp091", declare(amqp091.Field{Name: "qpid.alternate", Value: text("orders")}), "\x0eqpid.alternate"},
		{"amqp091", amqp091Talk("p", &amqp091.ExchangeDeclare{Exchange: "e", Type: "direct", Arguments: amqp091.Table{{Name: "alternate-exchange", Value: text("")}}}), "\x12alternate-exchange"},
		{"amqp10", amqp10Talk("p", sender("q"), &amqp10.Message{MessageAnnotations: amqp10.Map{{Key: amqp10.Symbol("x-cc"), Value: amqp10.List{amqp10.String("orders")}}}}), "\x04x-cc"},
		{"amqp10", amqp10Talk("p", global, &amqp10.Message{}), "\x06global"},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			for _, verbatim := range []bool{false, true} {
				sent := c.sent(t, lookup(t, c.suite), replays.Recording{Verbatim: verbatim}, false)
				if bytes.Contains(sent, []byte(c.harmful)) != verbatim || !verbatim && !bytes.Contains(sent, []byte("mqd00000")) {
					t.Errorf("verbatim %v: %q", verbatim, sent)
				}
			}
		})
	}
}

// Such a flow's login is never shown, and may be long past when the finding comes.
func TestASecretIsLearnedFromAFlowThatIsNotListed(t *testing.T) {
	for _, between := range []int{20, 5000} {
		var packets [][]byte
		var f *capturetest.Flow
		for i := range audit.MaxListed + 1 {
			f = capturetest.NewFlow(fmt.Sprint("10.0.0.7:", 40000+i), "10.0.0.1:1883")
			login := &mqtt.Connect{Version: mqtt.V311, ClientID: fmt.Sprint(i), CleanStart: true, Username: new("ann"), Password: new(secret)}
			packets = append(append(packets, f.Handshake()...), f.Send(codec.Client, mqtt.V311.Encode(login)))
		}
		for _, topic := range append(slices.Repeat([]string{"t"}, between), "#") {
			packets = append(packets, f.Send(codec.Client, mqtt.V311.Encode(&mqtt.Publish{Topic: topic, Payload: []byte(secret)})))
		}
		r := check(t, new(profiles.Profile), capturetest.File(packets...))
		if shown := fmt.Sprint(r.Findings); !strings.Contains(shown, "*******") || strings.Contains(shown, "hunter2") {
			t.Errorf("after %d packets: %s", between, shown)
		}
	}
}
