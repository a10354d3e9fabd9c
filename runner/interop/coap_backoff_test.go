package interop

import (
	"fmt"
	"math"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/reports"
)

// coapFailsBadBackoff certifies, as a user would, programs that resend at the wrong times.
func coapFailsBadBackoff(t *testing.T) {
	var wg sync.WaitGroup
	for _, c := range []struct{ name, times, broken string }{
		{"fixed", "3,6,9,12", "RFC7252-4.2-7"},
		{"too-early", "0.5,1.5,3.5,7.5", "RFC7252-4.2-9"},
		{"too-often", "2,6,14,30,40", "RFC7252-4.2-10"},
		{"too-long", "4,12,28,60", "RFC7252-4.2-11"},
	} {
		wg.Go(func() {
			t.Run(c.name, func(t *testing.T) {
				command := fmt.Sprintf("COAP_RESENDS=%s@{host}:{port} %s -test.run '^TestCoAPResender$'", c.times, os.Args[0])
				r := mqdrill(t, "run", "--only", "coap/client/backoff/request", "--listen", "coap://127.0.0.1:0", "--exec", command)
				if r.Code != 1 || r.Report == nil {
					t.Fatalf("exit code %d:\n%s", r.Code, r.Output)
				}
				s := r.Report.Specs[slices.IndexFunc(r.Report.Specs, func(s results.Spec) bool { return s.ID == "coap/client/backoff/request" })]
				i := slices.IndexFunc(s.Failures, func(f reports.Failure) bool { return f.Requirement == c.broken })
				if s.Verdict != reports.Fail || i < 0 || len(s.Plots) != 1 {
					t.Fatalf("%s, with %d plots and the failures %+v", s.Verdict, len(s.Plots), s.Failures)
				}
				// A failure lists the resends up to the one that broke the rule.
				measured, sent := coapSeconds(regexp.MustCompile(`at [\d., ]+ s`).FindString(s.Message)), coapSeconds(c.times)
				near := func(a, b float64) bool { return math.Abs(a-b) < 0.5 }
				if len(measured) == 0 || !slices.EqualFunc(measured, sent[:min(len(measured), len(sent))], near) {
					t.Errorf("the message does not give the times %s: %s", c.times, s.Message)
				}
				t.Log(s.Message)
			})
		})
	}
	wg.Wait()
}

func coapSeconds(text string) (seconds []float64) {
	for _, number := range regexp.MustCompile(`[\d.]+`).FindAllString(text, -1) {
		n, _ := strconv.ParseFloat(number, 64)
		seconds = append(seconds, n)
	}
	return seconds
}

// TestCoAPResender is the device of coapFailsBadBackoff. It sends a Confirmable GET, and again at the given seconds.
func TestCoAPResender(t *testing.T) {
	times, address, ok := strings.Cut(os.Getenv("COAP_RESENDS"), "@")
	if !ok {
		t.Skip("it runs only as a device under test")
	}
	conn, err := net.Dial("udp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	start := time.Now()
	for _, at := range coapSeconds("0," + times) {
		time.Sleep(time.Until(start.Add(time.Duration(at * float64(time.Second)))))
		if _, err := conn.Write([]byte("\x42\x01\x12\x34\xc7\x5e\xb4test")); err != nil {
			t.Fatal(err)
		}
	}
}
