package runner_test

import (
	"maps"
	"net"
	"slices"
	"strconv"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

func TestAPoolOfClientIDsIsAllThatSpecsUse(t *testing.T) {
	t.Parallel()
	suite, _ := protocols.Lookup("mqtt311")
	spec := spectest.Find(suite, "stream/split-in-length") // it has two clients
	for pool, want := range map[string]reports.Verdict{"[one, two]": reports.Pass, "[one]": reports.Skip} {
		target := protocols.ReferenceTarget(spec)
		target.Profile, _ = protocols.ParseProfile("limits: {client_id_pool: " + pool + "}")
		o := specs.Job{Spec: spec, Target: target}.Run(t.Context())
		used := map[string]bool{}
		for _, e := range o.Trace.Events {
			packet, _ := mqtt.V311.Decode(codec.Client, e.Data)
			if connect, ok := packet.(*mqtt.Connect); ok && e.Kind == netem.Packet {
				used[connect.ClientID] = true
			}
		}
		if got := slices.Sorted(maps.Keys(used)); o.Verdict != want || !slices.Equal(got, target.Profile.Limits.ClientIDPool) {
			t.Errorf("with %s: %s, by %v", pool, spectest.Explain(o), got)
		}
	}
}

func TestEachHelloComesFromTheSourcePort(t *testing.T) {
	t.Parallel()
	listen := func() *net.UDPConn {
		socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = socket.Close() })
		return socket
	}
	server, spare := listen(), listen()
	port := spare.LocalAddr().(*net.UDPAddr).Port
	_ = spare.Close()
	profile, _ := protocols.ParseProfile("limits: {source_port: " + strconv.Itoa(port) + "}")
	targets, err := protocols.ParseURL("coap://"+server.LocalAddr().String(), profile)
	if err != nil {
		t.Fatal(err)
	}
	knock := targets[0].HelloSpec()
	knock.Body = func(s *specs.Session) {
		s.Dial("client", specs.NewMailbox(s, func(b []byte) ([]byte, error) { return b, nil })).Send([]byte{0x40, 0, 0, 1})
	}
	for range 2 {
		if o := (specs.Job{Spec: knock, Target: targets[0]}).Run(t.Context()); o.Err() != nil {
			t.Fatal(o.Err())
		}
		if _, from, _ := server.ReadFromUDP(make([]byte, 8)); from.Port != port {
			t.Errorf("a datagram came from %v, and not from port %d", from, port)
		}
	}
}
