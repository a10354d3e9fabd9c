package main

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// amqp091 is rabbitmq/amqp091-go.
func amqp091() library {
	var conn *amqp.Connection
	var channel *amqp.Channel
	var turn sync.Mutex // a channel takes one synchronous method at a time
	send := func(c command) (confirm *amqp.DeferredConfirmation, err error) {
		turn.Lock()
		defer turn.Unlock()
		if _, err := channel.QueueDeclare(c.Topic, false, false, false, false, nil); err != nil {
			return nil, err
		}
		if c.Do == "publish" {
			return channel.PublishWithDeferredConfirm("", c.Topic, false, false, amqp.Publishing{Body: c.Payload})
		}
		deliveries, err := channel.Consume(c.Topic, "", false, false, false, false, nil)
		go consume(deliveries)
		return nil, err
	}
	obey := func(c command) (err error) {
		if c.Do == "connect" {
			login := &amqp.PlainAuth{Username: cmp.Or(c.Username, "guest"), Password: cmp.Or(c.Password, "guest")}
			config := amqp.Config{SASL: []amqp.Authentication{login}, Heartbeat: time.Duration(c.KeepAlive) * time.Second, Locale: "en_US"}
			if conn, err = amqp.DialConfig(fmt.Sprintf("amqp://%s:%d", c.Host, c.Port), config); err != nil {
				return err
			}
			if channel, err = conn.Channel(); err != nil {
				return err
			}
			return channel.Confirm(false)
		}
		confirm, err := send(c)
		if confirm != nil && !confirm.Wait() {
			return errors.New("not confirmed")
		}
		return err
	}
	return library{[]string{"amqp091"}, []string{"connect", "subscribe", "publish", "confirm", "properties"}, obey}
}

func consume(deliveries <-chan amqp.Delivery) {
	for d := range deliveries {
		m := message{Topic: d.RoutingKey, Payload: d.Body, Properties: &properties{d.ContentType, d.ReplyTo, []byte(d.CorrelationId)}}
		for name, value := range d.Headers {
			m.Headers = append(m.Headers, [2]string{name, fmt.Sprint(value)})
		}
		received(m)
		_ = d.Ack(false) // it fails only once the channel has gone
	}
}
