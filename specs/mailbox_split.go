package specs

import "slices"

// SendSplit sends a packet in pieces, which start at these offsets, with proof that the target has read the first alone.
// That piece leaves in one segment with a question, such as a ping, and the rest follows only after its answer.
// Where no question can be asked, as before a login, [netem.Split] leaves a pause that fits the target's speed.
func (m *Mailbox[P]) SendSplit(question []byte, answer func(P) bool, packet []byte, offsets ...int) {
	m.Send(slices.Concat(question, packet[:offsets[0]]))
	m.Expect("an answer to a whole packet, although part of the next has come with it", answer)
	for i, start := range offsets {
		m.s.Sleep(m.ReadPause())
		end := len(packet)
		if i+1 < len(offsets) {
			end = offsets[i+1]
		}
		m.Send(packet[start:end])
	}
}
