package secure_test

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pion/dtls/v3"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/coap"
	"github.com/mqdrill/mqdrill/specs/internal/secure"
	"github.com/mqdrill/mqdrill/specs/lwm2m"
	"github.com/mqdrill/mqdrill/specs/mqttsn"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

const key = "tls: {psk_identity: me, psk: sesame}\n"

func target(t *testing.T, url, profile string) *specs.Target {
	p, err := protocols.ParseProfile(profile)
	if err != nil {
		t.Fatal(err)
	}
	targets, err := protocols.ParseURL(url, p)
	if err != nil {
		t.Fatal(err)
	}
	return targets[0]
}

// serve runs a suite's reference server on our DTLS listener until the test ends, and returns its address.
func serve(t *testing.T, suite *specs.Suite) string {
	own := target(t, suite.Schemes[1].Name+"://127.0.0.1:1", key)
	own.Endpoint.Address, own.Endpoint.ConnectionIDs = "127.0.0.1:0", true
	address := make(chan string)
	go func() {
		loop := netem.NewReal(t.Context())
		defer loop.Close()
		server := suite.Reference.NewServer(own.Env(loop, rand.New(rand.NewPCG(1, 2))))
		l, err := netem.Sockets{Loop: loop}.Listen(own.Endpoint, own.Scheme.Format, func(c *netem.Conn) { c.Handle(server.Accept(c)) })
		if err != nil {
			panic(err)
		}
		defer l.Close()
		address <- l.Addr().String()
		loop.Run(netem.Forever, nil)
	}()
	return <-address
}

func secureSpecs(t *specs.Target) []*specs.Spec {
	return slices.DeleteFunc(t.Specs(), func(s *specs.Spec) bool { return !s.Secure })
}

// device is a suite's reference client, which starts again once if its connection is closed.
type device struct {
	netem.Handler
	again func()
}

func (d device) Closed(error) { d.again() }

func runDevice(ctx context.Context, own *specs.Target, address string) {
	loop := netem.NewReal(ctx)
	defer loop.Close()
	e := own.Endpoint
	e.Address, e.Sessions, e.ConnectionIDs, e.HandshakeTime = address, new(secure.KeptSession), true, time.Minute
	var conns []*netem.Conn
	var start func()
	start = func() {
		env := own.Env(loop, rand.New(rand.NewPCG(1, 2)))
		env.Login.ClientID, env.Out = "device", io.Discard
		own.Suite.Reference.StartClient(env, func(h netem.Handler) netem.Port {
			conn := netem.Sockets{Loop: loop}.Dial(e, own.Scheme.Format)
			conns = append(conns, conn)
			conn.Handle(device{h, func() {
				if len(conns) == 1 && conn.Opened() {
					start()
				}
			}})
			return conn
		}, own.Suite.Actions[0].Name)
	}
	start()
	loop.Run(netem.Forever, nil)
	for _, conn := range conns {
		conn.Discard()
	}
}

// run runs a spec of servers against an address, or one of clients against a device. route says how the client reaches the server.
func run(t *testing.T, spec *specs.Spec, server, timing string, route func(server string) string) *specs.Outcome {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	scheme := spec.Schemes[0] + "://"
	job := specs.Job{Spec: spec, Seed: 1, Prefix: greet.NewPrefix()}
	if spec.Side == codec.Server {
		job.Target = target(t, scheme+route(server), key+timing)
		return job.Run(ctx)
	}
	job.Target = target(t, scheme+"127.0.0.1:1", key+timing)
	job.Target.Side, job.Target.Endpoint.Address = codec.Client, "127.0.0.1:0"
	job.Announce = func(text string) {
		go runDevice(ctx, job.Target, route(regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(text)))
	}
	return job.Run(ctx)
}

func directly(server string) string { return server }

func dtlsSpecs(suite *specs.Suite) []*specs.Spec {
	return slices.DeleteFunc(protocols.AllSpecs(suite), func(s *specs.Spec) bool { return !s.Secure || !strings.Contains(s.ID, "/dtls/") })
}

func TestOurListenersAndClientsPass(t *testing.T) {
	t.Parallel()
	var wg sync.WaitGroup
	for _, suite := range []*specs.Suite{coap.Suite, lwm2m.Suite, mqttsn.Suite} {
		server := serve(t, suite)
		for _, spec := range dtlsSpecs(suite) {
			wg.Go(func() {
				o := run(t, spec, server, "timing: {quiet: 300ms, patience: 3s, device_wait: 3s}", directly)
				if o.Verdict != reports.Pass { // only a starved machine needs the longer times
					o = run(t, spec, server, "timing: {quiet: 2s, patience: 15s, device_wait: 15s}", directly)
				}
				if o.Verdict != reports.Pass || o.CleanUpErr != nil {
					t.Error(spectest.Explain(o), o.CleanUpErr)
				}
			})
		}
	}
	wg.Wait()
}

// withoutCookies returns the address of a server that shakes hands once, and asks for no cookie.
func withoutCookies(t *testing.T) string {
	l, err := dtls.ListenWithOptions("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}, dtls.WithInsecureSkipVerifyHello(true),
		dtls.WithCipherSuites(dtls.TLS_PSK_WITH_AES_128_CCM_8), dtls.WithPSK(func([]byte) ([]byte, error) { return []byte("sesame"), nil }))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		if conn, err := l.Accept(); err == nil {
			_, _ = conn.Read(make([]byte, 1))
			_ = conn.Close()
		}
	}()
	return l.Addr().String()
}

func TestEveryDTLSSpecIsSeenToFail(t *testing.T) {
	t.Parallel()
	server, all, unseen := serve(t, coap.Suite), dtlsSpecs(coap.Suite), dtlsSpecs(coap.Suite)
	var wg sync.WaitGroup
	try := func(name, id, requirement string, route func(string) string) {
		named := func(s *specs.Spec) bool { return s.ID == id }
		unseen = slices.DeleteFunc(unseen, named)
		wg.Go(func() {
			var o *specs.Outcome
			// Only a starved machine needs the longer times.
			for _, timing := range []string{"timing: {patience: 2s, quiet: 300ms, device_wait: 2s}", "timing: {patience: 10s, quiet: 2s, device_wait: 10s}"} {
				o = run(t, all[slices.IndexFunc(all, named)], server, timing, route)
				if len(o.Failures) == 1 && strings.TrimPrefix(o.Failures[0].Requirement, "RFC6347-") == requirement {
					return
				}
			}
			t.Errorf("a target that %s should break %s: %s", name, requirement, spectest.Explain(o))
		})
	}
	for side, faults := range map[codec.Side][]fault{codec.Server: serverFaults, codec.Client: clientFaults} {
		prefix := [...]string{codec.Server: "coap/dtls/", codec.Client: "coap/client/dtls/"}[side]
		for _, f := range faults {
			for slug, requirement := range f.breaks {
				try(f.name, prefix+slug, requirement, func(server string) string { return behind(t, server, side, f.defect) })
			}
		}
	}
	try("asks for no cookie", "coap/dtls/cookie", "4.2.1-1", func(string) string { return withoutCookies(t) })
	wg.Wait()
	for _, spec := range unseen {
		t.Errorf("no defect is aimed at %s", spec.ID)
	}
}
