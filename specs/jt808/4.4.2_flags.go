package jt808

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/jt808"
)

var _ = describe("4.4.2 Flags", func() {
	for _, c := range []struct {
		slug, title string
		serial      uint16
	}{
		{"escape/header", "restores and makes escapes in the header", 0x7d7e},
		{"escape/lookalike", "does not take an escaped 0x7d before 0x02 for 0x7e", 0x7d02},
	} {
		eitherSideSpec(c.slug, c.title, cites("JT808-4.4.2-3").Also("JT808-4.4.2-2", "JT808-4.4.5-1"), func(_ *session, p *peer) {
			p.ping()
			p.end.Serial = c.serial
			p.expectUnderstood(p.compose(p.plainRequest()))
		})
	}

	eitherSideSpec("escape/body", "restores a body that is full of escapes", cites("JT808-4.4.2-3"), func(_ *session, p *peer) {
		p.prepare(p.sized(shortBody))
		switch body := p.sized(300).(type) {
		case *jt808.Location:
			for _, extra := range body.Extras {
				copy(extra.Value, slices.Repeat([]byte{jt808.Flag, jt808.Escape, 2, jt808.Escape, 1}, len(extra.Value)))
			}
			p.expectUnderstood(p.compose(body))
		case *jt808.Text:
			body.Text = jt808.String(strings.Repeat("~}", 16)) + "}\x02"
			p.expectAnswer(p.compose(body)) // a terminal may refuse to show a control character
		}
	})

	for _, sum := range []byte{jt808.Escape, jt808.Flag} {
		name := fmt.Sprintf("%02x", sum)
		eitherSideSpec("escape/checksum-"+name, "restores a checksum of 0x"+name, cites("JT808-4.4.2-3"), func(_ *session, p *peer) {
			p.ping()
			m := p.compose(p.plainRequest())
			for checksum(m[0]) != sum {
				m = p.compose(p.plainRequest())
			}
			p.expectUnderstood(m)
		})
	}

	spec("escape/own-checksum", "escapes a checksum of its own", cites("JT808-4.4.2-2"), func(s *session) {
		p := s.login()
		const tries = 4
		for range tries {
			// The next response differs from this one in its own serial number, and in the one of ours that it quotes.
			next := p.ping().frame()
			next.Serial++
			for ; ; p.end.Serial++ {
				next.Data = jt808.EncodeBody(s.edition, &jt808.PlatformResponse{Serial: p.end.Serial, To: jt808.IDHeartbeat})
				if checksum(next) == jt808.Escape {
					break
				}
			}
			if checksum(p.expectAnswer(p.compose(&jt808.Heartbeat{})).frame()) == jt808.Escape {
				return
			}
		}
		s.NA("its serial numbers cannot be foreseen, so neither can its checksums")
	})

	eitherSideSpec("checksum/wrong", "does not accept a message with a wrong checksum", cites("JT808-4.4.2-4").Enforces("JT808-4.4.5-1"), func(s *session, p *peer) {
		start := s.Now()
		p.ping()
		answerTime := s.Now() - start
		m := p.compose(p.plainRequest())
		p.Send(jt808.SealWith(m[0].Content(), checksum(m[0])^0x10))
		p.expectNoSuccess(m, s.Quiet()+2*answerTime)
	})

	eitherSideSpec("stream/byte-by-byte", "finds a message that comes a byte at a time", cites("JT808-4.4.2-5").Over(overTCP, overTLS).Takes(3*time.Second), func(_ *session, p *peer) {
		p.ping()
		whole := p.compose(p.plainRequest())
		p.end.Serial = 0x7e7d // so that the escapes are split too
		split := p.compose(p.plainRequest())
		packet := split[0].Encode()
		var offsets []int
		for offset := 2; offset < len(packet); offset++ {
			offsets = append(offsets, offset)
		}
		p.SendSplit(whole[0].Encode(), p.answers(whole), packet, offsets...)
		p.expectWellFormed(split, p.Expect("an answer to the message that came in pieces", p.answers(split)))
	})

	eitherSideSpec("stream/joined", "finds two messages that come in one segment", cites("JT808-4.4.2-5").Over(overTCP, overTLS).CleanLink(), func(_ *session, p *peer) {
		p.ping()
		first, second := p.compose(p.plainRequest()), p.compose(p.plainRequest())
		p.Send(append(first[0].Encode(), second[0].Encode()...))
		p.Expect("an answer to the first message", p.answers(first))
		p.Expect("an answer to the second message", p.answers(second))
	})

	clientSpec("terminal/stream/pairs", "reads each pair of messages that comes in one segment",
		cites("JT808-4.4.2-5").Over(overTCP, overTLS).CleanLink(), func(s *session) { s.ExpectPairsRead(s.stream()) })

	clientSpec("terminal/stream/cuts", "goes on from the first byte of a new connection, after a cut inside any message",
		cites("JT808-4.4.2-5").Over(overTCP, overTLS).CleanLink().Takes(15*time.Second), func(s *session) { s.ExpectRecovery(s.stream()) })
})

func checksum(f jt808.Frame) byte { return jt808.Checksum(f.Content()) }
