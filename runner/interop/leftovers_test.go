package interop

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// door is one protocol of a peer, and some quick specs that store things through it.
type door struct{ scheme, query, specs string }

var (
	mqttDoor    = door{"mqtt", "?version=3.1.1", "mqtt311/session/resumed-*"}
	mqtt5Door   = door{"mqtt", "?version=5", "mqtt5/retain/*"}
	stompDoor   = door{"stomp", "?version=1.2", "stomp12/transaction/*"}
	amqp091Door = door{"amqp", "?version=0-9-1", "amqp091/bind/*"}
	amqp10Door  = door{"amqp", "?version=1.0", "amqp10/outcome/*"}
	coapDoor    = door{"coap", "", "coap/block1/*"}
)

// hoardingFleet is a scenario that asks for all that a broker would keep, as far as the protocol can.
func hoardingFleet(t *testing.T, d door, duration string) string {
	var will string
	if d.scheme == "mqtt" {
		will = "will: {payload: gone, retain: true}, "
	}
	persistent, retain := d.scheme == "mqtt" || d == amqp091Door, d.scheme == "mqtt" || d == coapDoor
	return writeFile(t, "fleet.yaml", `format: 1
duration: %s
drain: 1s
groups:
  - {name: boards, count: 1, %spersistent: %t, publish: [{name: state, every: 100ms, qos: 1, retain: %t}]}
  - {name: app, persistent: %[3]t, subscribe: [{topic: "{prefix}/#", qos: 1}]}`, duration, will, persistent, retain)
}

// After each command, ended normally and by each signal, a peer holds nothing that it did not hold before.
// The test is not parallel, so no other uses the shared peers meanwhile.
func TestNothingIsLeftBehind(t *testing.T) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP) // under nohup, our children would ignore it too
	rabbit := []door{mqttDoor, stompDoor, amqp091Door, amqp10Door}
	for _, c := range []struct {
		name, login string
		doors       []door
		holdings    func(*testing.T, *Peer) []string
	}{
		{"mosquitto", "", []door{mqttDoor, mqtt5Door}, mosquittoHoldings},
		{"libcoap", "", []door{coapDoor}, libcoapHoldings},
		{"rabbitmq3", "guest:guest@", rabbit, rabbitHoldings},
		{"rabbitmq4", "guest:guest@", rabbit, rabbitHoldings},
		{"activemq", "", []door{mqttDoor, stompDoor}, activeMQHoldings},
	} {
		t.Run(c.name, func(t *testing.T) {
			var p *Peer
			if c.name == "mosquitto" {
				p = ownPeer(t, mosquitto("/usr/sbin/mosquitto", "allow_anonymous true\npersistence true\n", false))
			} else {
				p = peer(t, c.name)
			}
			before := c.holdings(t, p)
			var all sync.WaitGroup
			defer all.Wait()
			for i, d := range c.doors {
				// Signals are caught in one place for all protocols, so a peer's doors share them out.
				endings := []os.Signal{nil}
				signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}
				for n := i; n < max(len(signals), len(c.doors)); n += len(c.doors) {
					endings = append(endings, signals[n%len(signals)])
				}
				url, recording := d.scheme+"://"+c.login+p.Addr(d.scheme)+d.query, hoardingRecording(t, d)
				for _, ending := range endings {
					all.Go(func() { everyCommand(t, d, url, recording, ending) })
				}
			}
			all.Wait()
			added := func() []string {
				return slices.DeleteFunc(c.holdings(t, p), func(item string) bool { return slices.Contains(before, item) })
			}
			left := added()
			if len(left) > 0 { // a broker takes a moment to remove what goes with a connection
				time.Sleep(3 * time.Second)
				left = added()
			}
			if len(left) > 0 {
				t.Errorf("%d left behind:\n%s", len(left), strings.Join(left[:min(len(left), 40)], "\n"))
			}
		})
	}
}

// everyCommand runs each to its end or, with a signal, for long enough to be in the thick of it.
func everyCommand(t *testing.T, d door, url, recording string, ending os.Signal) {
	length, run, fuzz, speed := "300ms", []string{"--only", d.specs}, []string{"--cases", "200"}, "10"
	if ending != nil {
		length, run, fuzz, speed = "1m", nil, nil, "0.2"
	}
	profile := writeFile(t, "profile.yaml", "timing: {patience: 8s, quiet: 400ms}")
	out := func(args ...string) []string { return append(args, "-p", profile, "--out", t.TempDir()) }
	for _, args := range [][]string{
		append(out("run", url), run...),
		{"probe", url},
		append(out("fuzz", url, "-j", "8", "--seed", fmt.Sprint(rand.Uint32())), fuzz...),
		out("replay", recording, url, "--speed", speed),
		out("sim", hoardingFleet(t, d, length), url),
		out("bench", url, "--time", length, "--rate", "200", "--qos", "1"),
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
		var output bytes.Buffer
		cmd := exec.CommandContext(ctx, binary, args...)
		cmd.Stdout, cmd.Stderr = &output, &output
		began := time.Now()
		if err := cmd.Start(); err != nil {
			t.Error(err)
		} else if ending != nil {
			time.AfterFunc(time.Second+rand.N(time.Second/2), func() { _ = cmd.Process.Signal(ending) })
		}
		_ = cmd.Wait() // a verdict is not the point
		cancel()
		t.Logf("%s %s, %v: %v after %.1f s", args[0], url, ending, cmd.ProcessState, time.Since(began).Seconds())
		for _, line := range regexp.MustCompile(`.*(clean-up|may be left).*`).FindAllString(output.String(), 3) {
			t.Log(line)
		}
		if code := cmd.ProcessState.ExitCode(); code == 2 || code < 0 {
			t.Errorf("%v ended with %v:\n%.500s", args, cmd.ProcessState, &output)
		}
	}
}

// hoardingRecording is a capture of a fleet that dies before it has cleaned up, taken against our own gateway.
func hoardingRecording(t *testing.T, d door) string {
	server := strings.TrimSuffix(strings.TrimPrefix(serve(t, "--gateway", d.scheme+"://127.0.0.1:0")[0], d.scheme+"://"), "/")
	record := recordTCP
	if d.scheme == "coap" {
		record = recordUDP
	}
	port := map[string]int{"mqtt": 1883, "stomp": 61613, "amqp": 5672, "coap": 5683}[d.scheme]
	rec := record(t, server, loopback(port))
	cmd := exec.Command(binary, "sim", hoardingFleet(t, d, "1m"), d.scheme+"://"+rec.Addr+d.query, "--out", t.TempDir())
	stdout, err := cmd.StdoutPipe()
	must(t, err, cmd.Start())
	_, err = bufio.NewReader(stdout).ReadString('\n') // it says when it starts
	time.Sleep(500 * time.Millisecond)
	must(t, err, cmd.Process.Kill())
	_ = cmd.Wait()
	return rec.save(t, fmt.Sprint("hoarding-", rand.Uint32()))
}

// mosquittoHoldings are the texts in its store, which has the sessions, their messages and the retained ones.
func mosquittoHoldings(t *testing.T, p *Peer) []string {
	_ = os.Remove(p.Path("mosquitto.db"))
	must(t, p.processes[0].Process.Signal(syscall.SIGUSR1))
	for range 1000 {
		if store, err := os.ReadFile(p.Path("mosquitto.db")); err == nil {
			return regexp.MustCompile(`[ -~]{8,}`).FindAllString(string(store), -1)
		}
		time.Sleep(20 * time.Millisecond)
	}
	t.Fatal("it did not save its store")
	return nil
}

// libcoapHoldings are the paths of its resources.
func libcoapHoldings(t *testing.T, p *Peer) []string {
	links, err := exec.Command(need(t, "coap-client-openssl"), "-B", "20", p.URL("coap")+"/.well-known/core").Output()
	must(t, err)
	return regexp.MustCompile(`<[^>]*>`).FindAllString(string(links), -1)
}

// rabbitHoldings are its queues, which MQTT's sessions are too, its exchanges, and its retained messages.
// It leaves out the type of queue that version 4 has for clean sessions: removing those is the broker's
// duty, they store nothing, and now and then it forgets one after a fuzz case.
func rabbitHoldings(t *testing.T, p *Peer) []string {
	list := exec.Command(p.Control, "eval", `
		Queues = [amqqueue:get_name(Q) || Q <- rabbit_amqqueue:list(), amqqueue:get_type(Q) =/= rabbit_mqtt_qos0_queue],
		Retained = [dets:foldl(fun(R, All) -> [element(2, R) | All] end, [], T) || T <- dets:all(), string:find(io_lib:format("~p", [T]), "retain") =/= nomatch],
		[io:format("~0p~n", [X]) || X <- Queues ++ rabbit_exchange:list_names() ++ lists:append(Retained)], ok.`)
	list.Env = p.Env
	output, err := list.CombinedOutput()
	if err != nil || !bytes.Contains(output, []byte("amq.topic")) {
		t.Fatalf("%v: %s", err, output)
	}
	return strings.Split(string(output), "\n")
}

// activeMQHoldings are the destinations of its queued and its retained messages. It has no way to list sessions
// without JMX, and it keeps every destination that was ever named, which no client can delete.
func activeMQHoldings(t *testing.T, p *Peer) []string {
	conn, err := net.Dial("tcp", p.Addr("stomp"))
	must(t, err)
	defer conn.Close()
	// Messages that are not acknowledged go back.
	_, err = io.WriteString(conn, "CONNECT\n\n\x00SUBSCRIBE\ndestination:/queue/>\nack:client\n\n\x00")
	must(t, err, conn.SetDeadline(time.Now().Add(time.Second)))
	retained, _ := exec.Command(need(t, "mosquitto_sub"), "-L", p.URL("mqtt")+"/#", "-W", "1", "-F", "retained %t").Output()
	must(t, conn.SetDeadline(time.Now().Add(200*time.Millisecond)))
	queued, _ := io.ReadAll(conn)
	if !bytes.HasPrefix(queued, []byte("CONNECTED")) {
		t.Fatalf("it answered %q", queued)
	}
	return regexp.MustCompile(`(?m)^(destination:|retained ).*`).FindAllString(string(retained)+string(queued), -1)
}
