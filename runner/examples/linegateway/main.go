// Linegateway shows how a program adds a gateway for a protocol of its own, and follows every client with a hook.
//
//	go run ./runner/examples/linegateway
//	printf 'HELLO lamp\nSUB cmd\nPUB state on\n' | nc 127.0.0.1 7070
//
// An MQTT client on port 1883 then gets "on" from lines/lamp/state, and reaches the lamp on lines/lamp/cmd.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/runner/serve"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/sim/gateway"
	_ "github.com/mqdrill/mqdrill/specs/mqtt311" // the protocols that the configuration may name
	_ "github.com/mqdrill/mqdrill/specs/mqtt5"
)

func main() {
	mqtt := flag.String("mqtt", "127.0.0.1:1883", "the address for MQTT")
	lines := flag.String("lines", "127.0.0.1:7070", "the address for the line protocol")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx, *mqtt, *lines, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, mqtt, lines string, out io.Writer) error {
	loop := netem.NewReal(ctx)
	defer loop.Close()
	// serve.Load would read the same from a file.
	config := &serve.Config{Gateways: []serve.Gateway{{Listeners: []serve.Listener{{URL: serve.Text("mqtt://" + mqtt)}}}}}
	service, err := serve.Start(loop, netem.Sockets{Loop: loop}, config, serve.Options{})
	if err != nil {
		return err
	}
	defer service.Close()

	_, err = service.Add(gateway.Config{
		Name:       "lines",
		Mountpoint: "lines/${clientid}/",
		Listeners: []gateway.Listener{{
			URL:       "lines://" + lines,
			Endpoint:  netem.Endpoint{Transport: netem.TCP, Address: lines},
			Protocols: []gateway.Protocol{{Reference: &sim.Reference{NewServer: newServer}}},
		}},
		Authenticators: []gateway.Authenticator{func(a gateway.Attempt) gateway.Verdict {
			if a.ClientID == "intruder" {
				return gateway.Deny
			}
			return gateway.Allow
		}},
	})
	if err != nil {
		return err
	}

	service.OnEvent(func(e gateway.Event) {
		fmt.Fprintf(out, "%s %q %s %q\n", e.Gateway, e.ClientID, e.Kind, e.Topic+e.Reason)
	})
	for _, g := range service.Gateways() {
		fmt.Fprintln(out, "listening on", g.Listeners()[0].URL)
	}
	loop.Run(netem.Forever, nil)
	return nil
}
