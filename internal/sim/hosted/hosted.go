// Package hosted holds what a reference server may offer to the code that hosts it, beyond [sim.Server].
package hosted

import (
	"github.com/mqdrill/mqdrill/netem"
)

// Restarter is a server that can act out a restart. Its connections have just
// been reset, and it forgets whatever a real one would not have stored.
type Restarter interface{ Restart() }

// Listener is a server whose quirks can change how it listens: its WebSocket subprotocols, or its keys.
type Listener interface{ Listening(*netem.Endpoint) }
