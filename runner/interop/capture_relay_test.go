package interop

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/capture/capturetest"
)

// recorder stands between clients and a server, and writes what passes as a capture. Unlike tcpdump it needs no privileges.
type recorder struct {
	Addr string

	mu     sync.Mutex
	file   bytes.Buffer
	writer capturetest.Writer
	open   sync.WaitGroup
}

func newRecorder() *recorder {
	r := &recorder{}
	r.writer = capturetest.Writer{W: &r.file, Clock: time.Now}
	return r
}

func (r *recorder) add(frames func() [][]byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.writer.Add(frames()...) // a Buffer does not fail
}

// recordTCP relays to a server, which the capture shows at another address.
func recordTCP(t *testing.T, server, shownAs string) *recorder {
	r := newRecorder()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	r.Addr = l.Addr().String()
	go func() {
		for {
			in, err := l.Accept()
			if err != nil {
				return
			}
			out, err := net.Dial("tcp", server)
			if err != nil {
				_ = in.Close()
				continue
			}
			t.Cleanup(func() { _, _ = in.Close(), out.Close() })
			deadline := time.Now().Add(time.Minute) // so that a client that hangs fails its test
			_, _ = in.SetDeadline(deadline), out.SetDeadline(deadline)
			flow := capturetest.NewFlow(in.RemoteAddr().String(), shownAs)
			r.add(flow.Handshake)
			r.open.Go(func() { r.pump(flow, codec.Client, in, out) })
			r.open.Go(func() { r.pump(flow, codec.Server, out, in) })
		}
	}()
	return r
}

func (r *recorder) pump(flow *capturetest.Flow, from codec.Side, in io.Reader, out net.Conn) {
	for buf := make([]byte, 1460); ; {
		n, err := in.Read(buf)
		if err != nil {
			r.add(func() [][]byte { return [][]byte{flow.Segment(from, capturetest.FIN|capturetest.ACK, nil)} })
			_ = out.(*net.TCPConn).CloseWrite()
			return
		}
		r.add(func() [][]byte { return [][]byte{flow.Send(from, buf[:n])} })
		_, _ = out.Write(buf[:n]) // the other pump sees why
	}
}

func recordUDP(t *testing.T, server, shownAs string) *recorder {
	r := newRecorder()
	l, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	r.Addr = l.LocalAddr().String()
	pass := func(client net.Addr, from codec.Side, data []byte) {
		r.add(func() [][]byte { return [][]byte{capturetest.NewFlow(client.String(), shownAs).Datagram(from, data)} })
	}
	go func() {
		outs := map[string]net.Conn{}
		for buf := make([]byte, 2048); ; {
			n, client, err := l.ReadFrom(buf)
			if err != nil {
				return
			}
			out := outs[client.String()]
			if out == nil {
				if out, err = net.Dial("udp", server); err != nil {
					return
				}
				outs[client.String()] = out
				t.Cleanup(func() { _ = out.Close() })
				go func() {
					for buf := make([]byte, 2048); ; {
						n, err := out.Read(buf)
						if err == nil {
							pass(client, codec.Server, buf[:n])
							_, _ = l.WriteTo(buf[:n], client)
						} else if !errors.Is(err, syscall.ECONNREFUSED) { // the client will try again
							return
						}
					}
				}()
			}
			pass(client, codec.Client, buf[:n])
			_, _ = out.Write(buf[:n])
		}
	}()
	return r
}

// save waits for the connections to end, and returns the capture's path. $MQDRILL_KEEP names a folder to keep it in.
func (r *recorder) save(t *testing.T, name string) string {
	r.open.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	path := filepath.Join(cmp.Or(os.Getenv("MQDRILL_KEEP"), t.TempDir()), name+".pcap")
	if err := os.WriteFile(path, r.file.Bytes(), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}
