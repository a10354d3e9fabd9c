package gateway

import (
	"net/netip"

	"github.com/mqdrill/mqdrill/sim"
)

// Attempt is a login to be judged.
type Attempt struct {
	sim.Login
	Gateway string
	Address netip.AddrPort
}

// Verdict is an authenticator's answer.
type Verdict uint8

// An authenticator passes a login on to the next, or ends the chain. A login that all pass on is denied.
const (
	Pass Verdict = iota
	Allow
	Deny
)

// Authenticator judges logins. It runs on the loop, so it must not block.
type Authenticator func(Attempt) Verdict
