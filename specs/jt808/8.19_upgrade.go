package jt808

import (
	"encoding/binary"
	"os"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/netem"
)

var _ = describe("8.19 Upgrade package", func() {
	for _, c := range []struct {
		slug, title string
		interrupt   func(*peer, frames)
	}{
		{"loss", "a lost sub-package", (*peer).loseSecond},
		{"cut", "a cut", (*peer).cutInSecond},
		{"reboot", "a power cut", (*peer).restartAfterFirst},
	} {
		clientSpec("terminal/upgrade/"+c.slug, "installs nothing after "+c.title+" in an upgrade, and takes the package anew",
			cites("JT808-8.19-1", "JT808-8.20-1", "JT808-8.20-2").Over(overTCP, overTLS).CleanLink().Takes(time.Minute), func(s *session) {
				image := s.upgradeImage()
				p := s.device()
				upgrade := p.upgradeOf(image)
				c.interrupt(p, p.compose(upgrade))
				s.serveFor(3*s.Quiet(), nil)
				s.Judging("JT808-8.20-2")
				s.Require(!slices.Contains(s.upgradeResults(), upgraded), "no success of an upgrade whose package is not whole", "it reported success")

				s.Step("the whole package is sent")
				before := len(s.upgradeResults())
				s.Judging("JT808-8.19-1")
				s.latest.expectUpgradeTaken(upgrade)
				s.Judging("JT808-8.20-1")
				reported := s.serveFor(s.returnWait(), func() bool { return len(s.upgradeResults()) > before })
				s.Require(reported, "the result of the upgrade", "none in %v (set timing.device_wait if it takes longer)", s.returnWait())
				s.Note("the result of the upgrade was %d", s.upgradeResults()[before])
			})
	}
})

// upgraded is the result of an upgrade that has succeeded.
const upgraded = 0

// upgradeImage returns a package that the terminal accepts.
func (s *session) upgradeImage() []byte {
	const least = 2 * jt808.MaxBody
	path := s.Need(upgradePackage)
	if s.Target.Reference {
		return make([]byte, least)
	}
	image, err := os.ReadFile(path)
	s.Assume(err == nil, "the file in fixtures."+upgradePackage.Key, "%v", err)
	if len(image) < least || len(image) > longestUpgrade {
		s.Skip("name a package of 2 KiB to 16 MiB in fixtures.%s", upgradePackage.Key)
	}
	return image
}

// longestUpgrade keeps two transfers, with their responses, within one trace.
const longestUpgrade = 16 << 20

// upgradeOf returns the message of table 21, for the terminal itself and with the maker that it names.
func (p *peer) upgradeOf(image []byte) jt808.Body {
	const ofTerminal, makerSize = 0, 5
	maker := make([]byte, makerSize)
	answer := p.beyondReceipt(p.prepare(&jt808.QueryAttributes{}), jt808.IDAttributesResponse)
	if attributes, ok := answer.Body.(*jt808.AttributesResponse); ok {
		copy(maker, attributes.Maker)
	}
	version := p.s.Values.Text(upgradeVersion)
	size := binary.BigEndian.AppendUint32(nil, uint32(len(image)))
	return &jt808.Raw{Of: jt808.IDUpgrade, Data: slices.Concat([]byte{ofTerminal}, maker, []byte{byte(len(version))}, []byte(version), size, image)}
}

// transmitPaced sends sub-packages, each once the one before is answered if the terminal answers the first. It returns a refusal, if one comes.
func (p *peer) transmitPaced(whole, some frames) (refusal message, refused bool) {
	wait := p.s.Quiet()
	for _, f := range some {
		p.transmit(frames{f})
		answer, came := p.Within(wait, p.answers(whole))
		if came && hasResult(answer, jt808.Unsupported) {
			p.s.NA("it does not support upgrades")
		}
		if came && !succeeded(answer) {
			return answer, true
		}
		if !came {
			wait = p.s.Quiet() / 50
		}
	}
	return message{}, false
}

func (p *peer) loseSecond(m frames) {
	p.holds = asksForPackages // so that the package stays incomplete
	p.s.Step("sub-package 2 of %d is lost", len(m))
	p.transmitPaced(m, slices.Delete(slices.Clone(m), 1, 2))
}

func (p *peer) cutInSecond(m frames) {
	p.transmitPaced(m, m[:1])
	second := m[1].Encode()
	p.Send(second[:len(second)/2])
	p.Cut()
	p.s.device()
}

func (p *peer) restartAfterFirst(m frames) {
	s := p.s
	p.transmitPaced(m, m[:1])
	p.Partition()
	if !s.Relaunch() {
		s.Skip("set hooks.reset in a profile: a command that cuts the terminal's power for a moment")
	}
	s.device()
}

// expectUpgradeTaken sends a whole package, and requires the terminal to confirm it.
func (p *peer) expectUpgradeTaken(upgrade jt808.Body) {
	m := p.compose(upgrade)
	p.holds = nil
	answer, came := p.transmitPaced(m, m[:len(m)-1])
	if !came {
		p.TakeAll(p.answers(m))
		p.transmit(m[len(m)-1:])
		answer, came = p.tryWithin(p.s.Patience(), p.answers(m))
	}
	p.s.Require(came && succeeded(answer), "a general response with success", "%s", p.Seen(answer, came))
}

// serveFor serves the terminal for d, also on any new connection, or until done reports true, and returns which.
func (s *session) serveFor(d time.Duration, done func() bool) bool {
	for end := s.Now() + d; s.Now() < end && !s.Exited(); {
		if done != nil && done() {
			return true
		}
		s.tryAccept("terminal", s.Quiet()/4, nil)
	}
	if s.latest.Ended() && done == nil {
		s.device()
	}
	return done != nil && done()
}

// upgradeResults returns the results that the terminal has reported, on any connection.
func (s *session) upgradeResults() (results []byte) {
	for _, e := range s.Events() {
		if e.Kind != netem.Packet || e.From != codec.Client {
			continue
		}
		f, err := jt808.DecodeFrame(slices.Clone(e.Data))
		if err == nil && f.ID == jt808.IDUpgradeResult && len(f.Data) == 2 {
			results = append(results, f.Data[1])
		}
	}
	return results
}
