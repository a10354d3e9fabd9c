package coap

import (
	"crypto/tls"
	"io"
	"regexp"
	"slices"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/netem/certs"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

// The reference has no TLS, so the specs of a client's ALPN are proved over loopback.
func TestAClientIsJudgedByItsALPN(t *testing.T) {
	dir := t.TempDir()
	if err := certs.Write(dir); err != nil {
		t.Fatal(err)
	}
	profile, err := protocols.ParseProfile("tls: {cert: " + dir + "/server.crt, key: " + dir + "/server.key}")
	if err != nil {
		t.Fatal(err)
	}
	targets, err := protocols.ParseURL("coaps+tcp://127.0.0.1:0", profile)
	if err != nil {
		t.Fatal(err)
	}
	target := targets[0]
	target.Side = codec.Client
	for _, careful := range []bool{true, false} {
		device := func(announcement string) {
			config := &tls.Config{InsecureSkipVerify: true}
			if careful {
				config.NextProtos = []string{"coap"}
			}
			conn, err := tls.Dial("tcp", regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(announcement), config)
			if err != nil {
				return
			}
			defer conn.Close()
			if !careful || conn.ConnectionState().NegotiatedProtocol == "coap" {
				_, _ = conn.Write(coap.TCP.Encode(coap.Message{Code: coap.CSM}))
				_, _ = io.Copy(io.Discard, conn)
			}
		}
		for _, id := range []string{"coap/client/tls/alpn", "coap/client/tls/no-alpn"} {
			all := target.Specs()
			spec := all[slices.IndexFunc(all, func(s *specs.Spec) bool { return s.ID == id })]
			o := specs.Job{Spec: spec, Target: target, Announce: func(text string) { go device(text) }}.Run(t.Context())
			if want := map[bool]reports.Verdict{true: reports.Pass, false: reports.Fail}[careful]; o.Verdict != want {
				t.Errorf("want %s: %s", want, spectest.Explain(o))
			}
		}
	}
}
