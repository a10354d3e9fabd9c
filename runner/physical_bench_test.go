//go:build unix

package runner_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/sim/lwm2m"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/protocols/protocolstest"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/runner"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

// BenchmarkPhysicalDevice runs each suite, side by side and in real time, against its reference client behind a reset hook of 5 s.
func BenchmarkPhysicalDevice(b *testing.B) {
	var runs sync.WaitGroup
	for _, suite := range protocols.Table() {
		runs.Go(func() { timeAtTheBench(b, suite) })
	}
	runs.Wait()
}

func timeAtTheBench(b *testing.B, suite *specs.Suite) {
	dir := b.TempDir()
	power, profile := filepath.Join(dir, "power"), filepath.Join(dir, "device.yaml")
	hook := fmt.Sprintf("\nhooks:\n  reset: echo off >%[1]s; sleep 5; echo $MQDRILL_ACTION $MQDRILL_HOST $MQDRILL_PORT >%[1]s\n", power)
	firmware := filepath.Join(dir, "firmware.bin")
	_ = os.WriteFile(firmware, lwm2m.FirmwarePackage(), 0o600)
	_ = os.WriteFile(profile, []byte(strings.Replace(suite.ReferenceProfile, "firmware.bin", firmware, 1)+hook), 0o600)
	_ = syscall.Mkfifo(power, 0o600)
	orders, err := os.OpenFile(power, os.O_RDWR, 0)
	if err != nil {
		b.Error(err)
		return
	}
	defer orders.Close()
	go powerDevice(b.Context(), suite, orders)

	url := protocolstest.AnyPort(suite)
	args := []string{"run", "--listen", url, "-p", profile, "--out", filepath.Join(dir, "out")}
	var plan, out bytes.Buffer
	runner.Execute(b.Context(), append(args, "--plan"), nil, &plan, &plan)
	began := time.Now()
	runner.Execute(b.Context(), args, nil, &out, &out)
	fmt.Printf("%s: planned %s, took %v; %s\n", suite.Name, regexp.MustCompile(`about \w+`).Find(plan.Bytes()),
		time.Since(began).Round(time.Second), regexp.MustCompile(`(?s)\d+ specs in .*`).Find(out.Bytes()))
}

// powerDevice ends the reference client at each line, and starts it again if the line has an action, a host and a port.
func powerDevice(ctx context.Context, suite *specs.Suite, orders io.Reader) {
	off := func() {}
	for lines := bufio.NewScanner(orders); lines.Scan(); {
		off()
		if words := strings.Fields(lines.Text()); len(words) == 3 {
			on, cancel := context.WithCancel(ctx)
			off = cancel
			go runDevice(on, suite, words[0], net.JoinHostPort(words[1], words[2]))
		}
	}
	off()
}

func runDevice(ctx context.Context, suite *specs.Suite, action, address string) {
	loop := netem.NewReal(ctx)
	defer loop.Close()
	target := protocols.ReferenceTarget(&specs.Spec{Suite: suite, Side: codec.Client})
	dialer := func(address string) sim.Dialer {
		return func(h netem.Handler) netem.Port {
			c := netem.Sockets{Loop: loop}.Dial(netem.Endpoint{Transport: target.Scheme.Transport, Address: address}, target.Scheme.Format)
			c.Handle(h)
			return c
		}
	}
	env := target.Env(loop, rand.New(rand.NewPCG(rand.Uint64(), 0)))
	env.Login.ClientID, env.Out = "device", io.Discard
	env.Reach = func(url string) (sim.Dialer, error) {
		_, rest, _ := strings.Cut(url, "://")
		host, _, _ := strings.Cut(rest, "/")
		return dialer(host), nil
	}
	suite.Reference.StartClient(env, dialer(address), action)
	loop.Run(netem.Forever, nil)
}
