package jt808

import (
	"bytes"
	"math/bits"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// sending passes each frame that a peer sends through edit, which drops it by returning nil.
func sending(edit func(f jt808.Frame) []byte) sim.Wrap {
	return func(s *sim.Shim) {
		s.OnSend = func(data []byte) {
			if f, err := jt808.DecodeFrame(bytes.Clone(data)); err == nil {
				data = edit(f)
			}
			if data != nil {
				s.Port.Send(data)
			}
		}
	}
}

func editsFrames(edit func(*jt808.Frame)) sim.Wrap {
	return sending(func(f jt808.Frame) []byte { edit(&f); return f.Encode() })
}

// edits changes the bodies of one type that a peer sends.
func edits[B jt808.Body](edit func(B)) sim.Wrap {
	return editsFrames(func(f *jt808.Frame) {
		m, _ := f.Decode(f.ID.Sender())
		if b, ok := m.Body.(B); ok {
			edit(b)
			f.Data = jt808.EncodeBody(f.Edition, b)
		}
	})
}

// editsResponses changes the general responses of either side.
func editsResponses(edit func(*jt808.Response)) sim.Wrap {
	return editsFrames(func(f *jt808.Frame) {
		if m, _ := f.Decode(f.ID.Sender()); m.General() != nil {
			edit(m.General())
			f.Data = jt808.EncodeBody(f.Edition, m.Body)
		}
	})
}

// deafTo keeps the frames that match from a peer.
func deafTo(match func(f jt808.Frame, packet []byte) bool) sim.Wrap {
	return func(s *sim.Shim) {
		s.OnReceive = func(packet []byte) {
			if f, err := jt808.DecodeFrame(packet); err != nil || !match(f, packet) {
				s.Peer.Receive(packet)
			}
		}
	}
}

func ignores(ids ...jt808.ID) sim.Wrap {
	return deafTo(func(f jt808.Frame, _ []byte) bool { return slices.Contains(ids, f.ID) })
}

func withholds(ids ...jt808.ID) sim.Wrap {
	return sending(func(f jt808.Frame) []byte {
		if slices.Contains(ids, f.ID) {
			return nil
		}
		return f.Encode()
	})
}

// quirkSet adds quirks to either peer.
type quirkSet[P any] struct {
	*sim.Quirks[P]
	side codec.Side
	link func(*P) *linkParts
}

func (q quirkSet[P]) defect(name, summary, breaks string, wrap sim.Wrap) {
	q.Defect(name, summary, breaks, func(p *P) { q.link(p).Wrap(wrap) })
}

func (q quirkSet[P]) variant(name, summary string, wrap sim.Wrap) {
	q.Variant(name, summary, func(p *P) { q.link(p).Wrap(wrap) })
}

// either picks what applies to the set's side.
func (q quirkSet[P]) either(terminal, platform string) string {
	return [...]string{codec.Client: terminal, codec.Server: platform}[q.side]
}

// malformed adds, for each message, a defect that gets its layout wrong.
func (q quirkSet[P]) malformed(ids ...jt808.ID) {
	for _, id := range ids {
		q.Defect("malformed-"+id.String(), "sends a "+id.String()+" body of the wrong length", id.LayoutRule(jt808.Edition2019), func(p *P) {
			q.link(p).Wrap(editsFrames(func(f *jt808.Frame) {
				switch {
				case f.ID != id:
				case len(f.Data) == 0:
					f.Data = []byte{0}
				default:
					f.Data = nil
				}
			}))
		})
	}
}

func (q quirkSet[P]) addFrameDefects() {
	q.defect("no-opening-flag", "sends a flag only at the end of a message", "JT808-4.4.2-1", sending(func(f jt808.Frame) []byte {
		return f.Encode()[1:]
	}))
	q.defect("no-escapes", "sends 0x7d and 0x7e as they are", "JT808-4.4.2-2", sending(func(f jt808.Frame) []byte {
		return slices.Concat([]byte{jt808.Flag}, f.Content(), []byte{jt808.Checksum(f.Content()), jt808.Flag})
	}))
	q.defect("sum-for-checksum", "adds the bytes up, as annex A does for peripherals", "JT808-4.4.5-1", sending(func(f jt808.Frame) []byte {
		var sum byte
		for _, b := range f.Content() {
			sum += b
		}
		return jt808.SealWith(f.Content(), sum)
	}))
	q.defect("length-counts-checksum", "announces a body one byte too long", "JT808-4.4.3-1", sending(func(f jt808.Frame) []byte {
		return jt808.Seal(append(f.Append(nil, len(f.Data)+1), f.Data...))
	}))
	q.defect("short-header", "leaves the phone number and the body out", "JT808-4.4.1-1", sending(func(f jt808.Frame) []byte { return jt808.Seal(f.Content()[:6]) }))
	q.defect("version-0", "leaves the protocol version at 0", "JT808-4.4.3-2", editsFrames(func(f *jt808.Frame) { f.Version = 0 }))
	q.defect("phone-padded-with-f", "pads the phone number with the digit F", "JT808-4.2-1", editsFrames(func(f *jt808.Frame) { f.Phone[4] |= 0xf0 }))
	q.defect("reserved-bit", "sets bit 15 of the attributes", "JT808-4.4.3-8", editsFrames(func(f *jt808.Frame) { f.Reserved = true }))
	q.defect("packages-from-0", "numbers sub-packages from 0", "JT808-4.4.3-9", editsFrames(func(f *jt808.Frame) { f.Split, f.Total, f.Index = true, max(f.Total, 1), max(f.Index, 1)-1 }))
	q.defect("other-sides-response", "answers with the other side's general response", "JT808-B-1", editsFrames(func(f *jt808.Frame) {
		if f.ID&0x7fff == jt808.IDTerminalResponse {
			f.ID ^= 0x8000
		}
	}))
	q.Defect("constant-serial", "gives every message the serial number 0", "JT808-4.4.3-4", func(p *P) { q.link(p).serial = func(uint16) uint16 { return 0 } })
	q.Defect("falling-serial", "counts its serial numbers down", "JT808-4.4.3-5", func(p *P) { q.link(p).serial = func(n uint16) uint16 { return -n } })
}

func (q quirkSet[P]) addReceiverDefects() {
	echo := q.either("JT808-8.1-3", "JT808-8.2-3")
	q.defect("little-endian-reply", "swaps the bytes of the serial number that it answers", "JT808-4.3-1 "+echo,
		editsResponses(func(r *jt808.Response) { r.Serial = bits.ReverseBytes16(r.Serial) }))
	q.defect("reply-id-0", "leaves the ID out of a general response", echo, editsResponses(func(r *jt808.Response) { r.To = 0 }))
	q.defect("result-255", "answers with a result of its own", q.either("JT808-8.1-2", "JT808-8.2-2"), editsResponses(func(r *jt808.Response) { r.Result = 255 }))
	q.defect("checksum-not-unescaped", "drops a message whose checksum is escaped", "JT808-4.4.2-3",
		deafTo(func(_ jt808.Frame, packet []byte) bool { return packet[len(packet)-3] == jt808.Escape }))
	q.defect("unescapes-in-two-passes", "restores 0x7d first, and so takes 0x7d 0x02 in the data for 0x7e", "JT808-4.4.2-3",
		deafTo(func(f jt808.Frame, _ []byte) bool { return bytes.Contains(f.Content(), []byte{jt808.Escape, 2}) }))
	q.defect("fails-escaped-messages", "verifies the checksum before it restores the escapes, and answers with a failure", "JT808-4.4.2-3", func(s *sim.Shim) {
		var escaped *jt808.Header
		deafTo(func(f jt808.Frame, packet []byte) bool {
			escaped = nil
			if !f.ID.IsAnswer() && slices.Contains(packet, jt808.Escape) {
				escaped = &f.Header
			}
			return false
		})(s)
		editsFrames(func(f *jt808.Frame) {
			if escaped != nil && f.ID.IsAnswer() {
				*f = generalResponse(*f, *escaped, jt808.Failure)
			}
		})(s)
	})
	q.defect("nine-bit-length", "drops a body of 512 bytes or more", "JT808-4.4.3-1", deafTo(func(f jt808.Frame, _ []byte) bool { return len(f.Data) >= 512 }))
	q.defect("no-sub-packages", "drops sub-packages", "JT808-4.4.3-10", deafTo(func(f jt808.Frame, _ []byte) bool { return f.Split }))
	q.defect("checksum-unchecked", "takes in a message whatever its checksum", "JT808-4.4.2-4", func(s *sim.Shim) {
		s.OnReceive = func(packet []byte) {
			if f, _ := jt808.DecodeFrame(packet); f.Edition != 0 {
				s.Peer.Receive(f.Encode())
			}
		}
	})
	q.defect("one-message-a-read", "takes each read for one whole message", "JT808-4.4.2-5", func(s *sim.Shim) {
		deafTo(func(f jt808.Frame, _ []byte) bool {
			return s.Port.Info().SplitIn || s.Port.Info().MergedIn && !f.ID.IsAnswer()
		})(s)
	})
	q.defect("no-wrap", "drops a message whose serial number has wrapped, as an old one", "JT808-4.4.3-6", func(s *sim.Shim) {
		var highest uint16
		deafTo(func(f jt808.Frame, _ []byte) bool {
			highest = max(highest, f.Serial)
			return f.Serial < highest
		})(s)
	})
	q.defect("silent-on-repeats", "does not answer a retransmission", q.either("JT808-6.1.1-1", "JT808-6.1.2-1"), func(s *sim.Shim) {
		var last jt808.Header
		deafTo(func(f jt808.Frame, _ []byte) bool {
			repeat := f.Header == last
			last = f.Header
			return repeat
		})(s)
	})
	q.defect("silent-on-unknown", "does not answer a message that it does not know", q.either("JT808-6.1.1-4", "JT808-6.1.2-8"),
		deafTo(func(f jt808.Frame, _ []byte) bool { return f.ID.LayoutRule(f.Edition) == "" }))
	q.defect("no-resend-requests", "never asks for a missing sub-package, and confirms only the last one", "JT808-7.12-2", confirmsLastPackage)
	q.defect("asks-from-0", "counts the sub-packages that it asks for from 0", "JT808-8.6-2", editsFrames(func(f *jt808.Frame) {
		if f.ID == jt808.IDResendRequest || f.ID == jt808.IDTerminalResendRequest {
			f.Data[len(f.Data)-1]--
		}
	}))
	q.defect("resend-by-last-serial", "asks for sub-packages by the wrong serial number", "JT808-8.6-2", editsFrames(func(f *jt808.Frame) {
		if f.ID == jt808.IDResendRequest || f.ID == jt808.IDTerminalResendRequest {
			f.Data[1] += 2
		}
	}))
}

// confirmsLastPackage answers a long message once, when its last sub-package comes, whatever went before.
func confirmsLastPackage(s *sim.Shim) {
	var latest jt808.Header
	deafTo(func(f jt808.Frame, _ []byte) bool { latest = f.Header; return false })(s)
	sending(func(f jt808.Frame) []byte {
		if m, _ := f.Decode(f.ID.Sender()); m.Resend() != nil || m.General() != nil && latest.Index < latest.Total {
			return nil
		}
		return f.Encode()
	})(s)
}

func (q quirkSet[P]) addTimerDefects() {
	resend, formula := q.either("JT808-6.1.2-2", "JT808-6.1.1-2"), q.either("JT808-6.1.2-3", "JT808-6.1.1-3")
	q.Defect("no-retransmission", "sends each message once", resend, func(p *P) { q.link(p).retries = func(int) int { return 0 } })
	q.Defect("doubling-timeout", "doubles its timeout, as other protocols do", formula, func(p *P) {
		q.link(p).backOff = func(previous time.Duration, _ int) time.Duration { return 2 * previous }
	})
	q.Defect("constant-timeout", "never lengthens its timeout", formula, func(p *P) {
		q.link(p).backOff = func(previous time.Duration, _ int) time.Duration { return previous }
	})
}

// generalResponse returns a frame like f that answers a message with a result.
func generalResponse(f jt808.Frame, to jt808.Header, result jt808.Result) jt808.Frame {
	body := jt808.Response{Serial: to.Serial, To: to.ID, Result: result}.From(f.ID.Sender())
	f.ID, f.Data = body.ID(), jt808.EncodeBody(f.Edition, body)
	return f
}

func (q quirkSet[P]) addVariants() {
	q.variant("slow", "sends everything 300 ms late", sim.Late(300*time.Millisecond))
	q.variant("closes-with-reset", "ends connections with a reset", sim.ClosesWithReset)
	q.variant("never-asks-again", "leaves missing sub-packages to the sender's timer", withholds(jt808.IDResendRequest, jt808.IDTerminalResendRequest))
	q.variant("closes-on-bad-frame", "hangs up on a frame that it cannot verify", func(s *sim.Shim) {
		s.OnReceive = func(packet []byte) {
			if _, err := jt808.DecodeFrame(packet); err != nil && s.Port.Info().Transport != netem.UDP {
				s.Port.Close()
				return
			}
			s.Peer.Receive(packet)
		}
	})
	q.Variant("confirms-first", "sends a general response ahead of a message's own response", func(p *P) {
		q.link(p).taken = func(l *link, m jt808.Message) {
			if dedicated[m.ID] != 0 {
				l.respond(m.Header, jt808.Success)
			}
		}
	})
	q.Variant("confirms-each-package", "gives each sub-package a general response with its own serial number, also those of a media upload", func(p *P) {
		q.link(p).confirmsPackages = func(jt808.ID) bool { return true }
	})
	q.variant("confirms-packages-in-order", "confirms each sub-package by its own serial number, and drops one that comes after a gap", func(s *sim.Shim) {
		var next uint16
		deafTo(func(f jt808.Frame, _ []byte) bool {
			if f.Split && f.Index > max(next, 1) {
				return true
			}
			if f.Split {
				next = f.Index + 1
			}
			return false
		})(s)
		withholds(jt808.IDResendRequest, jt808.IDTerminalResendRequest)(s)
	})
	q.variant("no-optional-queries", "says that it does not support a query of the time or of its attributes", func(s *sim.Shim) {
		var query jt808.Header
		deafTo(func(f jt808.Frame, _ []byte) bool { query = f.Header; return false })(s)
		editsFrames(func(f *jt808.Frame) {
			if f.ID == jt808.IDTimeResponse || f.ID == jt808.IDAttributesResponse {
				*f = generalResponse(*f, query, jt808.Unsupported)
			}
		})(s)
	})
	q.Variant("counts-from-0", "reads N in formula (1) as 0 for the first retransmission", func(p *P) {
		q.link(p).backOff = func(previous time.Duration, n int) time.Duration { return previous * time.Duration(n) }
	})
	q.Variant("serial-runs-on", "has a counter that began long before, and is about to wrap", func(p *P) {
		q.link(p).serial = func(n uint16) uint16 { return n - 3 }
	})
}

func (q quirkSet[P]) addCommon() {
	q.addFrameDefects()
	q.addReceiverDefects()
	q.addTimerDefects()
	q.addVariants()
}
