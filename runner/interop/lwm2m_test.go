package interop

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	format "github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	peers "github.com/mqdrill/mqdrill/internal/sim/lwm2m"
	"github.com/mqdrill/mqdrill/internal/specs/evidence"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs/lwm2m"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

// lwm2mNode returns the command that runs lwm2m-node-lib. The library is AGPL, so it runs only as a process
// of its own, and it binds every interface, so it runs only where loopback is the only one.
func lwm2mNode(t *testing.T) []string {
	interfaces, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			t.Skip("lwm2m-node-lib binds every interface; `make interop` gives it a network of its own")
		}
	}
	modules := filepath.Join(condaPrefix, "npm/node_modules")
	if _, err := os.Stat(filepath.Join(modules, "lwm2m-node-lib")); err != nil && os.Getenv("CI") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skipf("%v; .ci/run installs it", err)
	}
	script, _ := filepath.Abs("testdata/lwm2m_peer.js")
	return []string{"env", "NODE_PATH=" + modules, need(t, "node"), "--no-warnings", script}
}

func TestLwM2MNodeServer(t *testing.T) {
	t.Parallel()
	node := lwm2mNode(t)
	p := ownPeer(t, func(t testing.TB, p *Peer) {
		p.spawn(t, nil, node[0], append(node[1:], "server", fmt.Sprint(p.port("lwm2m")))...)
		p.await(t, "listening")
	})
	profile := writeFile(t, "server.yaml", "product: {name: lwm2m-node-lib server}\ntiming: {patience: 6s}\nfixtures: {lwm2m_version: '1.0', lwm2m_observed: /3/0/9 /3/0/0}")
	certify(t, "lwm2m-node-server", 15, p.URL("lwm2m"), "-p", profile)
}

func TestLwM2MNodeClient(t *testing.T) {
	t.Parallel()
	node := lwm2mNode(t)
	profile := writeFile(t, "client.yaml", "product: {name: lwm2m-node-lib client}\ntiming: {patience: 6s, device_wait: 30s}\nfixtures: {lwm2m_integer: /32769/0/1, lwm2m_allow_writes: true}")
	args := []string{"--listen", "lwm2m://127.0.0.1:0", "-p", profile, "-j", "12", "--exec", strings.Join(node, " ") + " client {host} {port} {action}"}
	// The library lacks what these need, and each would start Node.js to find that out.
	for _, glob := range strings.Fields(`bootstrap* composite* create* delete* firmware* queue* send* types* disable reboot factory-reset
		formats/*cbor formats/*json formats/tlv formats/tlv-object formats/tlv-long* formats/tlv-multiple
		loss/*twice loss/firmware* loss/update* notify/default* objects/access* objects/conn* objects/firmware objects/location objects/stat*
		notify/below* read/multiple read/*instance-* discover/d* write/partial write/replace write/wrong-type-kept
		write/unknown-resource update/lifetime update/objects observe/attributes notify/confirmable register/alternate-path read/resource-instance
		discover/instance-links attributes/lt* attributes/step* formats/text-supported formats/senml* formats/opaque* authorization/write-object authorization/delete-object`) {
		args = append(args, "--skip", "lwm2m/client/"+glob)
	}
	certify(t, "lwm2m-node-client", 38, args...)
}

// TestLwM2MServe runs the specs of servers against the reference over real sockets.
func TestLwM2MServe(t *testing.T) {
	t.Parallel()
	const fixtures = "fixtures: {lwm2m_version: '1.2', lwm2m_observed: /3/0/9 /3/0/0%s}\n"
	for scheme, text := range map[string]string{
		"lwm2m":  fmt.Sprintf(fixtures, ""),
		"lwm2ms": fmt.Sprintf(fixtures, ", lwm2m_endpoint: meter") + "tls: {psk_identity: meter1, psk: sesame}",
	} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			profile := writeFile(t, "profile.yaml", "%s", text)
			u := serve(t, scheme+"://127.0.0.1:0", "-p", profile)[0]
			for _, role := range []string{"server", "bootstrap"} {
				if r := mqdrill(t, "run", "--strict", u+"?role="+role, "-p", profile); r.Code != 0 || r.Report.Result != results.Conformant {
					t.Errorf("exit code %d:\n%s", r.Code, r.Output)
				}
			}
		})
	}
}

// TestLwM2MLastingDevice judges a client that nobody restarts between specs, as on a bench.
func TestLwM2MLastingDevice(t *testing.T) {
	t.Parallel()
	e := netem.Endpoint{Transport: netem.UDP, Address: loopback(freePort())}
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		loop := netem.NewReal(ctx)
		defer loop.Close()
		env := &sim.Env{Clock: loop, Rand: rand.New(rand.NewPCG(1, 2)), Settings: map[string]string{"ack_timeout": "1s"}}
		peers.Reference.StartClient(env, func(h netem.Handler) netem.Port {
			c := netem.Sockets{Loop: loop}.Dial(e, format.UDP)
			c.Handle(h)
			return c
		}, peers.Register)
		loop.Run(netem.Forever, nil)
	}()
	defer func() { stop(); <-stopped }()
	profile := writeFile(t, "device.yaml", "%s", lwm2m.Suite.ReferenceProfile)
	args := []string{"run", "-v", "--strict", "--listen", "lwm2m://" + e.Address, "-p", profile}
	chosen := []string{"read/instance", "write/partial", "notify/gt", "create", "loss/update-lost", "update/lifetime", "bootstrap/discover", "bootstrap/finish", "reboot", "delete"}
	for _, id := range chosen {
		args = append(args, "--only", "lwm2m/client/"+id)
	}
	r := mqdrill(t, args...)
	if r.Code != 0 || strings.Count(r.Output, "pass  lwm2m/") != len(chosen) {
		t.Errorf("exit code %d:\n%s", r.Code, r.Output)
	}
}

// TestLwM2MInWireshark has tshark read the traffic of each spec that breaks no rule on purpose.
func TestLwM2MInWireshark(t *testing.T) {
	t.Parallel()
	tshark := need(t, "tshark")
	var all strings.Builder // a pcapng file may hold several sections
	for _, spec := range protocols.Specs(lwm2m.Suite) {
		if !strings.HasSuffix(spec.ID, "/coap/malformed") {
			if err := evidence.WriteCapture(spectest.Run(spec), &all); err != nil {
				t.Fatal(err)
			}
		}
	}
	file := writeFile(t, "all.pcapng", "%s", all.String())
	out, err := exec.CommandContext(t.Context(), tshark, "-r", file, "-Y", "udp", "-T", "fields", "-e", "frame.protocols", "-e", "_ws.malformed", "-e", "_ws.col.Info").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		if !strings.Contains(line, ":coap") || strings.Contains(strings.ToLower(line), "malformed") {
			t.Error(line)
		}
	}
	for _, dissector := range []string{":lwm2mtlv", ":cbor", ":json"} {
		if !strings.Contains(string(out), dissector) {
			t.Errorf("no frame was read as %s", dissector)
		}
	}
	t.Logf("%d frames", strings.Count(string(out), "\n"))
}
