// Package streams is how a protocol describes its byte stream to the specs that join and cut packets.
package streams

import "github.com/mqdrill/mqdrill/netem"

// Stream is a plain conversation with a device over a byte stream. From it alone, a session's ExpectPairsRead and
// ExpectRecovery try each way to join and to cut its packets. Its functions use no verb that fails a spec.
type Stream struct {
	// Login takes the device's next connection to where it answers the first of the prompts.
	Login func() (*netem.Conn, []Prompt)
	// Beside, if set, returns a packet of ours together with others that may legally come before or after it.
	Beside func(packet []byte) []byte
}

// Prompt is a kind of packet that a server may send at any time after the login.
type Prompt struct {
	Name string
	// Send sends one, and returns what reports that the device has answered it, or nil if nothing does.
	Send func() (answered func() bool)
}
