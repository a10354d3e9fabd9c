// Package transmission holds the settings that CoAP and the protocols over it share.
package transmission

import (
	_ "embed"
	"time"

	"github.com/mqdrill/mqdrill/specs"
)

// Settings are the parameters of RFC 7252, 4.8, which the monitor and the reference peers read.
var Settings = []*specs.Setting{
	specs.Interval("ack_timeout", 2*time.Second, "CoAP's ACK_TIMEOUT"),
	specs.Number("ack_random_factor", 1.5, "CoAP's ACK_RANDOM_FACTOR").Between(1, 10),
	specs.Number("max_retransmit", 4, "CoAP's MAX_RETRANSMIT").Between(0, 10),
	specs.Number("nstart", 1, "CoAP's NSTART").Between(1, 16),
	specs.Number("probing_rate", 1, "CoAP's PROBING_RATE, in bytes a second").Between(0.01, 1e9),
}
