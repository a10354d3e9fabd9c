package gateway

import (
	"crypto/subtle"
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

// Users allows or denies the users that it knows by their passwords, and passes on the others.
func Users(passwords map[string]string) Authenticator {
	return func(a Attempt) Verdict {
		switch password, known := passwords[a.Username]; {
		case !known:
			return Pass
		case subtle.ConstantTimeCompare([]byte(password), []byte(a.Password)) == 1:
			return Allow
		}
		return Deny
	}
}

func (g *Gateway) authenticate(a Attempt) bool {
	for _, judge := range g.authenticators {
		if verdict := judge(a); verdict != Pass {
			return verdict == Allow
		}
	}
	return len(g.authenticators) == 0
}
