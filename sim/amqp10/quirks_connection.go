package amqp10

import (
	"bytes"
	"slices"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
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

// Protocol headers and SASL.
func init() {
	ofBroker.defect("no-header", "sends no protocol header of its own", "2.2-1 2.2-7 5.3-1", withholds(func(*wire.ProtocolHeader) bool { return true }))
	ofClient.defect("no-header", "starts with a frame", "2.2-6", tapped(func(t *tap) {
		onSend(t, func(*wire.ProtocolHeader) bool { t.emit(wire.Login("", "")); return false })
	}))
	ofClient.defect("waits-for-header", "waits for the server's protocol header", "2.2-5", onNthHeader(1, dropped))
	ofBoth.defect("no-second-header", "goes from the SASL outcome straight to open", "5.3.3.5-1", onNthHeader(2, dropped))
	ofBroker.defect("sasl-after-plain-header", "announces SASL mechanisms under the plain protocol header", "2.2-2",
		follows(func(t *tap, h *wire.ProtocolHeader) {
			if h.Protocol == wire.ProtocolAMQP {
				t.emit(&wire.SASLMechanisms{Mechanisms: []wire.Symbol{wire.Plain}})
			}
		}))
	ofBoth.defect("never-hangs-up", "leaves the socket open when it gives up on a connection", "2.2-3 5.1-1", tapped(staysOpen))
	ofBroker.defect("keeps-strangers", "answers a header that it does not accept, and leaves the socket open", "2.2-8 2.2-10 2.2-11", tapped(staysOpen))
	ofBroker.defect("requires-sasl-silently", "does not answer a client that skips SASL", "2.2-11",
		onNthHeader(1, func(h *wire.ProtocolHeader) bool { return h.Protocol == wire.ProtocolSASL }))
	ofBroker.defect("offers-old-version", "answers a version that it lacks with 0-9-1", "2.2-9", tapped(func(t *tap) {
		var unknown bool
		onReceive(t, always(func(h *wire.ProtocolHeader) { unknown = !h.Current() }))
		onSend(t, always(func(h *wire.ProtocolHeader) {
			if unknown {
				*h = wire.ProtocolHeader{Minor: 9, Revision: 1}
			}
		}))
	}))

	ofBroker.defect("no-mechanisms", "announces an empty list of mechanisms", "1.4-4", writes(func(m *wire.SASLMechanisms) { m.Mechanisms = nil }))
	ofBroker.defect("outcome-unasked", "sends an outcome in place of its mechanisms", "5.3.2-1", tapped(func(t *tap) {
		onSend(t, func(*wire.SASLMechanisms) bool { t.emit(&wire.SASLOutcome{}); return false })
	}))
	ofBroker.defect("mechanisms-twice", "announces its mechanisms twice", "5.3.2-3", follows(func(t *tap, m *wire.SASLMechanisms) { t.emit(m) }))
	ofBroker.defect("sasl-on-a-channel", "puts a channel number in SASL frames", "5.3.1-1", tapped(onChannelOne[*wire.SASLMechanisms]))
	ofBroker.defect("huge-sasl-frame", "announces more mechanisms than fit in 512 bytes", "5.3.1-3", writes(func(m *wire.SASLMechanisms) {
		m.Mechanisms = append(m.Mechanisms, slices.Repeat([]wire.Symbol{"SCRAM-SHA-256-PLUS"}, 30)...)
	}))
	ofBroker.defect("pads-sasl-frames", "writes a null after a SASL frame's value", "5.3.1-2",
		recodes(wire.DescSASLMechanisms, func(f []byte) []byte { return resized(append(f, byte(wire.CodeNull))) }))
	ofBroker.defect("sasl-heartbeats", "takes an empty SASL frame for a heartbeat", "5.3.1-2", tapped(func(t *tap) {
		receive := t.OnReceive
		t.OnReceive = func(data []byte) {
			if !bytes.Equal(data, wire.RawFrame(wire.FrameSASL, 0, nil)) {
				receive(data)
			}
		}
	}))
	ofBroker.defect("sasl-channel-zero-only", "refuses a SASL frame whose channel bytes are not zero", "5.3.1-4",
		chokes(func(_ []byte, p wire.Packet) bool { return p.SASL() && p.Channel != 0 }))
	ofBroker.defect("any-mechanism", "lets in a client with any mechanism", "5.3.3.2-1", reads(func(i *wire.SASLInit) { i.Mechanism = wire.Anonymous }))
	ofBroker.defect("explains-denial", "puts a reason in the additional-data of a failure", "5.3.3.5-2",
		writes(func(o *wire.SASLOutcome) { o.AdditionalData = []byte("see the log") }))
	ofBroker.defect("http-codes", "gives a failure the code 41", "5.3.3.6-1", writes(func(o *wire.SASLOutcome) { o.Code *= 41 }))
	ofClient.defect("fixed-mechanism", "uses CRAM-MD5 whatever is announced", "5.3.2-2", tapped(func(t *tap) {
		onReceive(t, always(func(m *wire.SASLMechanisms) { m.Mechanisms = []wire.Symbol{wire.Anonymous} }))
		onSend(t, always(func(i *wire.SASLInit) { i.Mechanism = "CRAM-MD5" }))
	}))
}

// Opening and closing.
func init() {
	ofBoth.defect("beats-before-open", "sends an empty frame before open", "2.4.1-1 2.7.1-1", tapped(func(t *tap) {
		onSend(t, func(*wire.Open) bool { t.emit(nil); return true })
	}))
	ofBoth.defect("opens-on-channel-one", "sends open on channel 1", "2.4.1-2", tapped(onChannelOne[*wire.Open]))
	ofBroker.defect("drops-pipelined", "discards what arrives together with open", "2.4.2-1", tapped(func(t *tap) {
		opened := time.Duration(-1)
		onReceive(t, always(func(*wire.Open) { opened = t.Now() }))
		onReceive(t, func(*wire.Begin) bool { return t.Now() != opened })
	}))
	ofBroker.defect("needs-hostname", "drops a client that names no host", "2.7.1-2", chokes(func(_ []byte, p wire.Packet) bool {
		o, ok := p.Body.(*wire.Open)
		return ok && o.Hostname == ""
	}))
	ofBoth.defect("needs-its-locale", "drops a partner whose locales it lacks", "2.7.1-8", chokes(func(_ []byte, p wire.Packet) bool {
		o, ok := p.Body.(*wire.Open)
		return ok && len(o.IncomingLocales) > 0 && !slices.Contains(o.IncomingLocales, "en-US")
	}))
	ofBoth.defect("frames-under-512", "takes 512 for the first size that is too large for open", "2.7.1-5",
		chokes(func(raw []byte, p wire.Packet) bool { return p.Name() == "open" && len(raw) >= wire.MinMaxFrameSize }))
	ofBoth.defect("ignores-frame-size", "does not read max-frame-size", "2.7.1-3 2.4.1-3", reads(func(o *wire.Open) { o.MaxFrameSize.Set = false }))
	ofBoth.defect("needs-large-frames", "drops a partner whose max-frame-size is under 4096", "2.8.19-1", chokes(func(_ []byte, p wire.Packet) bool {
		o, ok := p.Body.(*wire.Open)
		return ok && o.FrameLimit() < 4096
	}))
	ofBoth.defect("ignores-framing-errors", "drops frames that are past its limits, and goes on", "2.7.1-4 2.7.1-7 2.7.2-4", ignores(wire.FramingError))

	ofBoth.defect("no-close", "hangs up without a close", "2.4.3-1 2.7.9-1", withholds(func(*wire.Close) bool { return true }))
	ofBoth.defect("beats-after-close", "sends an empty frame after close", "2.4.3-2 2.4.5-8", follows(func(t *tap, _ *wire.Close) { t.emit(nil) }))
	ofBoth.defect("closes-on-channel-one", "sends close on channel 1", "2.4.3-5", tapped(onChannelOne[*wire.Close]))
	ofClient.defect("gives-up-on-channel-one", "sends close on channel 1 when no open has come", "2.4.3-6", tapped(onChannelOne[*wire.Close]))
	ofBoth.defect("close-on-zero-only", "does not see a close on another channel than 0", "2.4.3-4", tapped(func(t *tap) {
		onReceive(t, func(*wire.Close) bool { return t.channel == 0 })
	}))
	ofBroker.defect("works-on-after-close", "goes on taking messages after it has closed with an error", "2.4.6-1", tapped(func(t *tap) {
		opens := 0
		onReceive(t, func(*wire.Open) bool {
			if opens++; opens > 1 {
				t.emit(&wire.Close{Error: fault(wire.IllegalState, "open twice")})
				t.OnSend = func([]byte) {}
			}
			return opens == 1
		})
	}))
}

// Idle timeouts.
func init() {
	ofBoth.defect("never-beats", "does not read idle-time-out", "2.4.5-2", reads(func(o *wire.Open) { o.IdleTimeOut = 0 }))
	ofBroker.defect("rounds-idle-up", "takes an idle timeout under a second for none", "2.4.5-4", reads(func(o *wire.Open) { o.IdleTimeOut -= o.IdleTimeOut % 1000 }))
	ofBoth.defect("times-out-silently", "closes without an error when its idle timeout runs out", "2.4.5-1", writes(func(c *wire.Close) { c.Error = nil }))
	ofBoth.defect("announces-its-threshold", "announces its whole threshold as idle-time-out", "2.4.5-3", writes(func(o *wire.Open) { o.IdleTimeOut *= 2 }))
	ofBoth.defect("empty-on-zero-only", "refuses an empty frame on another channel than 0", "2.4.5-5",
		chokes(func(_ []byte, p wire.Packet) bool { return p.Body == nil && p.Channel != 0 }))
	ofBroker.defect("beats-on-channel-one", "sends empty frames on channel 1", "2.4.5-6", tapped(func(t *tap) {
		t.OnSend = onEmpty(t.OnSend, func([]byte) bool { t.channel = 1; t.emit(nil); return false })
	}))
	ofClient.defect("beats-early-on-channel-one", "sends an empty frame on channel 1 straight after its open", "2.4.5-7",
		follows(func(t *tap, _ *wire.Open) { t.channel = 1; t.emit(nil) }))
}

// Sessions.
func init() {
	ofBoth.defect("numbers-from-one", "numbers its channels and handles from 1", "2.5.1-3 2.7.3-3 2.7.1-6 2.7.2-3", func(p *parts) {
		lowest := p.lowest
		p.lowest = func(partners uint32, used func(uint32) bool) uint32 {
			return lowest(partners, func(n uint32) bool { return n == 0 || used(n) })
		}
		reads(func(o *wire.Open) { o.ChannelMax.Set = false })(p)
		reads(func(b *wire.Begin) { b.HandleMax.Set = false })(p)
	})
	ofBroker.defect("one-channel", "answers every begin on channel 0", "2.5.1-1", tapped(func(t *tap) {
		onSend(t, func(*wire.Begin) bool { t.channel = 0; return true })
	}))
	ofBroker.defect("own-remote-channel", "gives its own channel as remote-channel", "2.7.2-2 2.5.1-2", tapped(func(t *tap) {
		onSend(t, always(func(b *wire.Begin) { b.RemoteChannel = wire.Some(t.channel) }))
	}))
	ofBroker.defect("one-session", "does not answer a second begin", "2.5.1-2", withholds(func(b *wire.Begin) bool { return b.RemoteChannel.Value > 0 }))
	ofClient.defect("always-remote-channel", "sets remote-channel when it starts a session", "2.7.2-1 2.5.1-4", writes(func(b *wire.Begin) { b.RemoteChannel.Set = true }))
	ofBoth.defect("ignores-end", "does not see end", "2.5.2-1", overlooks(func(*wire.End) bool { return true }))
	ofBoth.defect("flows-after-end", "sends a flow after end", "2.5.5-1", follows(func(t *tap, _ *wire.End) { t.emit(&wire.Flow{}) }))
	ofBoth.defect("ignores-stray-handles", "drops frames for handles that are not attached", "2.5.4-1 2.7.4-2", ignores(wire.UnattachedHandle))
	ofBroker.defect("forgets-ended-sessions", "closes the connection on a frame that crossed its end", "2.5.4-2 2.5.5-2", tapped(func(t *tap) {
		var ended bool
		onSend(t, always(func(*wire.End) { ended = true }))
		onReceive(t, func(*wire.Transfer) bool {
			if ended {
				t.emit(&wire.Close{Error: fault(wire.IllegalState, "no such session")})
			}
			return !ended
		})
	}))

	ofBoth.defect("ignores-window", "does not read incoming-window", "2.5.6-1", func(p *parts) {
		reads(func(b *wire.Begin) { b.IncomingWindow = 1 << 20 })(p)
		reads(func(f *wire.Flow) { f.IncomingWindow = 1 << 20 })(p)
	})
	ofBroker.defect("needs-next-incoming-id", "takes no window from a flow without next-incoming-id", "2.5.6-5", reads(func(f *wire.Flow) {
		if !f.NextIncomingID.Set {
			f.IncomingWindow = 0
		}
	}))
	ofBroker.defect("incoming-id-from-zero", "counts next-incoming-id from 0, whatever the begin said", "2.5.6-3", reads(func(b *wire.Begin) { b.NextOutgoingID = 0 }))
	ofBroker.defect("outgoing-id-stands-still", "does not count its transfers in next-outgoing-id", "2.5.6-4", writes(func(f *wire.Flow) { f.NextOutgoingID = 0 }))
	ofBroker.defect("no-next-incoming-id", "leaves next-incoming-id out", "2.7.4-1", writes(func(f *wire.Flow) { f.NextIncomingID.Set = false }))
}
