package main

import (
	"bytes"
	"cmp"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/reports"
)

const peersHead = "# Results for real peers\n\n`make tables` writes this page from a run of `make interop`." + ` It counts specs. Each link leads to that run's failures and
warnings, with what the transcript shows against the clause. The readings are model-made, and no maintainer of a peer has confirmed them.

| Peer | Run | Pass | Fail | Warn | Not judged |
|---|---|--:|--:|--:|--:|
`

// peerNames tells the peer from a part of a kept report's name, which is LIST+TEST. The first match counts.
var peerNames = []struct{ part, name string }{
	{"mosquitto2.0.20", "Mosquitto 2.0.20"},
	{"mosquitto", "Mosquitto 2.0.11"},
	{"rabbitmq3", "RabbitMQ 3.10.8"},
	{"rabbitmq4", "RabbitMQ 4.2.5"},
	{"activemq", "ActiveMQ Classic 5.17.2"},
	{"amqp091-go", "amqp091-go 1.17.0"},
	{"amqp091-tools", "amqp-tools 0.11.0"},
	{"amqp10-go-amqp", "Azure go-amqp 1.7.0"},
	{"amqp10-proton", "Qpid Proton 0.37"},
	{"libcoap", "libcoap 4.3.1"},
	{"coap-go", "go-coap 3.9.2"},
	{"lwm2m-node", "lwm2m-node-lib 1.4.0"},
	{"sparkplug-npm-client", "sparkplug-client 3.2.4"},
	{"sparkplug-npm-host", "Our host script on sparkplug-payload"},
	{"stomp-python", "stomp.py 8.0.0"},
	{"mqtt-paho-python", "Paho Python 1.6.1"},
	{"amqp091-pika", "pika 1.2.0"},
	{"mqtt311-paho-go", "paho.mqtt.golang 1.5.2"},
	{"mqtt5-paho-go", "paho.golang 0.24.0"},
	{"mqtt-js", "MQTT.js 4.3.8"},
}

// setUps puts the last word of a list's name into words, where it tells two runs of one peer apart.
var setUps = map[string]string{
	"strict":       ", strict dialect",
	"profile":      ", fixtures only",
	"multicast":    ", in a multicast group",
	"proxy":        ", as a proxy",
	"certificates": ", certificates only",
	"newest":       ", newest protocols",
	"adapter":      ", through an adapter",
}

// run is one kind of run against a peer.
type run struct{ peer, list, what, scheme string }

// result counts a run's specs.
type result struct{ pass, fail, warn, all int }

func peerName(kept string) string {
	for _, p := range peerNames {
		if strings.Contains(kept, p.part) {
			return p.name
		}
	}
	log.Printf("peerNames has no entry for %s", kept)
	list, _, _ := strings.Cut(kept, "+")
	return list
}

func describe(kept string, r *results.Report) run {
	list, _, _ := strings.Cut(kept, "+")
	var suites, schemes []string
	var side string
	for _, t := range r.Targets {
		if slices.ContainsFunc(r.Specs, func(s results.Spec) bool { return s.Suite == t.Suite }) {
			scheme, _, _ := strings.Cut(t.URL, "://")
			suites, schemes = append(suites, "`"+t.Suite+"`"), append(schemes, scheme)
			side = t.Side
		}
	}
	what := strings.Join(slices.Compact(suites), ", ") + " " + side
	scheme := strings.Join(slices.Compact(schemes), " and ")
	if strings.HasPrefix(list, "gateway-") { // it spans the endpoints of a profile
		what, scheme = "`gateway`", ""
	}
	return run{peerName(kept), list, what + setUps[list[strings.LastIndex(list, "-")+1:]], scheme}
}

func count(r *results.Report) result {
	verdicts := map[reports.Verdict]int{}
	for _, s := range r.Specs {
		verdicts[s.Verdict]++
	}
	return result{verdicts[reports.Pass], verdicts[reports.Fail], verdicts[reports.Warn], len(r.Specs)}
}

// readResults reads the kept reports. Of several runs of one kind, the one with the most specs stands for them.
func readResults(dir string) (map[run]result, error) {
	kept, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	found := map[run]result{}
	for _, entry := range kept {
		if !entry.IsDir() || strings.Contains(entry.Name(), "-serve+") { // a capture, or our own servers
			continue
		}
		r, err := results.Load(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		kind := describe(entry.Name(), r)
		if r.Net == "" && len(r.Specs) > found[kind].all {
			found[kind] = count(r)
		}
	}
	return found, nil
}

func peers(dir string) ([]byte, error) {
	found, err := readResults(dir)
	if err != nil {
		return nil, err
	}
	runs := slices.SortedFunc(maps.Keys(found), func(a, b run) int {
		return cmp.Or(
			cmp.Compare(strings.ToLower(a.peer), strings.ToLower(b.peer)),
			cmp.Compare(a.what, b.what), cmp.Compare(a.scheme, b.scheme), cmp.Compare(a.list, b.list),
		)
	})
	b := bytes.NewBufferString(peersHead)
	for i, r := range runs {
		peer, over, n := r.peer, "", found[r]
		if i > 0 && runs[i-1].peer == peer {
			peer = ""
		}
		if strings.Contains(r.scheme, "+") || strings.HasSuffix(r.scheme, "s") { // not the protocol's plain transport
			over = " over " + r.scheme
		}
		fmt.Fprintf(b, "| %s | [%s](../runner/interop/expected/%s.known)%s | %d | %d | %d | %d |\n",
			peer, r.what, r.list, over, n.pass, n.fail, n.warn, n.all-n.pass-n.fail-n.warn)
	}
	return b.Bytes(), nil
}
