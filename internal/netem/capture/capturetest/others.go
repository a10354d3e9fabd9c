package capturetest

import (
	"os"
	"testing"
)

// OthersDir returns $MQDRILL_CAPTURES, the folder of other people's captures. Without it the test is skipped.
func OthersDir(t testing.TB) string {
	t.Helper()
	dir := os.Getenv("MQDRILL_CAPTURES")
	if dir == "" {
		t.Skip("$MQDRILL_CAPTURES is not set")
	}
	return dir
}
