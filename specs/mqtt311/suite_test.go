package mqtt311

import (
	"testing"

	"github.com/mqdrill/mqdrill/runner/drilltest"
)

func TestSpecs(t *testing.T) { drilltest.Run(t, drilltest.Config{}, Suite) }
