package interop

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
	"github.com/google/go-cmp/cmp"
)

func TestMQTT5Mosquitto(t *testing.T) {
	t.Parallel()
	p := peer(t, "mosquitto")
	plain := writeFile(t, "plain.yaml", mqttPatience)
	tls := writeFile(t, "tls.yaml", mqttPatience+"tls: {ca: %q}\n", p.Path("ca.crt"))
	mutual := writeFile(t, "mutual.yaml", mqttPatience+"tls: {ca: %q, cert: %q, key: %q}\n", p.Path("ca.crt"), p.Path("client.crt"), p.Path("client.key"))
	for _, c := range []struct {
		name, known, url, profile string
	}{
		{"tcp", "mqtt5-mosquitto", ownPeer(t, recipes["mosquitto"]).URL("mqtt"), plain}, // the others' handshakes keep theirs busy
		{"tls", "mqtt5-mosquitto", p.URL("mqtts"), tls},
		{"mutual-tls", "mqtt5-mosquitto", "mqtts://" + p.Addr("mqtts-mutual"), mutual},
		{"websocket", "mqtt5-mosquitto-websocket", p.URL("mqtt+ws"), plain},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			args := []string{c.url + "?version=5", "-p", c.profile}
			if c.name != "tcp" {
				args = withoutHistories(args...)
			}
			certify(t, c.known, 290, args...)
		})
	}
}

func TestMQTT5Mosquitto2020(t *testing.T) {
	t.Parallel()
	certify(t, "mqtt5-mosquitto2.0.20", 300, peer(t, "mosquitto2.0.20").URL("mqtt")+"?version=5", "-p", writeFile(t, "profile.yaml", mqttPatience))
}

func TestMQTT5RabbitMQ(t *testing.T) {
	t.Parallel()
	profile := writeFile(t, "profile.yaml", "timing: {patience: 12s}\n")
	certify(t, "mqtt5-rabbitmq4", 210, withoutHistories("mqtt://guest:guest@"+peer(t, "rabbitmq4").Addr("mqtt")+"?version=5", "-p", profile)...)
}

// mqtt5Paho connects eclipse/paho.golang, and returns the messages that it gets.
func mqtt5Paho(ctx context.Context, t *testing.T, url string, connect *paho.Connect) (*paho.Client, *paho.Connack, <-chan *paho.Publish) {
	t.Helper()
	address, _, _ := strings.Cut(strings.TrimPrefix(url, "mqtt://"), "?")
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	messages := make(chan *paho.Publish, 16)
	client := paho.NewClient(paho.ClientConfig{Conn: conn, OnPublishReceived: []func(paho.PublishReceived) (bool, error){
		func(r paho.PublishReceived) (bool, error) { messages <- r.Packet; return true, nil },
	}})
	ack, err := client.Connect(ctx, connect)
	if err != nil {
		t.Fatal(err)
	}
	return client, ack, messages
}

func TestMQTT5PahoAgainstServe(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	url := serve(t, "mqtt://127.0.0.1:0")[0]
	kept := &paho.Connect{ClientID: "sub", KeepAlive: 30, Properties: &paho.ConnectProperties{SessionExpiryInterval: new(uint32(60))}}
	sub, _, messages := mqtt5Paho(ctx, t, url, kept)
	pub, ack, _ := mqtt5Paho(ctx, t, url, &paho.Connect{CleanStart: true, WillMessage: &paho.WillMessage{Topic: "paho/will", Payload: []byte("gone"), QoS: 1}})
	if ack.Properties.AssignedClientID == "" {
		t.Error("no client identifier was assigned")
	}
	if _, err := sub.Subscribe(ctx, &paho.Subscribe{
		Properties:    &paho.SubscribeProperties{SubscriptionIdentifier: new(300)},
		Subscriptions: []paho.SubscribeOptions{{Topic: "$share/workers/paho/#", QoS: 2}},
	}); err != nil {
		t.Fatal(err)
	}
	next := func() *paho.Publish {
		select {
		case m := <-messages:
			return m
		case <-ctx.Done():
			t.Fatal("no message came")
			return nil
		}
	}
	want := paho.PublishProperties{
		ContentType: "text/plain", ResponseTopic: "paho/reply", CorrelationData: []byte{0, 1},
		User: paho.UserProperties{{Key: "b", Value: "1"}, {Key: "a", Value: "2"}},
	}
	for qos, topic := range []string{"paho/a", "", ""} {
		sent := want
		sent.SubscriptionIdentifier, sent.TopicAlias, want.SubscriptionIdentifier = nil, new(uint16(1)), new(300)
		if _, err := pub.Publish(ctx, &paho.Publish{Topic: topic, QoS: byte(qos), Payload: []byte("on"), Properties: &sent}); err != nil {
			t.Fatal(err)
		}
		m := next()
		if diff := cmp.Diff(&want, m.Properties); diff != "" || m.Topic != "paho/a" || m.QoS != byte(qos) {
			t.Errorf("at QoS %d got %v (-want +got):\n%s", qos, m, diff)
		}
	}
	if err := errors.Join(sub.Disconnect(&paho.Disconnect{}), pub.Disconnect(&paho.Disconnect{ReasonCode: 4})); err != nil {
		t.Fatal(err)
	}
	if _, ack, messages = mqtt5Paho(ctx, t, url, kept); !ack.SessionPresent {
		t.Error("the session was not kept")
	}
	for m := next(); string(m.Payload) != "gone"; m = next() {
		if !m.Duplicate() {
			t.Fatalf("got %v in place of the will", m)
		}
	}
}
