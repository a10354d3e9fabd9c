package interop

import (
	"bufio"
	"fmt"
	"net"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/internal/netem/certs"
	"github.com/mqdrill/mqdrill/internal/reports/results"
)

// A message that does not come back is lost only once our patience has run out.
const stompPatience = "timing: {patience: 8s}\n"

func TestSTOMPRabbitMQ(t *testing.T) {
	for _, c := range []struct{ peer, scheme, known string }{
		{"rabbitmq3", "stomp", "stomp-rabbitmq"},
		{"rabbitmq3", "stomp+ws", "stomp-rabbitmq3-ws"},
		{"rabbitmq4", "stomp", "stomp-rabbitmq4-tcp"},
		{"rabbitmq4", "stomp+ws", "stomp-rabbitmq"},
	} {
		t.Run(c.peer+"-"+c.scheme, func(t *testing.T) {
			p := peer(t, c.peer)
			args := []string{"-p", writeFile(t, "p.yaml", stompPatience), c.scheme + "://guest:guest@" + p.Addr(c.scheme)}
			if c.known != "stomp-rabbitmq4-tcp" {
				args = withoutHistories(args...)
			}
			r := certify(t, c.known, 190, args...)
			list := exec.Command(p.Control, "list_queues", "--silent", "name")
			list.Env = p.Env
			queues, err := list.CombinedOutput()
			if err != nil {
				t.Fatalf("%v: %s", err, queues)
			}
			for queue := range stompQueues(t, r.Report, `destination="/queue/(\w+)"`) {
				if strings.Contains(string(queues), queue) {
					t.Errorf("the queue %s was left behind", queue)
				}
			}
		})
	}
}

func TestSTOMPActiveMQ(t *testing.T) {
	p := peer(t, "activemq")
	r := certify(t, "stomp-activemq", 175, "-p", writeFile(t, "p.yaml", stompPatience), p.URL("stomp"))
	conn, err := net.Dial("tcp", p.Addr("stomp"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	replies := bufio.NewReader(conn)
	ask := func(frame string) string {
		fmt.Fprint(conn, frame, "\n\n\x00")
		reply, _ := replies.ReadString(0)
		return reply
	}
	ask("CONNECT")
	// ActiveMQ makes any other kind of destination on first use, and says of a temporary one that it is gone.
	for queue := range stompQueues(t, r.Report, `(?:SEND|SUBSCRIBE).* destination="([^"]+)"`) {
		if !strings.HasPrefix(queue, "/temp-queue/") && !strings.Contains(ask("SEND\nreceipt:1\ndestination:"+queue), "does not exist") {
			t.Errorf("the destination %s was left behind", queue)
		}
	}
}

// stompQueues returns the names that a pattern finds in a run's transcripts.
func stompQueues(t *testing.T, r *results.Report, pattern string) map[string]bool {
	names, find := map[string]bool{}, regexp.MustCompile(pattern)
	for _, s := range r.Specs {
		for _, line := range s.Transcript {
			if m := find.FindStringSubmatch(line.Text); m != nil {
				names[m[1]] = true
			}
		}
	}
	if len(names) < 100 {
		t.Errorf("the transcripts name only %d destinations", len(names))
	}
	return names
}

const stompClient = "testdata/stomp_client.py"

// stompSlowStart leaves time for some 30 interpreters to start at once on a busy machine.
const stompSlowStart = "timing: {device_wait: 30s}\n"

func stompPython(t *testing.T) string {
	python := need(t, "/usr/bin/python3")
	need(t, "stomp") // the package's own command
	return python
}

func TestSTOMPPythonAgainstServe(t *testing.T) {
	python := stompPython(t)
	u, err := url.Parse(serve(t, "stomp://127.0.0.1:0")[0])
	if err != nil {
		t.Fatal(err)
	}
	for _, version := range []string{"1.0", "1.1", "1.2"} {
		out, err := exec.CommandContext(t.Context(), python, stompClient, version, u.Hostname(), u.Port(), "round-trip").CombinedOutput()
		if err != nil || !strings.Contains(string(out), "done") {
			t.Errorf("%s: %v\n%s", version, err, out)
		}
	}
}

func TestSTOMPPythonClient(t *testing.T) {
	python := stompPython(t)
	for version, minPass := range map[string]int{"1.0": 11, "1.1": 27, "1.2": 29} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			profile := strings.Replace(stompSlowStart, "timing: {", "timing: {patience: 10s, ", 1) // for the frame that it loses
			certify(t, "stomp-python", minPass, "-p", writeFile(t, "p.yaml", "%s", profile), "--listen", "stomp://127.0.0.1:0?version="+version,
				"--exec", fmt.Sprint(python, " ", stompClient, " ", version, " {host} {port} {action}"))
		})
	}
}

// stompKeys returns a certificate authority's file, and profiles for the side that listens and the side that connects.
func stompKeys(t *testing.T) (ca, listening, connecting string) {
	dir := t.TempDir()
	if err := certs.Write(dir); err != nil {
		t.Fatal(err)
	}
	ca = filepath.Join(dir, "ca.crt")
	return ca, writeFile(t, "listening.yaml", stompSlowStart+"tls: {cert: %q, key: %q}\n", filepath.Join(dir, "server.crt"), filepath.Join(dir, "server.key")),
		writeFile(t, "connecting.yaml", "tls: {ca: %q}\n", ca)
}

func TestSTOMPPythonClientOverTLS(t *testing.T) {
	t.Parallel()
	ca, listening, _ := stompKeys(t)
	certify(t, "stomp-python", 29, "-p", listening, "--listen", "stomps://127.0.0.1:0?version=1.2",
		"--exec", fmt.Sprint(stompPython(t), " ", stompClient, " 1.2 {host} {port} {action} ", ca))
}

// TestSTOMPServe runs the broker specs against the reference over real sockets, in each scheme.
func TestSTOMPServe(t *testing.T) {
	t.Parallel()
	_, listening, connecting := stompKeys(t)
	for _, u := range serve(t, "-p", listening, "stomp://127.0.0.1:0", "stomp+ws://127.0.0.1:0", "stomps://127.0.0.1:0", "stomp+wss://127.0.0.1:0") {
		if r := mqdrill(t, "run", "--strict", "-p", connecting, u); r.Code != 0 || r.Report.Result != results.Conformant {
			t.Errorf("exit code %d:\n%s", r.Code, r.Output)
		}
	}
}
