package jt808_test

import (
	"testing"

	"github.com/mqdrill/mqdrill/runner/drilltest"
	"github.com/mqdrill/mqdrill/specs/jt808"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

func TestSpecs(t *testing.T) { drilltest.Run(t, drilltest.Config{}, jt808.Suite) }

func TestProof(t *testing.T) {
	if judged := spectest.Prove(t, jt808.Suite); len(judged) < 100 {
		t.Errorf("only %d requirements are judged", len(judged))
	}
}
