// Tables writes docs/coverage.md and docs/peers.md. `make tables` runs it.
//
//	tables MQDRILL REPORTS DOCS
//
// REPORTS is a folder in which `make interop` has kept its reports.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: tables MQDRILL REPORTS DOCS")
	}
	coverage, coverageErr := coverage(os.Args[1])
	peers, peersErr := peers(os.Args[2])
	if err := errors.Join(coverageErr, peersErr); err != nil {
		log.Fatal(err)
	}
	for name, text := range map[string][]byte{"coverage.md": coverage, "peers.md": peers} {
		if err := os.WriteFile(filepath.Join(os.Args[3], name), text, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
