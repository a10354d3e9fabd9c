// Package gotest shows how a Go team certifies its own broker from `go test`, and adds a spec of its own.
package gotest
