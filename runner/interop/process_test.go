package interop

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/internal/netem/certs"
)

var ports struct {
	sync.Mutex
	next int
}

// Peer is a running broker or server.
type Peer struct {
	// Dir holds its state, its log, and ca.crt, server.crt, server.key, client.crt and client.key.
	Dir string
	// Ports are by scheme. "mqtts-mutual" wants a client certificate.
	Ports map[string]int
	// Control is its administration tool, if it has one, which needs Env.
	Control string
	Env     []string

	processes []*exec.Cmd
}

// Addr returns the address that serves a scheme.
func (p *Peer) Addr(scheme string) string { return loopback(p.Ports[scheme]) }

// URL returns scheme://address.
func (p *Peer) URL(scheme string) string { return scheme + "://" + p.Addr(scheme) }

// Path returns a file in the peer's folder.
func (p *Peer) Path(name string) string { return filepath.Join(p.Dir, name) }

var shared struct {
	sync.Mutex
	peers map[string]*Peer
}

// peer returns the named peer of [recipes]. It is started on first use, and the tests share it.
func peer(t testing.TB, name string) *Peer {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if p := shared.peers[name]; p != nil {
		return p
	}
	p := newPeer(t)
	started := false
	defer func() {
		if !started {
			p.stop()
		}
	}()
	recipes[name](t, p)
	if started = true; shared.peers == nil {
		shared.peers = map[string]*Peer{}
	}
	shared.peers[name] = p
	return p
}

// ownPeer starts a peer for one test alone, as one with a special configuration or a restart needs.
func ownPeer(t testing.TB, recipe func(testing.TB, *Peer)) *Peer {
	t.Helper()
	p := newPeer(t)
	t.Cleanup(p.stop)
	recipe(t, p)
	return p
}

func newPeer(t testing.TB) *Peer {
	dir, err := os.MkdirTemp("", "mqdrill-peer-")
	if err == nil {
		err = os.Chmod(dir, 0o777) // some peers drop root
	}
	if err == nil {
		err = certs.Write(dir)
	}
	if err != nil {
		t.Fatal(err)
	}
	return &Peer{Dir: dir, Ports: map[string]int{}}
}

func stopPeers() {
	for _, p := range shared.peers {
		p.stop()
	}
}

func (p *Peer) stop() {
	for _, cmd := range p.processes {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	}
	_ = os.RemoveAll(p.Dir)
}

// port returns the port of a scheme, and picks it if it has none.
func (p *Peer) port(scheme string) int {
	if p.Ports[scheme] == 0 {
		p.Ports[scheme] = freePort()
	}
	return p.Ports[scheme]
}

func (p *Peer) write(t testing.TB, name, format string, args ...any) string {
	if err := os.WriteFile(p.Path(name), fmt.Appendf(nil, format, args...), 0o644); err != nil {
		t.Fatal(err)
	}
	return p.Path(name)
}

// spawn starts a process in a group of its own. With env, that is its whole environment.
func (p *Peer) spawn(t testing.TB, env []string, program string, args ...string) {
	t.Helper()
	cmd := exec.Command(need(t, program), args...)
	log, err := os.OpenFile(p.Path("log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.Dir, env, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p.processes = append(p.processes, cmd)
}

// await returns when the log holds a text and each of the schemes takes a TCP connection.
func (p *Peer) await(t testing.TB, logged string, schemes ...string) {
	t.Helper()
	var log []byte
	ready := func() bool {
		if log, _ = os.ReadFile(p.Path("log")); !bytes.Contains(log, []byte(logged)) {
			return false
		}
		for _, scheme := range schemes {
			c, err := net.Dial("tcp", p.Addr(scheme))
			if err != nil {
				return false
			}
			c.Close()
		}
		return true
	}
	for deadline := time.Now().Add(3 * time.Minute); !ready(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the peer did not start:\n%s", log[max(len(log)-3000, 0):])
		}
	}
}
