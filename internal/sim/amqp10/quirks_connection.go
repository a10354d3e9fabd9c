package amqp10

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
)

// onNthHeader shows a tap the nth protocol header that the peer sends, from 1, and lets it be changed or dropped.
func onNthHeader(n int, see func(*wire.ProtocolHeader) bool) func(*parts) {
	return tapped(func(t *tap) {
		sent := 0
		onSend(t, func(h *wire.ProtocolHeader) bool { sent++; return sent != n || see(h) })
	})
}

func dropped(*wire.ProtocolHeader) bool { return false }

func staysOpen(t *tap) { t.OnClose = func(bool) {} }

// onChannelOne sends the frames of one type on channel 1.
func onChannelOne[T wire.Composite](t *tap) { onSend(t, func(T) bool { t.channel = 1; return true }) }

// onEmpty shows a hook the empty frames on their way.
func onEmpty(next func([]byte), see func(frame []byte) bool) func([]byte) {
	return func(data []byte) {
		if p, err := wire.Decode(data); err != nil || p.Body != nil || see(data) {
			next(data)
		}
	}
}

// headerDefects are about protocol headers and SASL.
func headerDefects(q registry) {
	q.broker.defect("no-header", "sends no protocol header of its own", "AMQP10-2.2-1 AMQP10-2.2-7 AMQP10-5.3-1", withholds(func(*wire.ProtocolHeader) bool { return true }))
	q.client.defect("no-header", "starts with a frame", "AMQP10-2.2-6", tapped(func(t *tap) {
		onSend(t, func(*wire.ProtocolHeader) bool { t.emit(wire.Login("", "")); return false })
	}))
	q.client.defect("waits-for-header", "waits for the server's protocol header", "AMQP10-2.2-5", onNthHeader(1, dropped))
	q.both.defect("no-second-header", "goes from the SASL outcome straight to open", "AMQP10-5.3.3.5-1", onNthHeader(2, dropped))
	q.broker.defect("sasl-after-plain-header", "announces SASL mechanisms under the plain protocol header", "AMQP10-2.2-2",
		follows(func(t *tap, h *wire.ProtocolHeader) {
			if h.Protocol == wire.ProtocolAMQP {
				t.emit(&wire.SASLMechanisms{Mechanisms: []wire.Symbol{wire.Plain}})
			}
		}))
	q.both.defect("never-hangs-up", "leaves the socket open when it gives up on a connection", "AMQP10-2.2-3 AMQP10-5.1-1", tapped(staysOpen))
	q.broker.defect("keeps-strangers", "answers a header that it does not accept, and leaves the socket open", "AMQP10-2.2-8 AMQP10-2.2-10 AMQP10-2.2-11", tapped(staysOpen))
	q.broker.defect("requires-sasl-silently", "does not answer a client that skips SASL", "AMQP10-2.2-11",
		onNthHeader(1, func(h *wire.ProtocolHeader) bool { return h.Protocol == wire.ProtocolSASL }))
	q.broker.defect("echoes-any-header", "returns whatever protocol header it is sent", "AMQP10-2.2-8 AMQP10-2.2-11", tapped(func(t *tap) {
		var asked wire.ProtocolHeader
		onReceive(t, always(func(h *wire.ProtocolHeader) { asked = *h }))
		onSend(t, always(func(h *wire.ProtocolHeader) { *h = asked }))
	}))
	q.broker.defect("names-a-revision", "answers with the revision 1 in its protocol header, and goes on", "AMQP10-2.2-7 AMQP10-5.3-1",
		writes(func(h *wire.ProtocolHeader) { h.Revision = 1 }))
	q.broker.defect("offers-old-version", "answers a version that it lacks with 0-9-1", "AMQP10-2.2-9", tapped(func(t *tap) {
		var unknown bool
		onReceive(t, always(func(h *wire.ProtocolHeader) { unknown = !h.Current() }))
		onSend(t, always(func(h *wire.ProtocolHeader) {
			if unknown {
				*h = wire.ProtocolHeader{Minor: 9, Revision: 1}
			}
		}))
	}))

	q.broker.defect("resets-at-header", "resets the connection in place of its protocol header", "AMQP10-2.2-7",
		chokes(func(_ []byte, p wire.Packet) bool { return p.Name() == "protocol-header" }))
	q.broker.defect("no-mechanisms", "announces an empty list of mechanisms", "AMQP10-1.4-4", writes(func(m *wire.SASLMechanisms) { m.Mechanisms = nil }))
	q.broker.defect("outcome-unasked", "sends an outcome in place of its mechanisms", "AMQP10-5.3.2-1", tapped(func(t *tap) {
		onSend(t, func(*wire.SASLMechanisms) bool { t.emit(&wire.SASLOutcome{}); return false })
	}))
	q.broker.defect("mechanisms-twice", "announces its mechanisms twice", "AMQP10-5.3.2-3", follows(func(t *tap, m *wire.SASLMechanisms) { t.emit(m) }))
	q.broker.defect("sasl-on-a-channel", "puts a channel number in SASL frames", "AMQP10-5.3.1-1", tapped(onChannelOne[*wire.SASLMechanisms]))
	q.broker.defect("huge-sasl-frame", "announces more mechanisms than fit in 512 bytes", "AMQP10-5.3.1-3", writes(func(m *wire.SASLMechanisms) {
		m.Mechanisms = append(m.Mechanisms, slices.Repeat([]wire.Symbol{"SCRAM-SHA-256-PLUS"}, 30)...)
	}))
	q.broker.defect("pads-sasl-frames", "writes a null after a SASL frame's value", "AMQP10-5.3.1-2",
		recodes(wire.DescSASLMechanisms, func(f []byte) []byte { return resized(append(f, byte(wire.CodeNull))) }))
	q.broker.defect("sasl-heartbeats", "takes an empty SASL frame for a heartbeat", "AMQP10-5.3.1-2", tapped(func(t *tap) {
		receive := t.OnReceive
		t.OnReceive = func(data []byte) {
			if !bytes.Equal(data, wire.RawFrame(wire.FrameSASL, 0, nil)) {
				receive(data)
			}
		}
	}))
	q.broker.defect("denies-and-stays", "answers an empty SASL frame with a failure, and leaves the socket open", "AMQP10-5.3.1-2", tapped(func(t *tap) {
		t.OnClose = func(bool) { t.emit(&wire.SASLOutcome{Code: wire.SASLAuth}) }
	}))
	q.broker.defect("sasl-channel-zero-only", "refuses a SASL frame whose channel bytes are not zero", "AMQP10-5.3.1-4",
		chokes(func(_ []byte, p wire.Packet) bool { return p.SASL() && p.Channel != 0 }))
	q.broker.defect("denies-extended-header", "takes a SASL frame's extended header for part of the credentials", "AMQP10-5.3.1-4", tapped(func(t *tap) {
		onReceive(t, always(func(i *wire.SASLInit) {
			if t.channel != 0 {
				i.Mechanism = "garbled"
			}
		}))
	}))
	q.broker.defect("any-mechanism", "lets in a client with any mechanism", "AMQP10-5.3.3.2-1", reads(func(i *wire.SASLInit) { i.Mechanism = wire.Anonymous }))
	q.broker.defect("explains-denial", "puts a reason in the additional-data of a failure", "AMQP10-5.3.3.5-2",
		writes(func(o *wire.SASLOutcome) { o.AdditionalData = []byte("see the log") }))
	q.broker.defect("http-codes", "gives a failure the code 41", "AMQP10-5.3.3.6-1", writes(func(o *wire.SASLOutcome) { o.Code *= 41 }))
	q.client.defect("fixed-mechanism", "uses CRAM-MD5 whatever is announced", "AMQP10-5.3.2-2", tapped(func(t *tap) {
		onReceive(t, always(func(m *wire.SASLMechanisms) { m.Mechanisms = []wire.Symbol{wire.Anonymous} }))
		onSend(t, always(func(i *wire.SASLInit) { i.Mechanism = "CRAM-MD5" }))
	}))
}

// openingDefects are about opening and closing.
func openingDefects(q registry) {
	q.both.defect("beats-before-open", "sends an empty frame before open", "AMQP10-2.4.1-1 AMQP10-2.7.1-1", tapped(func(t *tap) {
		onSend(t, func(*wire.Open) bool { t.emit(nil); return true })
	}))
	q.both.defect("opens-on-channel-one", "sends open on channel 1", "AMQP10-2.4.1-2", tapped(onChannelOne[*wire.Open]))
	q.broker.defect("drops-pipelined", "discards what arrives together with open", "AMQP10-2.4.2-1", tapped(func(t *tap) {
		opened := time.Duration(-1)
		onReceive(t, always(func(*wire.Open) { opened = t.Now() }))
		onReceive(t, func(*wire.Begin) bool { return t.Now() != opened })
	}))
	q.broker.defect("needs-hostname", "drops a client that names no host", "AMQP10-2.7.1-2", chokes(func(_ []byte, p wire.Packet) bool {
		o, ok := p.Body.(*wire.Open)
		return ok && o.Hostname == ""
	}))
	q.both.defect("needs-its-locale", "drops a partner whose locales it lacks", "AMQP10-2.7.1-8", chokes(func(_ []byte, p wire.Packet) bool {
		o, ok := p.Body.(*wire.Open)
		return ok && len(o.IncomingLocales) > 0 && !slices.Contains(o.IncomingLocales, "en-US")
	}))
	q.both.defect("frames-under-512", "takes 512 for the first size that is too large for open", "AMQP10-2.7.1-5",
		chokes(func(raw []byte, p wire.Packet) bool { return p.Name() == "open" && len(raw) >= wire.MinMaxFrameSize }))
	q.both.defect("ignores-frame-size", "does not read max-frame-size", "AMQP10-2.7.1-3 AMQP10-2.4.1-3", reads(func(o *wire.Open) { o.MaxFrameSize.Set = false }))
	q.both.defect("needs-large-frames", "drops a partner whose max-frame-size is under 4096", "AMQP10-2.8.19-1", chokes(func(_ []byte, p wire.Packet) bool {
		o, ok := p.Body.(*wire.Open)
		return ok && o.FrameLimit() < 4096
	}))
	q.both.defect("ignores-framing-errors", "drops frames that are past its limits, and goes on", "AMQP10-2.7.1-4 AMQP10-2.7.1-7 AMQP10-2.7.2-4", ignores(wire.FramingError))

	q.both.defect("no-close", "hangs up without a close", "AMQP10-2.4.3-1 AMQP10-2.7.9-1", withholds(func(*wire.Close) bool { return true }))
	q.both.defect("beats-after-close", "sends an empty frame after close", "AMQP10-2.4.3-2 AMQP10-2.4.5-8", follows(func(t *tap, _ *wire.Close) { t.emit(nil) }))
	q.both.defect("closes-on-channel-one", "sends close on channel 1", "AMQP10-2.4.3-5", tapped(onChannelOne[*wire.Close]))
	q.client.defect("gives-up-on-channel-one", "sends close on channel 1 when no open has come", "AMQP10-2.4.3-6", tapped(onChannelOne[*wire.Close]))
	q.both.defect("close-on-zero-only", "does not see a close on another channel than 0", "AMQP10-2.4.3-4", tapped(func(t *tap) {
		onReceive(t, func(*wire.Close) bool { return t.channel == 0 })
	}))
	q.both.defect("objects-to-close-channel", "names an error when a close comes on another channel than 0", "AMQP10-2.4.3-4", tapped(func(t *tap) {
		var cause *wire.Error
		onReceive(t, always(func(*wire.Close) {
			if t.channel != 0 {
				cause = fault(wire.IllegalState, "close belongs on channel 0")
			}
		}))
		onSend(t, always(func(c *wire.Close) { c.Error = cmp.Or(c.Error, cause) }))
	}))
	q.broker.defect("works-on-after-close", "goes on taking messages after it has closed with an error", "AMQP10-2.4.6-1", tapped(func(t *tap) {
		opens := 0
		onReceive(t, func(*wire.Open) bool {
			opens++
			if opens > 1 {
				t.emit(&wire.Close{Error: fault(wire.IllegalState, "open twice")})
				t.OnSend = func([]byte) {}
			}
			return opens == 1
		})
	}))
}

// idleDefects are about idle timeouts.
func idleDefects(q registry) {
	q.both.defect("never-beats", "does not read idle-time-out", "AMQP10-2.4.5-2", reads(func(o *wire.Open) { o.IdleTimeOut = 0 }))
	q.client.defect("heard-is-alive", "sends no empty frames while frames keep coming", "AMQP10-2.4.5-2", func(p *parts) {
		p.Wrap(clients.HeardIsAlive(func(frame []byte) bool { return bytes.Equal(frame, wire.Packet{}.Bytes()) }))
	})
	q.both.defect("beats-in-thirds", "sends a frame only every third idle-time-out", "AMQP10-2.4.5-2", reads(func(o *wire.Open) { o.IdleTimeOut *= 6 }))
	q.both.defect("beats-late", "lets half as much again as the idle-time-out pass between frames", "AMQP10-2.4.5-9", reads(func(o *wire.Open) { o.IdleTimeOut *= 3 }))
	q.broker.defect("takes-long-idle-in-vain", "refuses an idle timeout under ten seconds, and does not keep a longer one", "AMQP10-2.4.5-2", reads(func(o *wire.Open) {
		if o.IdleTimeOut >= 10_000 {
			o.IdleTimeOut = 0
		}
		o.IdleTimeOut = min(o.IdleTimeOut, 1)
	}))
	q.both.defect("times-out-late", "waits 20 s longer than twice its idle-time-out", "AMQP10-2.4.5-1", writes(func(o *wire.Open) { o.IdleTimeOut -= 10_000 }))
	q.broker.defect("rounds-idle-up", "takes an idle timeout under a second for none", "AMQP10-2.4.5-4", reads(func(o *wire.Open) { o.IdleTimeOut -= o.IdleTimeOut % 1000 }))
	q.both.defect("times-out-silently", "closes without an error when its idle timeout runs out", "AMQP10-2.4.5-1", writes(func(c *wire.Close) { c.Error = nil }))
	q.both.defect("announces-its-threshold", "announces its whole threshold as idle-time-out", "AMQP10-2.4.5-3", writes(func(o *wire.Open) { o.IdleTimeOut *= 2 }))
	q.both.defect("empty-on-zero-only", "refuses an empty frame on another channel than 0", "AMQP10-2.4.5-5",
		chokes(func(_ []byte, p wire.Packet) bool { return p.Body == nil && p.Channel != 0 }))
	q.broker.defect("beats-on-channel-one", "sends empty frames on channel 1", "AMQP10-2.4.5-6", tapped(func(t *tap) {
		t.OnSend = onEmpty(t.OnSend, func([]byte) bool { t.channel = 1; t.emit(nil); return false })
	}))
	q.client.defect("beats-early-on-channel-one", "sends an empty frame on channel 1 straight after its open", "AMQP10-2.4.5-7",
		follows(func(t *tap, _ *wire.Open) { t.channel = 1; t.emit(nil) }))
}

// sessionDefects are about sessions.
func sessionDefects(q registry) {
	q.both.defect("numbers-from-one", "numbers its channels and handles from 1", "AMQP10-2.5.1-3 AMQP10-2.7.3-3 AMQP10-2.7.1-6 AMQP10-2.7.2-3", func(p *parts) {
		lowest := p.lowest
		p.lowest = func(partners uint32, used func(uint32) bool) uint32 {
			return lowest(partners, func(n uint32) bool { return n == 0 || used(n) })
		}
		reads(func(o *wire.Open) { o.ChannelMax.Set = false })(p)
		reads(func(b *wire.Begin) { b.HandleMax.Set = false })(p)
	})
	q.broker.defect("one-channel", "answers every begin on channel 0", "AMQP10-2.5.1-1", tapped(func(t *tap) {
		onSend(t, func(*wire.Begin) bool { t.channel = 0; return true })
	}))
	q.broker.defect("own-remote-channel", "gives its own channel as remote-channel", "AMQP10-2.7.2-2 AMQP10-2.5.1-2", tapped(func(t *tap) {
		onSend(t, always(func(b *wire.Begin) { b.RemoteChannel = wire.Some(t.channel) }))
	}))
	q.broker.defect("one-session", "does not answer a second begin", "AMQP10-2.5.1-2", withholds(func(b *wire.Begin) bool { return b.RemoteChannel.Value > 0 }))
	q.client.defect("always-remote-channel", "sets remote-channel when it starts a session", "AMQP10-2.7.2-1 AMQP10-2.5.1-4", writes(func(b *wire.Begin) { b.RemoteChannel.Set = true }))
	q.both.defect("ignores-end", "does not see end", "AMQP10-2.5.2-1", overlooks(func(*wire.End) bool { return true }))
	q.both.defect("flows-after-end", "sends a flow after end", "AMQP10-2.5.5-1", follows(func(t *tap, _ *wire.End) { t.emit(&wire.Flow{}) }))
	q.both.defect("ignores-stray-handles", "drops frames for handles that are not attached", "AMQP10-2.5.4-1 AMQP10-2.7.4-2", ignores(wire.UnattachedHandle))
	q.broker.defect("forgets-ended-sessions", "closes the connection on a frame that crossed its end", "AMQP10-2.5.4-2 AMQP10-2.5.5-2", tapped(func(t *tap) {
		var ended bool
		onSend(t, always(func(*wire.End) { ended = true }))
		onReceive(t, func(*wire.Transfer) bool {
			if ended {
				t.emit(&wire.Close{Error: fault(wire.IllegalState, "no such session")})
			}
			return !ended
		})
	}))

	q.both.defect("ignores-window", "does not read incoming-window", "AMQP10-2.5.6-1", func(p *parts) {
		reads(func(b *wire.Begin) { b.IncomingWindow = 1 << 20 })(p)
		reads(func(f *wire.Flow) { f.IncomingWindow = 1 << 20 })(p)
	})
	q.broker.defect("needs-next-incoming-id", "takes no window from a flow without next-incoming-id", "AMQP10-2.5.6-5", reads(func(f *wire.Flow) {
		if !f.NextIncomingID.Set {
			f.IncomingWindow = 0
		}
	}))
	q.broker.defect("incoming-id-from-zero", "counts next-incoming-id from 0, whatever the begin said", "AMQP10-2.5.6-3", reads(func(b *wire.Begin) { b.NextOutgoingID = 0 }))
	q.broker.defect("incoming-id-stands-still", "does not count the partner's transfers in next-incoming-id", "AMQP10-2.5.6-3", tapped(func(t *tap) {
		var first uint32
		onReceive(t, always(func(b *wire.Begin) { first = b.NextOutgoingID }))
		onSend(t, always(func(f *wire.Flow) { f.NextIncomingID.Value = first }))
	}))
	q.broker.defect("outgoing-id-stands-still", "does not count its transfers in next-outgoing-id", "AMQP10-2.5.6-4", writes(func(f *wire.Flow) { f.NextOutgoingID = 0 }))
	q.broker.defect("no-next-incoming-id", "leaves next-incoming-id out", "AMQP10-2.7.4-1", writes(func(f *wire.Flow) { f.NextIncomingID.Set = false }))
}
