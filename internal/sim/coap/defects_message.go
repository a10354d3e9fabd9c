package coap

import (
	"bytes"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// tolerates acknowledges Confirmable datagrams that break a rule.
func tolerates(rule string) change {
	return garbled(rule, func(w *wire, m *coap.Message, packet []byte) {
		if !w.format.Stream && m.Type == coap.CON {
			w.answer(m, coap.ACK)
		} else {
			w.toPeer(packet)
		}
	})
}

func servesReply(w *wire, m *coap.Message, _ []byte) {
	m.Type = coap.NON
	w.deliver(*m)
}

func isEmpty(kind coap.Type) func(*coap.Message) bool {
	return func(m *coap.Message) bool { return m.Type == kind && m.Code == coap.Empty }
}

// formatDefects are those of message format (RFC 7252, 3) and rejection (4.2, 4.3).
func formatDefects(of sides) {
	of.both.defect("ignores-version", "takes a message of any version for version 1", "RFC7252-3-2",
		garbled(coap.RuleVersion, func(w *wire, _ *coap.Message, packet []byte) {
			packet[0] = packet[0]&0x3f | 1<<6
			w.toPeer(packet)
		}))
	of.both.defect("resets-other-versions", "answers an unknown version with a Reset that has Message ID 0", "RFC7252-3-2",
		garbled(coap.RuleVersion, func(w *wire, _ *coap.Message, _ []byte) { w.send(coap.Message{Type: coap.RST}) }))
	for _, c := range [][4]string{
		{"accepts-long-tokens", "a token length over 8", coap.RuleTokenLength, "RFC7252-3-4"},
		{"accepts-bare-marker", "a payload marker and no payload", coap.RuleBareMarker, "RFC7252-3-5"},
		{"accepts-delta-15", "an option delta of 15", coap.RuleOptionDelta, "RFC7252-3.1-2"},
		{"accepts-length-15", "an option length of 15", coap.RuleOptionLength, "RFC7252-3.1-3"},
		{"accepts-short-options", "an option that is cut short", coap.RuleTruncated, ""},
		{"accepts-long-empty", "code 0.00 and more bytes", coap.RuleEmpty, "RFC7252-4.1-2"},
		{"accepts-reserved-classes", "a code of a reserved class", coap.RuleReservedCode, ""},
	} {
		of.both.defect(c[0], "acknowledges a message with "+c[1], "RFC7252-4.2-2 "+c[3], tolerates(c[2]))
	}
	of.both.defect("hangs-on-bad-option", "reads nothing more from a port after an option delta of 15", "RFC7252-4.2-5", func(p *parts) {
		p.Wrap(func(s *sim.Shim) {
			receive := s.OnReceive
			s.OnReceive = func(packet []byte) {
				receive(packet)
				if _, err := coap.UDP.Parse(packet); !formatOf(s.Port.Info()).Stream && codec.RuleOf(err) == coap.RuleOptionDelta {
					receive = func([]byte) {}
				}
			}
		})
	})
	of.both.defect("acknowledges-ping", "answers an Empty message with an Acknowledgement", "RFC7252-4.2-2", in(func(w *wire, m *coap.Message) {
		if !w.format.Stream && isEmpty(coap.CON)(m) {
			w.answer(m, coap.ACK)
		}
	}))
	of.both.defect("acknowledges-bad-non", "acknowledges an Empty Non-confirmable message", "RFC7252-4.3-3",
		garbled(coap.RuleEmptyNON, func(w *wire, m *coap.Message, _ []byte) { w.answer(m, coap.ACK) }))
	of.both.defect("resets-malformed-ack", "resets whatever it cannot parse, an Acknowledgement too", "RFC7252-4.2-5 RFC7252-4.2-6",
		garbled(coap.RuleOptionDelta, func(w *wire, m *coap.Message, _ []byte) { w.answer(m, coap.RST) }))
	of.both.defect("serves-any-type", "serves a request inside an Acknowledgement or a Reset", "RFC7252-4.2-5",
		garbled(coap.RuleACKContent, servesReply), garbled(coap.RuleRSTContent, servesReply))
	of.both.defect("resets-stray-replies", "resets an Acknowledgement or a Reset that matches nothing", "RFC7252-4.2-6",
		inOut(func(w *wire, m *coap.Message) {
			if _, sent := w.seen[m.ID]; m.Type.IsReply() && !sent {
				w.answer(m, coap.RST)
			}
		}, func(w *wire, m *coap.Message) { w.again(m) }))
	of.both.defect("refuses-leading-zeros", "does not recognise an integer that starts with a zero byte", "RFC7252-3.2-2", unknown(func(m *coap.Message, i int) bool {
		d := coap.Define(m.Code, m.Options[i].Number)
		return d != nil && d.Kind == coap.Integer && bytes.HasPrefix(m.Options[i].Value, []byte{0})
	}))

	of.client.defect("version-0", "leaves the version bits clear", coap.RuleVersion, mangled(func(_ coap.Message, data []byte) []byte {
		data[0] &= 0x3f
		return data
	}))
	of.client.defect("long-tokens", "uses tokens of 12 bytes", coap.RuleTokenLength, func(p *parts) { p.Token = func() []byte { return []byte("twelve bytes") } })
	of.client.defect("cuts-last-option", "sends one byte too few", coap.RuleTruncated, mangled(func(m coap.Message, data []byte) []byte {
		if m.Code == coap.GET {
			return data[:len(data)-1]
		}
		return data
	}))
	of.client.defect("unsorted-options", "adds Uri-Host after Uri-Path, with a delta that wraps", coap.RuleOptionOrder, mangled(func(m coap.Message, data []byte) []byte {
		if m.Code == coap.GET && len(m.Options) == 1 {
			return append(data, 0xe1, 0xfe, 0xeb, 'h') // 11 + 65528 = 3
		}
		return data
	}))
	of.server.defect("decimal-codes", "sends 2.05 as the number 205", coap.RuleReservedCode, out(when(is(coap.Content), recode(205))))
	of.server.defect("pads-integers", "always writes Content-Format in two bytes", "RFC7252-3.2-1", out(when(has(coap.ContentFormat), func(_ *wire, m *coap.Message) {
		n, _ := m.Options.Uint(coap.ContentFormat)
		*m = m.With(coap.ContentFormat.Bytes([]byte{byte(n >> 8), byte(n)}))
	})))
	of.server.defect("token-in-empty-ack", "echoes the token in an Empty Acknowledgement", coap.RuleEmpty,
		inOut(func(w *wire, m *coap.Message) { w.kept = *m }, when(isEmpty(coap.ACK), func(w *wire, m *coap.Message) { m.Token = w.kept.Token })))
	of.server.defect("method-in-ack", "leaves the request's code in an Acknowledgement", coap.RuleACKContent, out(when(isEmpty(coap.ACK), recode(coap.GET))))
	of.server.defect("code-in-reset", "puts 4.00 in a Reset", coap.RuleRSTContent, out(when(isEmpty(coap.RST), recode(coap.BadRequest))))
	of.server.defect("empty-non", "answers a Non-confirmable request with an Empty message first", coap.RuleEmptyNON, in(when(isRequest, func(w *wire, m *coap.Message) {
		if m.Type == coap.NON {
			w.send(coap.Message{Type: coap.NON, ID: m.ID})
		}
	})))
	of.server.defect("acknowledges-non", "acknowledges a Non-confirmable request", "RFC7252-4.3-2", in(when(isRequest, func(w *wire, m *coap.Message) {
		if m.Type == coap.NON {
			w.send(coap.Message{Type: coap.ACK, ID: m.ID})
		}
	})))
	of.server.defect("no-blocks", "sends a large body in one datagram", "RFC7252-4.6-1", out(inBlock(coap.Block2, func(_ *wire, m *coap.Message, b *coap.Block) {
		if b.More && b.SZX == coap.MaxSZX {
			m.Payload, b.More = Lines("large", 1700), false
		}
	})))
}

// transmissionDefects are those of retransmission (RFC 7252, 4.2), correlation (4.4), duplicates (4.5) and congestion (4.7).
func transmissionDefects(of sides) {
	of.both.defect("no-backoff", "resends every 3 s, four times", "RFC7252-4.2-7", timeouts(3, 3, 3, 3, 3))
	of.client.defect("resends-for-ever", "resends every 3 s, without end", "RFC7252-4.2-7 RFC7252-4.2-10",
		reshaped(func(int, sim.Schedule) (time.Duration, bool) { return 3 * time.Second, true }))
	of.both.defect("linear-backoff", "adds 2 s to its timeout each time", "RFC7252-4.2-8", timeouts(2, 4, 6, 8, 10))
	of.both.defect("resends-early", "starts from a timeout of half a second", "RFC7252-4.2-9 RFC7252-4.8.1-3", timeouts(0.5, 1, 2, 4, 8))
	of.both.defect("resends-too-often", "makes a fifth resend", "RFC7252-4.2-10", out(func(w *wire, m *coap.Message) {
		if m.Type == coap.CON && !w.format.Stream {
			w.count++
			if w.count == 5 {
				again := *m
				w.After(3*time.Second, func() { w.send(again) })
			}
		}
	}))
	of.both.defect("one-late-resend", "resends once, after half a minute", "RFC7252-4.2-8", timeouts(30, 60))
	of.both.defect("resends-too-long", "starts from a timeout of 4 s", "RFC7252-4.2-11", timeouts(4, 8, 16, 32, 64))
	of.client.defect("fixed-timeout", "always starts from the same timeout", "RFC7252-4.8.1-4", timeouts(2.5, 5, 10, 20, 40))
	of.both.defect("no-last-timeout", "gives up at the moment of its last resend", "RFC7252-4.2-16", timeouts(2.5, 5, 10, 20, 0))
	for kind, name := range [...]string{coap.ACK: "ignores-ack", coap.RST: "ignores-reset"} {
		if name == "" {
			continue
		}
		// It keeps its own copy of the message, and plays the back-off out whatever the endpoint has heard.
		of.both.defect(name, "goes on resending after an Empty "+coap.Type(kind).String(), "RFC7252-4.2-12", inOut(
			when(isEmpty(coap.Type(kind)), func(w *wire, m *coap.Message) {
				if sent, ok := w.seen[m.ID]; ok && sent.Type == coap.CON && w.count < 8 {
					w.count++
					w.After(3*time.Second, func() { w.send(sent) })
				}
			}), func(w *wire, m *coap.Message) { w.again(m) }))
	}
	of.server.defect("wants-empty-ack", "goes on resending after an Acknowledgement that has a code", "RFC7252-5.2.2-3", in(when(isResponse, drop)))
	of.client.defect("no-piggyback", "does not look inside an Acknowledgement", "RFC7252-5.2.1-1", in(when(isResponse, func(w *wire, m *coap.Message) {
		if m.Type == coap.ACK {
			w.drop()
		}
	})))
	of.both.defect("any-ack", "takes any Acknowledgement for that of its latest message", "RFC7252-4.4-3", inOut(
		when(isEmpty(coap.ACK), func(w *wire, m *coap.Message) { m.ID = w.kept.ID }),
		func(w *wire, m *coap.Message) {
			if m.Type == coap.CON {
				w.kept = *m
			}
		}))
	of.server.defect("ack-from-anywhere", "matches an Acknowledgement by its Message ID alone", "RFC7252-4.4-3 RFC7252-9.1.1-2", func(p *parts) {
		senders := map[uint16]*wire{}
		inOut(when(isEmpty(coap.ACK), func(w *wire, m *coap.Message) {
			if sender := senders[m.ID]; sender != nil && sender != w {
				sender.deliver(*m)
			}
		}), func(w *wire, m *coap.Message) {
			if m.Type == coap.CON {
				senders[m.ID] = w
			}
		})(p)
	})
	of.server.defect("swaps-id-bytes", "echoes the Message ID in the wrong byte order", "RFC7252-4.4-1 RFC7252-4.2-1", out(func(_ *wire, m *coap.Message) {
		if m.Type.IsReply() {
			m.ID = m.ID<<8 | m.ID>>8
		}
	}))
	of.server.defect("never-acknowledges", "sends a response in place of an Acknowledgement, as Non-confirmable", "RFC7252-4.2-1", out(func(w *wire, m *coap.Message) {
		if m.Type == coap.ACK && m.Code != coap.Empty {
			m.Type = coap.NON
		}
	}))
	of.server.defect("changes-resends", "builds each resend of a response anew, with a counter in it", "RFC7252-4.4-2", out(when(isResponse, func(w *wire, m *coap.Message) {
		if w.again(m) {
			w.count++
			m.Payload = append(m.Payload, byte('0'+w.count%10))
		}
	})))
	of.both.defect("drops-duplicates", "does not acknowledge the second copy of a message", "RFC7252-4.5-1", in(func(w *wire, m *coap.Message) {
		if w.again(m) {
			w.drop()
		}
	}))
	of.server.defect("no-deduplication", "runs each copy of a POST", "RFC7252-4.5-1 RFC7252-4.5-2 RFC7252-4.5-3", forgetsDuplicates(is(coap.POST)))
	of.client.defect("acts-on-duplicates", "asks for the next block for each copy of a response", "RFC7252-4.5-2 RFC7252-4.5-3", inOut(
		when(isResponse, func(w *wire, m *coap.Message) {
			if w.again(m) {
				again := w.kept
				again.ID += 0x1000
				w.After(500*time.Millisecond, func() { w.send(again) })
			}
		}), when(isRequest, func(w *wire, m *coap.Message) { w.kept = *m })))
	of.server.defect("forgets-finished", "resets a repeated request once its separate response is out", "RFC7252-4.2-13", in(when(isRequest, func(w *wire, m *coap.Message) {
		if w.again(m) && w.answered[string(m.Token)].Code != coap.Empty && w.answered[string(m.Token)].Type == coap.CON {
			w.answer(m, coap.RST)
		}
	})))
	of.server.defect("piggybacks-late", "puts a slow response into a second Acknowledgement", "RFC7252-5.2.2-1", out(when(isResponse, func(w *wire, m *coap.Message) {
		if m.Type == coap.CON && !w.format.Stream && !m.Options.Has(coap.Observe) {
			m.Type, m.ID = coap.ACK, w.request(m).ID
		}
	})))
	of.client.defect("code-in-ack", "acknowledges a response with 2.04", "RFC7252-5.2.2-2", out(when(isEmpty(coap.ACK), recode(coap.Changed))))
	of.server.defect("keeps-old-port", "knows a client by its IP address, and answers at the first port that it used", "RFC7252-5.3.2-1 RFC7252-9.1.2-1 RFC8323-3.3-4 RFC8323-4.3-2", func(p *parts) {
		var first netem.Port
		p.Wrap(func(s *sim.Shim) {
			if first == nil {
				first = s.Port
			}
			s.OnSend = first.Send
		})
	})
	of.server.defect("duplicates-by-id", "takes a request for a duplicate if another port has used its Message ID", "RFC7252-5.3.2-1", func(p *parts) {
		replies := map[uint16]coap.Message{}
		inOut(when(isRequest, func(w *wire, m *coap.Message) {
			if reply, known := replies[m.ID]; known {
				w.drop()
				w.send(reply)
			}
		}), func(_ *wire, m *coap.Message) {
			if m.Type == coap.ACK {
				replies[m.ID] = m.Clone()
			}
		})(p)
	})
	of.client.defect("no-nstart", "sends every request at once", "RFC7252-4.7-1 RFC7252-4.7-2", func(p *parts) { p.Parameters.NStart = 100 })
}
