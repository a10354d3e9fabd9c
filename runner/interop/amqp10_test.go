package interop

import (
	"os/exec"
	"strings"
	"testing"
)

const amqp10Only = "?version=1.0"

func TestAMQP10RabbitMQ(t *testing.T) {
	for _, c := range []struct {
		name, user string
		minPass    int
	}{{"rabbitmq3", "", 109}, {"rabbitmq4", "guest:guest@", 137}} {
		t.Run(c.name, func(t *testing.T) {
			p := peer(t, c.name)
			args := []string{"amqp://" + c.user + p.Addr("amqp") + amqp10Only}
			if c.name == "rabbitmq3" {
				args = withoutHistories(args...)
			}
			r := certify(t, "amqp10-"+c.name, c.minPass, args...)

			// Other tests use the same broker, so only this run's prefix counts.
			var prefix string
			for _, line := range r.Report.Specs[0].Transcript {
				if _, rest, ok := strings.Cut(line.Text, `"/queue/`); ok {
					prefix = rest[:len("mqd12345")]
				}
			}
			list := exec.Command(p.Control, "--quiet", "eval", "rabbit_amqqueue:list_names().")
			list.Env = p.Env
			if queues, err := list.CombinedOutput(); err != nil || prefix == "" || strings.Contains(string(queues), prefix) {
				t.Errorf("want no queue left under %q: %v\n%s", prefix, err, queues)
			}
		})
	}
}

func TestAMQP10RabbitMQKeepsDurableMessages(t *testing.T) {
	p := ownPeer(t, recipes["rabbitmq4"])
	control := "env '" + strings.Join(p.Env, "' '") + "' " + p.Control
	profile := writeFile(t, "profile.yaml", "tls: {ca: %s}\nhooks:\n  restart: %q\n", p.Path("ca.crt"), control+" stop_app && "+control+" start_app")
	mqdrill(t, "run", "-p", profile, "--only", "amqp10/header/durable", "amqps://guest:guest@"+p.Addr("amqps")+amqp10Only).wantPasses(t, 1)
}

func TestAMQP10Proton(t *testing.T) {
	t.Parallel()
	certify(t, "amqp10-proton", 108, withoutHistories(peer(t, "proton").URL("amqp")+amqp10Only)...)
}

func TestAMQP10Serve(t *testing.T) {
	t.Parallel()
	mqdrill(t, "run", "--strict", amqp10Served(t, "")+amqp10Only).wantPasses(t, 188)
}
