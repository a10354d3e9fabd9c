package protocols_test

import (
	"net"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	_ "github.com/mqdrill/mqdrill/specs/coap"
	_ "github.com/mqdrill/mqdrill/specs/mqttsn"
)

func TestAGroupNeedsAnInterface(t *testing.T) {
	links, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	for url, want := range map[string]string{
		"coap://192.0.2.7":                                    "no group",
		"coap://192.0.2.7?interface=IF":                       "224.0.1.187:5683",
		"coap://[2001:db8::7]?interface=IF":                   "[ff02::fd]:5683",
		"coap://device?interface=IF&group=ff05::fd":           "[ff05::fd]:5683",
		"mqttsn://gw?interface=IF&group=225.1.1.2:1883":       "225.1.1.2:1883",
		"coap://192.0.2.7?group=224.0.1.187":                  "needs the interface",
		"coap://192.0.2.7?interface=":                         "needs the interface",
		"coap://192.0.2.7?interface=no-such-link":             "has no interface",
		"coap://192.0.2.7?interfce=IF":                        `nearest known one is "interface"`,
		"coap://192.0.2.7?interface=IF&group=192.0.2.255":     "no multicast address",
		"coap://192.0.2.7?interface=IF&group=224.0.1.187:1e9": "no multicast address",
		"coap://192.0.2.7?interface=IF&group=ff02::fd":        "different versions",
		"coaps://192.0.2.7?interface=IF":                      "has no multicast",
		"mqttsn://[2001:db8::7]?interface=IF":                 "no usual group",
	} {
		targets, err := protocols.ParseURL(strings.Replace(url, "IF", links[0].Name, 1), new(profiles.Profile))
		if err != nil {
			if !strings.Contains(err.Error(), want) {
				t.Errorf("%s: %v, want %q", url, err, want)
			}
			continue
		}
		got, group := "no group", targets[0].Group
		if group.Named() {
			got = group.At(5683).String()
		}
		var selected bool
		for _, spec := range targets[0].Specs() {
			selected = selected || spec.Multicast
		}
		if got != want || selected != group.Named() {
			t.Errorf("%s: %s, with the specs of multicast: %t; want %s", url, got, selected, want)
		}
	}
}
