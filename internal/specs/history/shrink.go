package history

import (
	"iter"
	"slices"
)

// part is a step, or one option of it.
type part struct {
	step   int
	option string
}

// removal is the parts that a smaller history lacks.
type removal []part

// Shrink yields ever smaller histories that still fail, until no client, step or option can be taken from the last.
// failing plays candidates, side by side if it likes, and returns the indexes of those that fail. It may stop at the first.
func Shrink(h History, failing func([]History) []int) iter.Seq[History] {
	return func(yield func(History) bool) {
		kinds := []func(History) []removal{clientsAndSteps, options}
		for fruitless, turn := 0, 0; fruitless < len(kinds); {
			harmless := h.harmless(kinds[turn%len(kinds)](h), failing)
			if len(harmless) == 0 {
				fruitless++
				turn++
				continue
			}
			// What can go one by one can often go all at once, which saves a round of plays for each.
			harmless = append(h.harmless(unions(harmless), failing), harmless[0])
			h, fruitless = h.without(harmless[0]), 0
			if !yield(h) {
				return
			}
		}
	}
}

// harmless returns the removals after which the history still fails.
func (h History) harmless(removals []removal, failing func([]History) []int) (harmless []removal) {
	var candidates []History
	var tried []removal
	for _, r := range removals {
		if smaller := h.without(r); len(smaller) > 0 {
			candidates, tried = append(candidates, smaller), append(tried, r)
		}
	}
	for _, i := range failing(candidates) {
		harmless = append(harmless, tried[i])
	}
	return harmless
}

func (h History) without(r removal) (smaller History) {
	for i, step := range h {
		if slices.Contains(r, part{step: i}) {
			continue
		}
		removed := func(o Option) bool { return slices.Contains(r, part{i, o.Key}) }
		if slices.ContainsFunc(step.Options, removed) {
			step.Options = slices.DeleteFunc(slices.Clone(step.Options), removed)
		}
		smaller = append(smaller, step)
	}
	return smaller
}

// unions joins the first removal with ever more of the others, and returns the largest first.
func unions(removals []removal) (all []removal) {
	union := removals[0]
	for _, r := range removals[1:] {
		added := slices.DeleteFunc(slices.Clone(r), func(p part) bool { return slices.Contains(union, p) })
		if len(added) > 0 {
			union = slices.Concat(union, added)
			all = append(all, union)
		}
	}
	slices.Reverse(all)
	return all
}

// clientsAndSteps removes each client, and then runs of steps, the longest first.
func clientsAndSteps(h History) (removals []removal) {
	steps := make(removal, len(h))
	for i := range h {
		steps[i].step = i
	}
	for _, name := range h.Clients() {
		removals = append(removals, slices.DeleteFunc(slices.Clone(steps), func(p part) bool { return h[p.step].Client != name }))
	}
	for run := max(len(h)/2, 1); run > 0; run /= 2 {
		for end := len(h); end >= run; end -= run {
			removals = append(removals, steps[end-run:end])
		}
	}
	return removals
}

// options removes an option from all the steps that have it, and then from single steps.
func options(h History) []removal {
	var everywhere, once []removal
	for i, step := range h {
		for _, o := range step.Options {
			p := part{i, o.Key}
			once = append(once, removal{p})
			if j := slices.IndexFunc(everywhere, func(r removal) bool { return r[0].option == o.Key }); j >= 0 {
				everywhere[j] = append(everywhere[j], p)
			} else {
				everywhere = append(everywhere, removal{p})
			}
		}
	}
	return append(slices.DeleteFunc(everywhere, func(r removal) bool { return len(r) == 1 }), once...)
}
