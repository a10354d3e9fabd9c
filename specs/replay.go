package specs

// Replay is what `mqdrill replay` needs to know of a protocol.
type Replay struct{}
