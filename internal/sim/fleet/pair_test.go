package fleet

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

func TestAPairAgreesWithAFullRecord(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		p, seen, highest := pair{open: true, first: 3, next: 3}, map[uint32]bool{}, uint32(0)
		for i := range 300 {
			seq, want := uint32(i/2+r.IntN(12)), inOrder
			switch {
			case seq < 3:
				want = undue
			case seen[seq]:
				want = duplicate
			case seq < highest:
				want = reordered
			}
			seen[seq], highest = true, max(highest, seq)
			if got := p.take(seq, 1000); got != want {
				t.Fatalf("seed %d: message %d is %d, want %d", seed, seq, got, want)
			}
		}
	}
}

func TestAPairForgetsOldGaps(t *testing.T) {
	p := pair{open: true}
	for seq := uint32(1); seq < 100_000; seq += 2 {
		p.take(seq, 16)
	}
	if len(p.past.gaps) != 16 || cap(p.past.gaps) > 64 || p.take(0, 16) != forgotten || p.take(99_998, 16) != reordered {
		t.Errorf("%d gaps in %d places", len(p.past.gaps), cap(p.past.gaps))
	}
}

func TestFiltersMatchAsMQTTDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	name := func(levels ...string) string {
		var out []string
		for range 1 + r.IntN(3) {
			if out = append(out, levels[r.IntN(len(levels))]); out[len(out)-1] == "#" {
				break
			}
		}
		return strings.Join(out, "/")
	}
	var tree filters
	var all []string
	for i := range 100 {
		all = append(all, name("a", "b", "", "$s", "+", "#"))
		tree.add(all[i], &ear{index: i})
	}
	for range 300 {
		topic := name("a", "b", "", "$s")
		ears := tree.hearing(topic)
		for i, filter := range all {
			if slices.ContainsFunc(ears, func(e *ear) bool { return e.index == i }) != mqtt.Match(filter, topic) {
				t.Fatalf("%q and %q", filter, topic)
			}
		}
	}
}

func TestADamagedOrForeignStampIsNone(t *testing.T) {
	ours, theirs := stamper{key: 1}, stamper{key: 2}
	want := stamp{7, 1 << 31, MaxDuration + time.Microsecond}
	payload := ours.append([]byte("~ 23.5 "), want)
	if got, ok := ours.find(payload); !ok || got != want {
		t.Errorf("found %v, %v", got, ok)
	}
	if _, ok := theirs.find(payload); ok {
		t.Error("another run takes the stamp for its own")
	}
	for bit := range 8 * StampSize {
		damaged := slices.Clone(payload)
		damaged[len(damaged)-1-bit/8] ^= 1 << (bit % 8)
		if _, ok := ours.find(damaged); ok {
			t.Errorf("bit %d is not checked", bit)
		}
	}
}

func TestHistogramRoundsUpToThreeDigits(t *testing.T) {
	var h Histogram
	for _, micros := range []int64{0, 999, 1000, 1001, 1010, 9991, 10_000, 10_001, 250_000, 250_001} {
		h.add(micros)
	}
	micros, counts := h.Buckets()
	if !slices.Equal(micros, []int64{0, 999, 1000, 1010, 10_000, 10_100, 250_000, 251_000}) || !slices.Equal(counts, []int64{1, 1, 1, 2, 2, 1, 1, 1}) {
		t.Errorf("%v: %v", micros, counts)
	}
}
