package sparkplug

import (
	"time"

	. "github.com/onsi/gomega"

	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

var _ = describe("5.9 Host application message ordering", func() {
	const slow = 8 * time.Second
	heals := cites(rules.ReorderHeals.ID).CleanLink().Takes(slow)

	hostSpec("order/lost", "asks for a rebirth when its reorder timeout has passed with a message missing",
		cites(rules.ReorderWaits.ID, rules.ReorderGivesUp.ID).CleanLink().Takes(slow), func(s *session) {
			timeout := s.reorderTimeout()
			n := s.ourNode().startInOrder()
			n.publishData(4)
			sent := s.Now()
			s.Judging(rules.ReorderGivesUp.ID)
			request := n.expectRebirthRequest("seq 4 followed 2")
			s.Judging(rules.ReorderWaits.ID)
			s.Expect(request.at-sent).To(BeNumerically(">=", timeout-s.Slack()), "a wait for its reorder timeout of %v", timeout)
		})

	hostSpec("order/one-of-two-lost", "asks for a rebirth when only one of two missing messages comes", cites(rules.ReorderGivesUp.ID).Takes(slow), func(s *session) {
		s.reorderTimeout()
		n := s.ourNode().startInOrder()
		n.publishData(5, 3)
		n.expectRebirthRequest("seq 4 never came")
	})

	hostSpec("order/swapped", "goes on when two messages come in the wrong order", heals, func(s *session) {
		s.reorderTimeout()
		n := s.ourNode().startInOrder()
		n.publishData(4, 3, 5)
		n.expectNoRebirthRequest("the seqs 2, 4, 3 and 5")
	})

	hostSpec("order/late", "goes on when a message comes within its reorder timeout", heals, func(s *session) {
		timeout := s.reorderTimeout()
		n := s.ourNode().startInOrder()
		n.publishData(4, 5)
		sent := s.Now()
		s.Sleep(timeout / 4)
		n.publishData(3, 6)
		s.Assume(s.Now()-sent+s.Slack() < timeout, "to send the missing message within the timeout", "it took %v", s.Now()-sent)
		n.expectNoRebirthRequest("seq 3 had come, late but in time")
	})

	hostSpec("order/swapped-at-wrap", "goes on when seq 0 overtakes 255", heals, func(s *session) {
		s.reorderTimeout()
		n := s.ourNode().startInOrder()
		for seq := uint64(3); seq < sp.MaxSeq; seq++ {
			n.publishData(seq)
		}
		n.publishData(0, sp.MaxSeq, 1)
		n.expectNoRebirthRequest("the seqs 254, 0, 255 and 1")
	})
})

// reorderTimeout returns the host's. The spec is na unless the profile gives one.
func (s *session) reorderTimeout() time.Duration {
	if s.Target.Profile.Timing[reorderTimeout.Key].Line == 0 {
		s.NA("it applies to a host with a reorder timeout; if this has one, set timing.reorder_timeout in a profile")
	}
	return s.Values.Duration(reorderTimeout)
}

func (n *ourNode) expectRebirthRequest(why string) *message {
	request, asked := n.Within(n.s.reorderTimeout()+n.s.Patience(), n.isRebirthRequest)
	n.s.Require(asked, rules.ReorderGivesUp.Acceptable(), "%s, and %s", why, n.Silence())
	return request
}

// expectNoRebirthRequest requires that the host goes on as before for as long as a reorder timer could run.
func (n *ourNode) expectNoRebirthRequest(after string) {
	s := n.s
	request, asked := n.Within(s.reorderTimeout()+s.Quiet(), n.isRebirthRequest)
	s.Require(!asked && !n.HungUp(), rules.ReorderHeals.Acceptable(), "after %s: %s", after, n.Seen(request, asked))

	s.Step("it is still counting if a true gap has its effect")
	n.publishData(100)
	if _, asked := n.Within(s.reorderTimeout()+s.Patience(), n.isRebirthRequest); !asked {
		s.Idle("asked for a rebirth after any gap")
	}
}
