package history

import (
	"math/rand/v2"
	"slices"
)

// Dimension is one way in which histories differ, such as the publisher's QoS. Its first value is the plainest.
type Dimension struct {
	Name   string
	Values []string
}

// Choice holds a value of each dimension, by the dimension's name.
type Choice map[string]string

// Choose draws a value of each dimension.
func Choose(r *rand.Rand, dimensions []Dimension) Choice {
	choice := make(Choice, len(dimensions))
	for _, d := range dimensions {
		choice[d.Name] = Pick(r, d.Values...)
	}
	return choice
}

// Pick draws one of the values.
func Pick[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

// Sometimes returns an option once in so many times, and otherwise "".
func Sometimes(r *rand.Rand, times int, option string) string {
	if r.IntN(times) == 0 {
		return option
	}
	return ""
}

// pair is a value of one dimension together with a value of a later one, each by its index.
type pair struct{ first, firstValue, second, secondValue int }

// Cover returns a few choices among which every pair of values occurs. The same table always gives the same choices.
func Cover(dimensions []Dimension) (choices []Choice) {
	var all []pair
	open := map[pair]bool{}
	for i, a := range dimensions {
		for j := i + 1; j < len(dimensions); j++ {
			for n := range len(a.Values) * len(dimensions[j].Values) {
				p := pair{i, n % len(a.Values), j, n / len(a.Values)}
				all, open[p] = append(all, p), true
			}
		}
	}
	// The pairs of the largest dimensions go first, as each of them needs a choice of its own.
	size := func(p pair) int { return len(dimensions[p.first].Values) * len(dimensions[p.second].Values) }
	slices.SortStableFunc(all, func(a, b pair) int { return size(b) - size(a) })
	for _, p := range all {
		if open[p] {
			choices = append(choices, extend(dimensions, p, open))
		}
	}
	return choices
}

// extend completes a pair, with the value of each other dimension that covers the most open pairs, and closes those.
func extend(dimensions []Dimension, start pair, open map[pair]bool) Choice {
	chosen := slices.Repeat([]int{-1}, len(dimensions))
	chosen[start.first], chosen[start.second] = start.firstValue, start.secondValue
	pairsWith := func(i, value int) (pairs []pair) {
		for j, other := range chosen {
			if other >= 0 && j < i {
				pairs = append(pairs, pair{j, other, i, value})
			} else if other >= 0 && j > i {
				pairs = append(pairs, pair{i, value, j, other})
			}
		}
		return slices.DeleteFunc(pairs, func(p pair) bool { return !open[p] })
	}
	for i, d := range dimensions {
		if chosen[i] >= 0 {
			continue
		}
		best := 0
		for value := range d.Values {
			if len(pairsWith(i, value)) > len(pairsWith(i, best)) {
				best = value
			}
		}
		chosen[i] = best
	}
	choice := Choice{}
	for i, d := range dimensions {
		choice[d.Name] = d.Values[chosen[i]]
		for _, p := range pairsWith(i, chosen[i]) {
			delete(open, p)
		}
	}
	return choice
}
