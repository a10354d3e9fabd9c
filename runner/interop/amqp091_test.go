package interop

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/reports"
)

const amqp091Only = "?version=0-9-1"

// amqp091Control runs rabbitmqctl.
func amqp091Control(t *testing.T, p *Peer, args ...string) string {
	t.Helper()
	cmd := exec.Command(p.Control, append([]string{"--quiet"}, args...)...)
	cmd.Env = p.Env
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("rabbitmqctl %v: %v\n%s", args, err, out)
	}
	return string(out)
}

// amqp091Tidy checks that no queue or exchange of a run is left. Other tests use the same broker, so it goes by the run's own prefix.
func amqp091Tidy(t *testing.T, p *Peer, r result) {
	t.Helper()
	var prefix string
	for _, s := range r.Report.Specs {
		for _, line := range s.Transcript {
			if _, name, ok := strings.Cut(line.Text, `queue="mqd`); ok {
				prefix = "mqd" + name[:5]
			}
		}
	}
	if prefix == "" {
		t.Fatal("no transcript names a queue")
	}
	names := amqp091Control(t, p, "eval", `[rabbit_amqqueue:list_names(), rabbit_exchange:list_names()].`)
	if !strings.Contains(names, "amq.direct") || strings.Contains(names, prefix) {
		t.Errorf("want the standard exchanges, and nothing under %s:\n%s", prefix, names)
	}
}

func TestAMQP091RabbitMQ(t *testing.T) {
	for _, c := range []struct {
		name, peer, query string
		minPass           int
	}{
		{"rabbitmq3", "rabbitmq3", amqp091Only, 243},
		{"rabbitmq4", "rabbitmq4", amqp091Only, 241},
		{"rabbitmq4-strict", "rabbitmq4", "?dialect=strict", 217},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := peer(t, c.peer)
			args := []string{"amqp://guest:guest@" + p.Addr("amqp") + c.query}
			if c.name != "rabbitmq4" {
				args = withoutHistories(args...)
			}
			amqp091Tidy(t, p, certify(t, "amqp091-"+c.name, c.minPass, args...))
		})
	}
}

func TestAMQP091RabbitMQOverTLS(t *testing.T) {
	p := peer(t, "rabbitmq4")
	profile := writeFile(t, "profile.yaml", "tls: {ca: %s}\n", p.Path("ca.crt"))
	certify(t, "amqp091-rabbitmq4", 241, withoutHistories("-p", profile, "amqps://guest:guest@"+p.Addr("amqps")+amqp091Only)...)
}

// The specs that a URL alone cannot run: virtual hosts, and a restart.
func TestAMQP091RabbitMQWithProfile(t *testing.T) {
	t.Parallel()
	p := ownPeer(t, recipes["rabbitmq4"])
	amqp091Control(t, p, "add_vhost", "second")
	amqp091Control(t, p, "add_vhost", "denied")
	amqp091Control(t, p, "set_permissions", "-p", "second", "guest", ".*", ".*", ".*")
	control := "env '" + strings.Join(p.Env, "' '") + "' " + p.Control
	profile := writeFile(t, "profile.yaml", "fixtures: {second_vhost: second, denied_vhost: denied}\nhooks:\n  restart: %q\n",
		control+" stop_app && "+control+" start_app")
	r := certify(t, "amqp091-rabbitmq4-profile", 2, "-p", profile, "--only", "*vhost*", "--only", "*/restart/*",
		"amqp://guest:guest@"+p.Addr("amqp")+amqp091Only)
	for _, requirement := range r.Report.Requirements {
		if requirement.Verdict == reports.Fail && requirement.ID != "AMQP091-exchange.declare-2" {
			t.Errorf("%s fails too", requirement.ID)
		}
	}
}

func TestAMQP091Serve(t *testing.T) {
	t.Parallel()
	for _, query := range []string{amqp091Only, "?dialect=strict"} {
		url := serve(t, "amqp://127.0.0.1:0"+query)[0]
		address, _, _ := strings.Cut(url, "?")
		mqdrill(t, "run", "--strict", address+query).wantPasses(t, 245)
	}
}
