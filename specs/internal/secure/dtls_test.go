package secure_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"net"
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
	own.Endpoint.Address = "127.0.0.1:0"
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

func run(ctx context.Context, t *specs.Target, spec *specs.Spec) *specs.Outcome {
	return specs.Job{Spec: spec, Target: t, Seed: 1, Prefix: greet.NewPrefix()}.Run(ctx)
}

func TestOurListenersPass(t *testing.T) {
	t.Parallel()
	var wg sync.WaitGroup
	for _, suite := range []*specs.Suite{coap.Suite, lwm2m.Suite, mqttsn.Suite} {
		ours := target(t, suite.Schemes[1].Name+"://"+serve(t, suite), key+"timing: {quiet: 300ms}")
		for _, spec := range secureSpecs(ours) {
			wg.Go(func() {
				o := run(t.Context(), ours, spec)
				if o.Verdict != reports.Pass { // as in a run, since a starved machine can spoil a measurement
					o = run(t.Context(), ours, spec)
				}
				if o.Verdict != reports.Pass || o.CleanUpErr != nil {
					t.Error(spectest.Explain(o), o.CleanUpErr)
				}
			})
		}
	}
	wg.Wait()
}

// faultyRelay makes a sound server look like one with a defect, to one client.
type faultyRelay struct {
	toClient, toServer func([]byte)
	seen               map[string]bool
	next               uint32 // the sequence number that the client's next record in the clear should have
	cookie, answer     []byte
	question           []byte
	deaf               bool
}

// again reports whether it has been asked about these bytes before.
func (r *faultyRelay) again(b ...[]byte) bool {
	id := string(bytes.Join(b, nil))
	seen := r.seen[id]
	r.seen[id] = true
	return seen
}

// A defect is shown each datagram, and reports true to swallow it.
type defect func(r *faultyRelay, from codec.Side, d []byte) bool

const clientHello, serverHello, helloVerifyRequest, clientKeyExchange = 1, 2, 3, 16

const fatalAlert = "\x15\xfe\xfd\x00\x00\x00\x00\x00\x00\x00\x20\x00\x02\x02\x14"

func inClear(d []byte) bool             { return d[0] == 22 && d[4] == 0 }
func is(d []byte, message byte) bool    { return inClear(d) && d[13] == message }
func isData(d []byte) bool              { return d[0] == 23 }
func sequence(d []byte) []byte          { return d[3:11] }
func hasCookie(clientHello []byte) bool { return clientHello[60] > 0 }

// afterAnAnswer returns a defect that acts on the client's application data, once the first has been answered.
func afterAnAnswer(act func(r *faultyRelay, d []byte) bool) defect {
	return func(r *faultyRelay, from codec.Side, d []byte) bool {
		return from == codec.Client && isData(d) && r.answer != nil && act(r, d)
	}
}

var defects = []struct {
	name   string
	defect defect
	breaks map[string]string // by spec
}{
	{"never resends", func(r *faultyRelay, from codec.Side, d []byte) bool {
		return from == codec.Server && (inClear(d) && r.again(d[13:14]) || d[0] == 20 && r.again(d[:1]))
	}, map[string]string{
		"lost-hello-verify-request": "4.2.4-1", "lost-server-hello": "4.2.4-1", "lost-last-flight": "4.2.4-2", "backoff": "4.2.4-3",
	}},
	{"gives up at a record out of turn", func(r *faultyRelay, from codec.Side, d []byte) bool {
		if from == codec.Client && d[4] == 0 {
			r.deaf = r.deaf || binary.BigEndian.Uint32(d[7:]) != r.next
			r.next++
		}
		return r.deaf
	}, map[string]string{
		"lost-client-hello": "4.2.4-1", "lost-cookie": "4.2.4-1", "lost-key-exchange": "4.2.4-1", "reordered-key-exchange": "4.2.4-1",
		"duplicated-client-hello": "4.2.4-1", "duplicated-cookie": "4.2.4-1",
	}},
	{"gives up at a second ClientKeyExchange", func(r *faultyRelay, from codec.Side, d []byte) bool {
		if from == codec.Client && is(d, clientKeyExchange) && !r.again(d[13:14]) {
			r.deaf = true // until a resend, which has a new sequence number, shows that there was no copy
			r.question = d
		} else if from == codec.Client && is(d, clientKeyExchange) && r.question != nil {
			r.deaf, r.question = bytes.Equal(d, r.question), nil
		}
		return r.deaf
	}, map[string]string{"duplicated-key-exchange": "4.2.4-1"}},
	{"takes no fragments", func(_ *faultyRelay, from codec.Side, d []byte) bool {
		return from == codec.Client && inClear(d) && !bytes.Equal(d[14:17], d[22:25])
	}, map[string]string{"fragments": "4.2.3-1", "overlapping-fragments": "4.2.3-1"}},
	{"gives up in place of resending", func(r *faultyRelay, from codec.Side, d []byte) bool {
		resend := from == codec.Server && is(d, serverHello) && r.again(d[13:14])
		if resend {
			r.toClient([]byte(fatalAlert))
		}
		return resend
	}, map[string]string{"backoff": "4.2.4-3"}},
	{"resends at once", func(r *faultyRelay, from codec.Side, d []byte) bool {
		if from == codec.Server && is(d, serverHello) {
			r.toClient(d)
			r.toClient(d)
		}
		return false
	}, map[string]string{"backoff": "4.2.4.1-1"}},
	{"does not back off", func(r *faultyRelay, from codec.Side, d []byte) bool {
		if from == codec.Server && is(d, serverHello) && r.again(d[13:14]) {
			time.AfterFunc(700*time.Millisecond, func() { r.toClient(d) })
		}
		return false
	}, map[string]string{"backoff": "4.2.4.1-1"}},
	{"takes any cookie", func(r *faultyRelay, from codec.Side, d []byte) bool {
		if from == codec.Server && is(d, helloVerifyRequest) {
			r.cookie = d[28:]
		} else if is(d, clientHello) && hasCookie(d) {
			copy(d[61:], r.cookie)
		}
		return false
	}, map[string]string{"wrong-cookie": "4.2.1-2"}},
	{"answers any record", afterAnAnswer(func(r *faultyRelay, _ []byte) bool {
		r.toClient(r.answer)
		return false
	}), map[string]string{"replayed-record": "4.1.2.6-1", "damaged-record": "4.1.2.6-2"}},
	{"counts a record before it checks it", afterAnAnswer(func(r *faultyRelay, d []byte) bool {
		return r.again(sequence(d))
	}), map[string]string{"damaged-record": "4.1.2.6-2"}},
	{"sends an alert", afterAnAnswer(func(r *faultyRelay, _ []byte) bool {
		r.toClient([]byte(fatalAlert))
		return true
	}), map[string]string{"damaged-record": "4.1.2.7-1"}},
	{"forgets the association", afterAnAnswer(func(*faultyRelay, []byte) bool { return true }), map[string]string{"damaged-record": "4.1.2.7-1"}},
	{"locks out an old address", func(r *faultyRelay, _ codec.Side, d []byte) bool {
		r.deaf = r.deaf || is(d, clientKeyExchange)
		return r.deaf && is(d, clientHello)
	}, map[string]string{"old-address": "4.2.8-1"}},
	{"believes any ClientHello", func(r *faultyRelay, _ codec.Side, d []byte) bool {
		r.deaf = r.deaf || r.answer != nil && is(d, clientHello)
		return r.deaf
	}, map[string]string{"stray-client-hello": "4.2.8-2"}},
}

// behind returns the address of a relay with a defect.
func behind(t *testing.T, server string, defect defect) string {
	front, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	back, err := net.Dial("udp", server)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = front.Close(), back.Close() })
	var mu sync.Mutex
	var client net.Addr
	r := &faultyRelay{seen: map[string]bool{}, toClient: func(d []byte) { _, _ = front.WriteTo(d, client) }, toServer: func(d []byte) { _, _ = back.Write(d) }}
	carry := func(from codec.Side, socket net.PacketConn, to func([]byte)) {
		for {
			d := make([]byte, 2048)
			n, sender, err := socket.ReadFrom(d)
			if err != nil {
				return
			}
			mu.Lock()
			if client == nil {
				client = sender
			}
			if from == codec.Server && isData(d) {
				r.answer = d[:n]
			}
			if !defect(r, from, d[:n]) {
				to(d[:n])
			}
			mu.Unlock()
		}
	}
	go carry(codec.Client, front, r.toServer)
	go carry(codec.Server, back.(*net.UDPConn), r.toClient)
	return front.LocalAddr().String()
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
	server := serve(t, coap.Suite)
	unseen := secureSpecs(target(t, "coaps://"+server, key))
	all := slices.Clone(unseen)
	var wg sync.WaitGroup
	try := func(name, slug, id string, address func() string) {
		named := func(s *specs.Spec) bool { return s.ID == "coap/dtls/"+slug }
		unseen = slices.DeleteFunc(unseen, named)
		wg.Go(func() {
			var o *specs.Outcome
			// Only a starved machine needs the longer times.
			for _, timing := range []string{"timing: {patience: 2s, quiet: 300ms}", "timing: {patience: 10s, quiet: 2s}"} {
				o = run(t.Context(), target(t, "coaps://"+address(), key+timing), all[slices.IndexFunc(all, named)])
				if len(o.Failures) == 1 && strings.TrimPrefix(o.Failures[0].Requirement, "RFC6347-") == id {
					return
				}
			}
			t.Errorf("a server that %s should break %s: %s", name, id, spectest.Explain(o))
		})
	}
	for _, d := range defects {
		for slug, id := range d.breaks {
			try(d.name, slug, id, func() string { return behind(t, server, d.defect) })
		}
	}
	try("asks for no cookie", "cookie", "4.2.1-1", func() string { return withoutCookies(t) })
	wg.Wait()
	for _, spec := range unseen {
		t.Errorf("no defect is aimed at %s", spec.ID)
	}
}
