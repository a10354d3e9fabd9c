package main

import (
	"bytes"
	"context"
	"fmt"

	coap "github.com/plgd-dev/go-coap/v3/message"
	"github.com/plgd-dev/go-coap/v3/message/codes"
	"github.com/plgd-dev/go-coap/v3/message/pool"
	"github.com/plgd-dev/go-coap/v3/options"
	"github.com/plgd-dev/go-coap/v3/udp"
	"github.com/plgd-dev/go-coap/v3/udp/client"
)

// goCoAP is plgd-dev/go-coap, over UDP. All of its requests are Confirmable.
func goCoAP() library {
	var conn *client.Conn
	ctx := context.Background()
	obey := func(c command) (err error) {
		use := func(response *pool.Message, err error) error {
			if err != nil {
				return err
			}
			if response.Code() >= codes.BadRequest {
				return fmt.Errorf("the response %v", response.Code())
			}
			body, err := response.ReadBody()
			if c.Do != "publish" && err == nil {
				received(message{Topic: c.Topic, Payload: body})
			}
			return err
		}
		switch c.Do {
		case "connect":
			conn, err = udp.Dial(fmt.Sprintf("%s:%d", c.Host, c.Port), options.WithErrors(func(error) {})) // by default they go to standard output
		case "get":
			err = use(conn.Get(ctx, c.Topic))
		case "publish":
			err = use(conn.Post(ctx, c.Topic, coap.AppOctets, bytes.NewReader(c.Payload)))
		case "subscribe":
			_, err = conn.Observe(ctx, c.Topic, func(m *pool.Message) { _ = use(m, nil) }) // Observe itself reports a refusal
		}
		return err
	}
	return library{[]string{"coap"}, []string{"connect", "get", "subscribe", "publish", "confirm"}, obey}
}
