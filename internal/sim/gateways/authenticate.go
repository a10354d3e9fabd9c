package gateways

import (
	"crypto/subtle"

	"github.com/mqdrill/mqdrill/sim/gateway"
)

// Users allows or denies the users that it knows by their passwords, and passes on the others.
func Users(passwords map[string]string) gateway.Authenticator {
	return func(a gateway.Attempt) gateway.Verdict {
		switch password, known := passwords[a.Username]; {
		case !known:
			return gateway.Pass
		case subtle.ConstantTimeCompare([]byte(password), []byte(a.Password)) == 1:
			return gateway.Allow
		}
		return gateway.Deny
	}
}

func (g *Gateway) authenticate(a gateway.Attempt) bool {
	for _, judge := range g.authenticators {
		if verdict := judge(a); verdict != gateway.Pass {
			return verdict == gateway.Allow
		}
	}
	return len(g.authenticators) == 0
}
