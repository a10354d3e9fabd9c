package amqp10_test

import (
	"testing"

	"github.com/mqdrill/mqdrill/runner/drilltest"
	"github.com/mqdrill/mqdrill/specs/amqp10"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

func TestSpecs(t *testing.T) { drilltest.Run(t, drilltest.Config{}, amqp10.Suite) }
func TestProof(t *testing.T) { spectest.Prove(t, amqp10.Suite) }
