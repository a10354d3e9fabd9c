// Package httpapi holds what the HTTP API of `serve` and its client, `ctl`, have in common.
package httpapi

import (
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/internal/sim/gateways"
)

// MaxRequest is the largest body that the API reads, in bytes.
const MaxRequest = 1 << 20

// Address reads "PORT", "HOST:PORT" or "http://HOST:PORT". The API has no TLS, so the host must be this machine.
func Address(text string) (netip.AddrPort, error) {
	text = strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(text), "http://"), "/")
	if host, port, found := strings.Cut(text, ":"); !found {
		text = "127.0.0.1:" + text
	} else if host == "localhost" {
		text = "127.0.0.1:" + port
	}
	address, err := netip.ParseAddrPort(text)
	if err != nil || !address.Addr().IsLoopback() {
		return address, errors.New("the API's address is a port, or a loopback address such as 127.0.0.1:18083")
	}
	return address, nil
}

// Failure is the body of a call that failed.
type Failure struct {
	Error string `json:"error"`
}

// ClientState is a client as the API shows it.
type ClientState struct {
	ClientID      string                  `json:"clientid"`
	Username      string                  `json:"username,omitempty"`
	Address       netip.AddrPort          `json:"address,omitzero"`
	Mountpoint    string                  `json:"mountpoint,omitempty"`
	Connected     bool                    `json:"connected"`
	Since         time.Time               `json:"since"`
	Subscriptions []gateways.Subscription `json:"subscriptions"`
	Counts        gateways.Counts         `json:"counts"`
}

// ClientPage is some of a gateway's clients, by identifier. If there are more, ?after=Next gives them.
type ClientPage struct {
	Clients []ClientState `json:"clients"`
	Next    string        `json:"next,omitempty"`
}

// MaxPage is the most clients in a page.
const MaxPage = 1000
