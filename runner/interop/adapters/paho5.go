package main

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/eclipse/paho.golang/autopaho"
	"github.com/eclipse/paho.golang/paho"
)

// paho5 is eclipse/paho.golang, with its connection manager.
func paho5() library {
	var client *autopaho.ConnectionManager
	ctx := context.Background()
	obey := func(c command) (err error) {
		switch c.Do {
		case "connect":
			outcome := make(chan error, 1000)
			client, err = autopaho.NewConnection(ctx, autopaho.ClientConfig{
				ServerUrls: []*url.URL{{Scheme: "mqtt", Host: fmt.Sprintf("%s:%d", c.Host, c.Port)}}, KeepAlive: c.KeepAlive,
				ConnectUsername: c.Username, ConnectPassword: []byte(c.Password), ReconnectBackoff: autopaho.NewConstantBackoff(time.Second),
				CleanStartOnInitialConnection: c.Clean, SessionExpiryInterval: map[bool]uint32{false: 300}[c.Clean],
				OnConnectionUp: func(*autopaho.ConnectionManager, *paho.Connack) { outcome <- nil },
				OnConnectError: func(err error) { outcome <- err },
				ClientConfig:   paho.ClientConfig{ClientID: c.ClientID, OnPublishReceived: []func(paho.PublishReceived) (bool, error){receivedByPaho5}},
			})
			if err == nil {
				err = <-outcome
			}
		case "subscribe":
			_, err = client.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: c.Topic, QoS: c.QoS}}})
		case "publish":
			var answer *paho.PublishResponse
			answer, err = client.Publish(ctx, &paho.Publish{Topic: c.Topic, QoS: c.QoS, Retain: c.Retain, Payload: c.Payload})
			if answer != nil && answer.ReasonCode >= 0x80 {
				err = cmp.Or(err, fmt.Errorf("the reason code %#x", answer.ReasonCode))
			}
		case "disconnect":
			err = client.Disconnect(ctx)
		}
		return err
	}
	return library{[]string{"mqtt5"}, []string{"connect", "subscribe", "publish", "disconnect", "confirm", "properties"}, obey}
}

func receivedByPaho5(r paho.PublishReceived) (bool, error) {
	p := r.Packet.Properties
	m := message{Topic: r.Packet.Topic, Payload: r.Packet.Payload, Properties: &properties{p.ContentType, p.ResponseTopic, p.CorrelationData}}
	for _, user := range p.User {
		m.Headers = append(m.Headers, [2]string{user.Key, user.Value})
	}
	received(m)
	return true, nil
}
