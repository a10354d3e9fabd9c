// Package interop tests mqdrill against other people's brokers, clients and
// codecs, which it starts on loopback. `make interop` runs it.
//
// It is a module of its own, so that users of mqdrill never download them.
package interop
