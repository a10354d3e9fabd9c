package interop

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/plgd-dev/go-coap/v3/message"
	"github.com/plgd-dev/go-coap/v3/message/codes"
	"github.com/plgd-dev/go-coap/v3/message/pool"
	"github.com/plgd-dev/go-coap/v3/mux"
	coapnet "github.com/plgd-dev/go-coap/v3/net"
	"github.com/plgd-dev/go-coap/v3/options"
	"github.com/plgd-dev/go-coap/v3/udp"
	"github.com/plgd-dev/go-coap/v3/udp/coder"

	"github.com/mqdrill/mqdrill/codec/coap"
)

// goCoAPApplication is a small server on go-coap. Options, blocks and the message layer are left to the library.
type goCoAPApplication struct {
	mu        sync.Mutex
	stored    map[string][]byte
	observers map[string]context.CancelFunc
}

func (a *goCoAPApplication) ServeCOAP(w mux.ResponseWriter, r *mux.Message) {
	a.mu.Lock()
	defer a.mu.Unlock()
	path, _ := r.Path()
	body, found := a.stored[path]
	code := codes.Content
	switch {
	case r.Code() == codes.Empty || r.Code() > 31:
		return
	case r.HasOption(message.ProxyURI) || r.HasOption(message.ProxyScheme):
		code = codes.ProxyingNotSupported
	case !goCoAPConditionsHold(r, body, found):
		code = codes.PreconditionFailed
	case r.Code() == codes.GET && path == "/obs":
		a.observe(w, r)
		return
	case r.Code() == codes.GET && found:
		format := message.TextPlain
		if path == coap.WellKnownCore {
			format = message.AppLinkFormat
		}
		if accept, err := r.Accept(); err != nil || accept == format {
			_ = w.SetResponse(code, format, bytes.NewReader(body), message.Option{ID: message.ETag, Value: goCoAPTag(body)})
			return
		}
		code = codes.NotAcceptable
	case r.Code() == codes.GET:
		code = codes.NotFound
	case r.Code() == codes.PUT:
		a.stored[path], _ = r.ReadBody()
		code = map[bool]codes.Code{true: codes.Changed, false: codes.Created}[found]
	case r.Code() == codes.DELETE:
		delete(a.stored, path)
		code = codes.Deleted
	default:
		code = codes.MethodNotAllowed
	}
	w.Message().SetCode(code)
}

func goCoAPTag(body []byte) []byte { return fmt.Appendf(nil, "%08x", crc32.ChecksumIEEE(body)) }

// goCoAPConditionsHold evaluates If-Match and If-None-Match, which the library leaves to the application.
func goCoAPConditionsHold(r *mux.Message, body []byte, found bool) bool {
	matches := slices.ContainsFunc(r.Options(), func(o message.Option) bool {
		return o.ID == message.IfMatch && found && (len(o.Value) == 0 || bytes.Equal(o.Value, goCoAPTag(body)))
	})
	return (matches || !r.HasOption(message.IfMatch)) && (!found || !r.HasOption(message.IfNoneMatch))
}

func (a *goCoAPApplication) observe(w mux.ResponseWriter, r *mux.Message) {
	conn, token := w.Conn(), bytes.Clone(r.Token())
	key := conn.RemoteAddr().String() + string(token)
	if cancel := a.observers[key]; cancel != nil {
		cancel()
	}
	state := func(m *pool.Message) uint32 {
		m.SetCode(codes.Content)
		m.SetContentFormat(message.TextPlain)
		m.SetBody(strings.NewReader(fmt.Sprint(time.Now().UnixMilli())))
		return uint32(time.Now().UnixMilli()) & 0xffffff
	}
	n := state(w.Message())
	if action, err := r.Observe(); err != nil || action != coap.Register {
		return
	}
	w.Message().SetObserve(n)
	ctx, cancel := context.WithCancel(conn.Context())
	a.observers[key] = cancel
	go func() {
		for time.Sleep(time.Second); ctx.Err() == nil; time.Sleep(time.Second) {
			m := conn.AcquireMessage(ctx)
			m.SetToken(token)
			m.SetObserve(state(m))
			if conn.WriteMessage(m) != nil {
				return
			}
		}
	}()
}

func coapCertifyGoServer(t *testing.T) {
	l, err := coapnet.NewListenUDP("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := udp.NewServer(options.WithErrors(func(error) {}), options.WithMux(&goCoAPApplication{
		observers: map[string]context.CancelFunc{},
		stored: map[string][]byte{
			coap.WellKnownCore: []byte(`</test>;ct=0;rt="test",</large>;ct=0;sz=2000,</obs>;obs`),
			"/test":            []byte("test"), "/large": bytes.Repeat([]byte("0123456789"), 200),
		},
	}))
	go func() { _ = server.Serve(l) }() // it ends with Stop
	defer server.Stop()
	certify(t, "coap-go-server", 75, "-p", writeFile(t, "p.yaml", coapWritable+"timing: {patience: 10s}\n"), "coap://"+l.LocalAddr().String())
}

func coapCertifyGoClient(t *testing.T) {
	command := fmt.Sprintf("COAP_DEVICE={action}@{host}:{port} %s -test.run '^TestCoAPGoDevice$'", os.Args[0])
	var actions strings.Builder
	for _, action := range []string{"get", "get_two", "put_blocks", "observe", "observe_briefly"} { // those that it has
		fmt.Fprintf(&actions, "  %s: %q\n", action, command)
	}
	certify(t, "coap-go-client", 32, "--listen", "coap://"+loopback(freePort()), "-p", writeFile(t, "p.yaml", "actions:\n%s", actions.String()))
}

// TestCoAPGoDevice is the go-coap client that coapCertifyGoClient starts for each spec.
func TestCoAPGoDevice(t *testing.T) {
	action, address, ok := strings.Cut(os.Getenv("COAP_DEVICE"), "@")
	if !ok {
		t.Skip("it runs only as a device under test")
	}
	conn, err := udp.Dial(address, options.WithErrors(func(error) {}))
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	// What comes back is mqdrill's to judge, from the wire.
	switch action {
	case "get":
		_, _ = conn.Get(ctx, "/test")
	case "get_two":
		go func() { _, _ = conn.Get(ctx, "/other") }()
		_, _ = conn.Get(ctx, "/test")
	case "put_blocks":
		_, _ = conn.Put(ctx, "/test", message.TextPlain, strings.NewReader(strings.Repeat("0123456789,", 400)))
	case "observe", "observe_briefly":
		o, err := conn.Observe(ctx, "/obs", func(*pool.Message) {})
		if err == nil && action == "observe_briefly" {
			time.Sleep(2 * time.Second)
			_ = o.Cancel(ctx)
		}
		<-ctx.Done()
	}
	time.Sleep(2 * time.Second)
}

// BenchmarkCoAPCodec compares the codecs on a POST with 4 options and 64 bytes. Both reuse their buffers.
func BenchmarkCoAPCodec(b *testing.B) {
	ours := coap.Request(coap.POST, "/sensors/temp?unit=C", coap.ContentFormat.Uint(coap.JSON))
	ours.Token, ours.Payload = []byte("abcd"), make([]byte, 64)
	data, buffer := coap.UDP.Encode(ours), make([]byte, 256)
	theirs := message.Message{Options: make(message.Options, 0, 8)}
	run := func(name string, f func() error) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := f(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	decodeTheirs := func() error {
		theirs.Options = theirs.Options[:0]
		_, err := coder.DefaultCoder.Decode(data, &theirs)
		return err
	}
	if err := decodeTheirs(); err != nil {
		b.Fatal(err)
	}
	run("decode/mqdrill", func() error { return coap.UDP.Decode(&ours, data) })
	run("decode/go-coap", decodeTheirs)
	run("encode/mqdrill", func() error { buffer = coap.UDP.Append(buffer[:0], &ours); return nil })
	run("encode/go-coap", func() error {
		_, err := coder.DefaultCoder.Encode(theirs, buffer[:cap(buffer)])
		return err
	})
}
