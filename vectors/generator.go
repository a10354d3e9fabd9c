package vectors

import "math/rand/v2"

// Generator makes the client's side of short conversations for fuzzing. It
// knows the grammar and the session's state. The fuzzer adds what needs
// neither: byte mutation, reordering, repetition and split delivery.
//
// Every choice comes from r, so that a seed reproduces a case.
type Generator interface {
	// Conversation returns a legal conversation of a few steps from the first
	// packet on, with boundary values among its fields. It touches only names
	// under env.Prefix, and leaves nothing behind on the target.
	Conversation(r *rand.Rand, env Env) []Step

	// Break returns a legal packet with one deliberate fault: a length, a flag,
	// an encoding, a value or a field that does not belong there.
	Break(r *rand.Rand, packet []byte) []byte

	// Probe returns a request, legal at the end of a conversation, that a peer
	// which still serves the connection answers at once.
	Probe(r *rand.Rand, env Env) Step
}

// Step is one packet of a conversation, or a few that belong together.
type Step struct {
	Data []byte
	// Await is set where the protocol forbids going on before the peer has answered.
	Await bool
	// Login marks a step that holds the user's credentials. It is never broken
	// or mutated; malformed logins are made from an Env with dummy credentials.
	Login bool
}

// Env is what a conversation may use of its target.
type Env struct {
	Prefix             string // at most 16 letters and digits, new for each case
	Username, Password string
	Host               string
	Path               string            // the URL's path, such as a virtual host
	Datagram           bool              // whether the transport is UDP or DTLS
	WholeMessages      bool              // whether each packet is one message of a WebSocket
	Fixtures           map[string]string // from the profile, with their defaults
}
