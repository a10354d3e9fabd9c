package gateway

import "fmt"

func (p *planner) qos(from, to *endpoint) {
	if !to.ShowsQoS || len(to.QoS) == 0 {
		return
	}
	for i, claimed := range from.QoS {
		mode, want := from.modes()[i], min(claimed, to.QoS[len(to.QoS)-1], to.surest())
		title := fmt.Sprintf("carries a message sent as %q %s at QoS %d", from.Modes[mode], way(from, to), want)
		p.add("3 QoS", from, to, fmt.Sprint("qos", mode), title, cites("GATEWAY-qos-1"), func(s *session) {
			r := s.openRoute(from, to)
			got := r.expectArrived(r.tryCross([]byte("on trial"), mode, s.Quiet()), "the message")
			s.Require(got.QoS == want, fmt.Sprintf("QoS %d, which the profile claims", want), "the message arrived at QoS %d", got.QoS)
		})
	}
}
