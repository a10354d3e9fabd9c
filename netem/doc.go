// Package netem is the network between mqdrill and its target: an event loop in
// real or virtual time, connections over sockets or memory, bad links, faults
// aimed at single packets, and the trace of what crossed.
//
// What a peer sends passes these stages, and what it receives passes them backwards:
//
//	peer -> aimed faults -> link -> trace -> TLS, DTLS or WebSocket -> socket
//
// So the trace is exactly what the target was given and what it sent, in
// plaintext, at the times when it crossed our socket.
package netem
