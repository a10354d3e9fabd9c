package replays

import "fmt"

// A standard may promise that one sender's messages keep their order. A player says who sends to which address,
// and a reader from which address a message has come. Where an address has several senders, they may overtake one another.

// Sends notes a message to an address. Those of one sender keep their order. The sender "" keeps none.
func (t *Track) Sends(address, sender string) {
	address = t.plain(address)
	if sender != "" {
		sender = fmt.Sprint(sender, " on flow ", t.Number)
	}
	if earlier, known := t.senders[address]; known && earlier != sender {
		sender = ""
	}
	t.senders[address] = sender
}

// InOrder says that the latest answer is a message from an address. It is ordered among those with its key, sender and class.
func (a *Answers) InOrder(address, class string) {
	latest := &a.list[len(a.list)-1]
	latest.address, latest.class = a.Plain(address), class
}

// disorder returns the first message of each sender that has overtaken one which came before it in the recording.
// partner has the live answer that means the same as each recorded one, or -1.
func (t *Track) disorder(partner []int) (found []Difference) {
	type stream struct{ key, sender, class string }
	recorded, live := t.answers[0].list, t.answers[1].list
	streamOf := func(a answer) stream { return stream{a.key, t.senders[a.address], a.class} }
	// Where a message is missing, those that look alike cannot be told apart.
	judged := map[stream]bool{}
	for i, a := range recorded {
		if a.address != "" && partner[i] < 0 {
			judged[streamOf(a)] = true
		}
	}
	previous := map[stream]int{}
	for i, a := range recorded {
		s := streamOf(a)
		if a.address == "" || s.sender == "" || judged[s] {
			continue
		}
		if before, seen := previous[s]; seen && partner[i] < partner[before] {
			judged[s] = true
			found = append(found, Difference{
				a.frame, live[partner[i]].at, fmt.Sprintf("%s, after %s", a, recorded[before]), "the other order, though one client sent both",
			})
		}
		previous[s] = i
	}
	return found
}
