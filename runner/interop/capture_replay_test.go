package interop

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/mqdrill/mqdrill/internal/reports/results"
)

// replaysAlike checks a recording, and replays it against the program that it was taken from.
func replaysAlike(t *testing.T, file, url string, leastPackets int) {
	t.Helper()
	if r := mqdrill(t, "check", file); r.Report == nil || r.Report.Stats.Cases < leastPackets {
		t.Errorf("check: exit %d:\n%s", r.Code, r.Output)
	}
	for _, flags := range [][]string{nil, {"--speed", "1"}, {"--net", "lossy"}} {
		r := mqdrill(t, append([]string{"replay", file, url, "--recorded-credentials"}, flags...)...)
		// The program's violations are for its own tests to list.
		differs := func(f results.Finding) bool { return f.Kind == "difference" }
		if r.Code > 1 || slices.ContainsFunc(r.Report.Findings, differs) || len(r.Report.Problems) > 0 ||
			r.Report.Stats.Cases < leastPackets || strings.Contains(r.Output, "clean-up failed") {
			t.Fatalf("replay %v: exit %d:\n%s", flags, r.Code, r.Output)
		}
	}
}

func TestReplayMosquitto(t *testing.T) {
	t.Parallel()
	p := ownPeer(t, recipes["mosquitto"])
	rec := recordTCP(t, p.Addr("mqtt"), "127.0.0.1:1883")
	command := func(addr, line string) *exec.Cmd {
		_, port, _ := net.SplitHostPort(addr)
		words := strings.Fields(line)
		return exec.Command(need(t, "mosquitto_"+words[0]), append(words[1:], "-h", "127.0.0.1", "-p", port)...)
	}
	// A session that is resumed, a retained message and a will, across both versions.
	for _, line := range []string{
		"sub -V 5 -i dashboard -c -x 600 -q 2 -t plant/# -E",
		"pub -V 311 -i sensor -q 2 -t plant/temperature -m 21.5 -r --will-topic plant/gone --will-payload sensor",
		"pub -V 5 -q 1 -t plant/pressure -m 1013 -D publish user-property unit hPa -D publish response-topic plant/answers",
		"sub -V 5 -i dashboard -c -x 600 -q 2 -t plant/pressure -C 2 -W 20",
		"sub -V 311 -i late -q 1 -t plant/+ -C 1 -W 20",
	} {
		must(t, command(rec.Addr, line).Run())
	}
	replaysAlike(t, rec.save(t, "mosquitto"), p.URL("mqtt"), 30)

	left, _ := command(p.Addr("mqtt"), "sub -t # -v -W 1").Output()
	if string(left) != "plant/temperature 21.5\n" {
		t.Errorf("retained after the replays: %q", left)
	}
}

func TestReplayLibcoap(t *testing.T) {
	t.Parallel()
	p := ownPeer(t, recipes["libcoap"])
	rec := recordUDP(t, p.Addr("coap"), "127.0.0.1:5683")
	client := func(addr, path string, flags ...string) string {
		out, err := exec.Command(need(t, "coap-client-openssl"), append(append(flags, "-B", "20"), "coap://"+addr+path)...).Output()
		must(t, err)
		return string(out)
	}
	client(rec.Addr, "/example_data", "-b", "256")
	client(rec.Addr, "/absent")
	client(rec.Addr, "/async?1")
	client(rec.Addr, "/time", "-s", "2")
	client(rec.Addr, "/setting", "-m", "put", "-e", "recorded")
	client(rec.Addr, "/setting")
	file := rec.save(t, "libcoap")

	client(p.Addr("coap"), "/setting", "-m", "put", "-e", "live")
	replaysAlike(t, file, p.URL("coap"), 20)
	if got := client(p.Addr("coap"), "/setting"); !strings.HasPrefix(got, "live") {
		t.Errorf("the replay changed a resource to %q", got)
	}
	client(p.Addr("coap"), "/setting", "-m", "delete")
	if r := mqdrill(t, "replay", file, p.URL("coap"), "--verbatim", "--flow", "5,6"); r.Code != 0 || !strings.HasPrefix(client(p.Addr("coap"), "/setting"), "recorded") {
		t.Errorf("--verbatim: exit %d:\n%s", r.Code, r.Output)
	}
}

func TestReplayAMQP091(t *testing.T) {
	t.Parallel()
	p := peer(t, "rabbitmq3")
	rec := recordTCP(t, p.Addr("amqp"), "127.0.0.1:5672")
	conn, err := amqp091.Dial("amqp://guest:guest@" + rec.Addr)
	must(t, err)
	ch, err := conn.Channel()
	must(t, err)
	generated, errGenerated := ch.QueueDeclare("", false, true, true, false, nil)
	_, errNamed := ch.QueueDeclare("orders", false, false, false, false, nil)
	must(t, errGenerated, errNamed, ch.QueueBind(generated.Name, "plant.#", "amq.topic", false, nil), ch.Confirm(false))
	deliveries, err := ch.Consume(generated.Name, "", false, false, false, false, nil)
	must(t, err)
	for i := range 3 {
		confirmation, err := ch.PublishWithDeferredConfirm("amq.topic", "plant.a", true, false,
			amqp091.Publishing{ReplyTo: generated.Name, Headers: amqp091.Table{"n": int32(i)}, Body: fmt.Append(nil, "reading ", i)})
		must(t, err)
		confirmation.Wait()
		must(t, (<-deliveries).Ack(false))
	}
	confirmation, err := ch.PublishWithDeferredConfirm("", "orders", false, false, amqp091.Publishing{Body: []byte("order")})
	must(t, err)
	confirmation.Wait()
	got, _, err := ch.Get("orders", false)
	must(t, err, got.Ack(false))
	if _, err := ch.QueueDeclarePassive("absent", false, false, false, false, nil); err == nil {
		t.Fatal("the queue exists")
	}
	must(t, conn.Close())
	replaysAlike(t, rec.save(t, "rabbitmq-amqp091"), p.URL("amqp"), 50)
}

func TestReplayAMQP10(t *testing.T) {
	t.Parallel()
	for name, login := range map[string]amqp10.SASLType{"rabbitmq3": amqp10.SASLTypePlain("guest", "guest"), "proton": amqp10.SASLTypeAnonymous()} {
		t.Run(name, func(t *testing.T) {
			p := peer(t, name)
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()
			rec := recordTCP(t, p.Addr("amqp"), "127.0.0.1:5672")
			conn, err := amqp10.Dial(ctx, "amqp://"+rec.Addr, &amqp10.ConnOptions{SASLType: login})
			must(t, err)
			session, err := conn.NewSession(ctx, nil)
			must(t, err)
			sender, errSender := session.NewSender(ctx, "/queue/readings", nil)
			receiver, errReceiver := session.NewReceiver(ctx, "/queue/readings", nil)
			must(t, errSender, errReceiver)
			for i := range 3 {
				m := amqp10.NewMessage(fmt.Append(nil, "reading ", i))
				m.Properties, m.ApplicationProperties = &amqp10.MessageProperties{ReplyTo: new("/queue/answers")}, map[string]any{"n": int32(i)}
				must(t, sender.Send(ctx, m, nil))
				got, err := receiver.Receive(ctx, nil)
				must(t, err)
				must(t, receiver.AcceptMessage(ctx, got))
			}
			must(t, conn.Close()) // RabbitMQ 3 does not always answer the end of a session
			replaysAlike(t, rec.save(t, name+"-amqp10"), p.URL("amqp"), 20)
		})
	}
}

func TestReplaySTOMP(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"rabbitmq3", "activemq"} {
		t.Run(name, func(t *testing.T) {
			p := peer(t, name)
			rec := recordTCP(t, p.Addr("stomp"), "127.0.0.1:61613")
			conn, err := net.Dial("tcp", rec.Addr)
			must(t, err)
			must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
			in := bufio.NewReader(conn)
			call := func(format string, args ...any) string {
				_, errSend := fmt.Fprintf(conn, format+"\x00", args...)
				answer, errRead := in.ReadString(0)
				must(t, errSend, errRead)
				return answer
			}
			call("CONNECT\naccept-version:1.1,1.2\nhost:/\nlogin:guest\npasscode:guest\n\n")
			call("SUBSCRIBE\nid:0\ndestination:/queue/jobs\nack:client-individual\nreceipt:subscribed\n\n")
			for i := range 3 {
				message := call("SEND\ndestination:/queue/jobs\nunit:hPa\n\njob %d", i)
				call("ACK\nid:%s\nreceipt:%d\n\n", regexp.MustCompile(`\nack:(.*)`).FindStringSubmatch(message)[1], i)
			}
			call("DISCONNECT\nreceipt:bye\n\n")
			must(t, conn.Close())
			replaysAlike(t, rec.save(t, name+"-stomp"), p.URL("stomp"), 18)
		})
	}
}
