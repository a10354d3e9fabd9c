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

// Shrink returns a history that still fails, and from which no client, step or option can be taken.
// firstFailing plays candidates, side by side if it likes, and returns the index of the first that fails, or -1.
func Shrink(h History, firstFailing func([]History) int) History {
	kinds := []func(History) []History{withoutAClient, withoutSteps, withoutAnOption}
	for fruitless, turn := 0, 0; fruitless < len(kinds); {
		candidates := slices.DeleteFunc(kinds[turn%len(kinds)](h), func(c History) bool { return len(c) == 0 })
		if i := firstFailing(candidates); i >= 0 {
			h, fruitless = candidates[i], 0
		} else {
			fruitless++
			turn++
		}
	}
	return h
}

func withoutAClient(h History) (candidates []History) {
	for _, name := range h.Clients() {
		candidates = append(candidates, slices.DeleteFunc(slices.Clone(h), func(s Step) bool { return s.Client == name }))
	}
	return candidates
}

// withoutSteps takes out runs of steps, the longest first.
func withoutSteps(h History) (candidates []History) {
	for run := max(len(h)/2, 1); run > 0; run /= 2 {
		for end := len(h); end >= run; end -= run {
			candidates = append(candidates, slices.Concat(h[:end-run], h[end:]))
		}
	}
	return candidates
}

// withoutAnOption takes one option from every step that has it, and then from single steps.
func withoutAnOption(h History) []History {
	var everywhere, once []History
	seen := map[string]bool{}
	without := func(key string, from, to int) History {
		c := slices.Clone(h)
		for i := from; i < to; i++ {
			c[i].Options = slices.DeleteFunc(slices.Clone(c[i].Options), func(o Option) bool { return o.Key == key })
		}
		return c
	}
	for i, step := range h {
		for _, o := range step.Options {
			if !seen[o.Key] {
				everywhere, seen[o.Key] = append(everywhere, without(o.Key, 0, len(h))), true
			}
			once = append(once, without(o.Key, i, i+1))
		}
	}
	return append(everywhere, once...)
}
