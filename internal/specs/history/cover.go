package history

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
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

// Cover returns a few choices among which every pair of values occurs. The same table always gives the same choices.
func Cover(dimensions []Dimension) (choices []Choice) {
	if len(dimensions) == 1 { // it has no pairs, so each value is a choice
		for _, value := range dimensions[0].Values {
			choices = append(choices, Choice{dimensions[0].Name: value})
		}
		return choices
	}
	c := newCovering(dimensions)
	for c.left > 0 {
		var best []int
		var bestGain int
		for first := range dimensions {
			if row, gain := c.row(first); gain > bestGain {
				best, bestGain = row, gain
			}
		}
		choice := Choice{}
		for i, value := range best {
			choice[dimensions[i].Name] = dimensions[i].Values[value-c.starts[i]]
			for _, other := range best[:i] {
				c.close(value, other)
			}
		}
		choices = append(choices, choice)
	}
	return choices
}

// covering numbers the values of all dimensions in one row, and knows which pairs of them no choice holds yet.
type covering struct {
	starts []int // the number of each dimension's first value, and then the count of all
	open   [][]bool
	openOf []int // how many open pairs each value is in
	left   int
}

func newCovering(dimensions []Dimension) *covering {
	c := &covering{starts: []int{0}}
	for i, d := range dimensions {
		c.starts = append(c.starts, c.starts[i]+len(d.Values))
	}
	values := c.starts[len(dimensions)]
	for i, d := range dimensions {
		for range d.Values {
			open := slices.Repeat([]bool{true}, values)
			clear(open[c.starts[i]:c.starts[i+1]])
			c.open, c.openOf = append(c.open, open), append(c.openOf, values-len(d.Values))
			c.left += c.starts[i]
		}
	}
	return c
}

func (c *covering) close(a, b int) {
	if c.open[a][b] {
		c.open[a][b], c.open[b][a] = false, false
		c.openOf[a]--
		c.openOf[b]--
		c.left--
	}
}

// row picks a value of each dimension, from the first on: the one that closes the most pairs, and then the one that has the most left.
func (c *covering) row(first int) (row []int, gain int) {
	n := len(c.starts) - 1
	row = slices.Repeat([]int{-1}, n)
	for step := range n {
		i, most := (first+step)%n, -1
		for value := c.starts[i]; value < c.starts[i+1]; value++ {
			var closes int
			for _, other := range row {
				if other >= 0 && c.open[value][other] {
					closes++
				}
			}
			if closes > most || closes == most && c.openOf[value] > c.openOf[row[i]] {
				row[i], most = value, closes
			}
		}
		gain += most
	}
	return row, gain
}

// Describe words a choice by the values in which it departs from the plainest.
func Describe(dimensions []Dimension, choice Choice) string {
	var parts []string
	for _, d := range dimensions {
		switch value := choice[d.Name]; {
		case value == d.Values[0]:
		case d.Values[0] == "": // its values are options, which speak for themselves
			parts = append(parts, value)
		default:
			parts = append(parts, d.Name+" "+value)
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "the plainest case")
}
