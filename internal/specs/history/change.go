package history

import (
	"math/rand/v2"
	"slices"
)

// longestVaried bounds the steps of a history that grows by being varied again and again.
const longestVaried = 80

// Vary returns a history like h, with a few changes. It takes new steps and options from other.
func Vary(r *rand.Rand, h, other History) History {
	h = slices.Clone(h)
	for range 1 + r.IntN(4) {
		i, j := r.IntN(len(h)), r.IntN(len(other))
		switch r.IntN(4) {
		case 0:
			h = slices.Insert(h, i, other[j:min(j+1+r.IntN(4), len(other))]...)
		case 1:
			h = slices.Insert(h, i, h[r.IntN(len(h))])
		case 2:
			k := r.IntN(len(h))
			h[i], h[k] = h[k], h[i]
		default:
			if k := slices.IndexFunc(other[j:], func(s Step) bool { return s.Verb == h[i].Verb }); k >= 0 {
				h[i].Options = other[j+k].Options
			}
		}
	}
	return h[:min(len(h), longestVaried)]
}
