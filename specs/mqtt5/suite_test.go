package mqtt5_test

import (
	"testing"

	"github.com/mqdrill/mqdrill/runner/drilltest"
	"github.com/mqdrill/mqdrill/specs/mqtt5"
)

func TestSpecs(t *testing.T) { drilltest.Run(t, drilltest.Config{}, mqtt5.Suite) }
