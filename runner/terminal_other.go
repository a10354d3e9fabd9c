//go:build !unix

package runner

import "os"

func inForeground(*os.File) bool { return true }
