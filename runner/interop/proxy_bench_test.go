package interop

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

func playToxiproxy(args []string) {
	p := toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()), "bench", "127.0.0.1:0", args[0])
	if err := p.Start(); err != nil {
		log.Fatal(err)
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	fmt.Println("listening on tcp://" + p.Listen)
	<-stop
}

// proxyFarEnd accepts an MQTT login and answers each PINGREQ. From the first other packet on, it discards all.
func proxyFarEnd(b *testing.B, login int) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { l.Close() })
	converse := func(c net.Conn) {
		defer c.Close()
		buf := make([]byte, 256<<10)
		_, err := io.ReadFull(c, buf[:login])
		for answer := mqtt.V311.Encode(&mqtt.Connack{}); err == nil && buf[0] != 0x30; answer = []byte{0xd0, 0} {
			if _, err = c.Write(answer); err == nil {
				_, err = io.ReadFull(c, buf[:2])
			}
		}
		for err == nil {
			_, err = c.Read(buf)
		}
	}
	go func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			go converse(c)
		}
	}()
	return l.Addr().String()
}

// BenchmarkProxy times a round trip, and a stream of 16 KiB messages, on a clean link.
func BenchmarkProxy(b *testing.B) {
	login := mqtt.V311.Encode(&mqtt.Connect{ClientID: "bench", CleanStart: true})
	far := proxyFarEnd(b, len(login))
	rival := exec.Command(os.Args[0], far)
	rival.Env = append(os.Environ(), "MQDRILL_ROLE=toxiproxy")
	for _, route := range []struct {
		name string
		cmd  *exec.Cmd
	}{
		{"direct", nil},
		{"toxiproxy", rival},
		{"raw", exec.Command(binary, "proxy", "tcp://127.0.0.1:0", "tcp://"+far)},
		{"monitored", exec.Command(binary, "proxy", "mqtt://127.0.0.1:0", "mqtt://"+far, "-q", "-o", b.TempDir())},
	} {
		address := far
		if route.cmd != nil {
			_, address, _ = strings.Cut(listening(b, 1, route.cmd)[0], "://")
		}
		run := func(name string, request []byte, answer int) {
			b.Run(name+"/"+route.name, func(b *testing.B) {
				c, err := net.Dial("tcp", address)
				if err != nil {
					b.Fatal(err)
				}
				defer c.Close()
				buf := make([]byte, 4)
				exchange := func(request []byte, answer int) {
					if _, err = c.Write(request); err == nil {
						_, err = io.ReadFull(c, buf[:answer])
					}
					if err != nil {
						b.Fatal(err)
					}
				}
				if exchange(login, 4); answer == 0 {
					b.SetBytes(int64(len(request)))
				}
				for b.Loop() {
					exchange(request, answer)
				}
			})
		}
		run("round-trip", mqtt.V311.Encode(&mqtt.Pingreq{}), 2)
		run("stream", bytes.Repeat(mqtt.V311.Encode(&mqtt.Publish{Topic: "t", Payload: make([]byte, 16<<10)}), 16), 0)
	}
}
