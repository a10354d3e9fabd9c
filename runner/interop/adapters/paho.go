package main

import (
	"errors"
	"fmt"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
)

// paho311 is eclipse/paho.mqtt.golang.
func paho311() library {
	var client mqtt.Client
	wait := func(t mqtt.Token) error {
		t.Wait()
		return t.Error()
	}
	obey := func(c command) error {
		switch c.Do {
		case "connect":
			options := mqtt.NewClientOptions().AddBroker(fmt.Sprintf("tcp://%s:%d", c.Host, c.Port)).SetProtocolVersion(4)
			options.SetClientID(c.ClientID).SetUsername(c.Username).SetPassword(c.Password)
			options.SetCleanSession(c.Clean).SetKeepAlive(time.Duration(c.KeepAlive) * time.Second)
			options.SetDefaultPublishHandler(func(_ mqtt.Client, m mqtt.Message) { received(message{Topic: m.Topic(), Payload: m.Payload()}) })
			client = mqtt.NewClient(options)
			return wait(client.Connect())
		case "subscribe":
			t := client.Subscribe(c.Topic, c.QoS, nil)
			if err := wait(t); err != nil || t.(*mqtt.SubscribeToken).Result()[c.Topic] < 0x80 {
				return err
			}
			return errors.New("refused")
		case "publish":
			return wait(client.Publish(c.Topic, c.QoS, c.Retain, c.Payload))
		}
		client.Disconnect(1000)
		return nil
	}
	return library{[]string{"mqtt311"}, []string{"connect", "subscribe", "publish", "disconnect", "confirm"}, obey}
}
