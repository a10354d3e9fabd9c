package amqp10

import (
	"bytes"
	"math"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

// ofLinks narrows a change to the flows that have a handle.
func ofLinks(change func(*wire.Flow)) func(*wire.Flow) {
	return func(f *wire.Flow) {
		if f.Handle.Set {
			change(f)
		}
	}
}

// ofFirsts narrows a change to the first transfer of each delivery.
func ofFirsts(change func(*wire.Transfer)) func(*wire.Transfer) {
	return func(t *wire.Transfer) {
		if t.DeliveryID.Set {
			change(t)
		}
	}
}

// flowsAs is a quirk that changes the flows of links on which the peer has this role.
func flowsAs(role wire.Role, change func(*wire.Flow)) func(*parts) {
	return tapped(func(t *tap) {
		roles := map[uint32]wire.Role{}
		onSend(t, always(func(a *wire.Attach) { roles[a.Handle] = a.Role }))
		onSend(t, always(ofLinks(func(f *wire.Flow) {
			if roles[f.Handle.Value] == role {
				change(f)
			}
		})))
	})
}

// attachDefects are about attaching and detaching.
func attachDefects(q registry) {
	q.broker.defect("renames-links", "answers an attach under another name", "AMQP10-2.6.3-1", writes(func(a *wire.Attach) { a.Name += "-1" }))
	q.broker.defect("names-ignore-direction", "takes two links of one name in opposite directions for the same", "AMQP10-2.6.1-1", func(p *parts) {
		p.identify = func(id linkID) linkID { id.role = wire.Sender; return id }
	})
	q.broker.defect("steals-silently", "tells the first holder nothing when a link is attached again", "AMQP10-2.6.1-2",
		withholds(func(d *wire.Detach) bool { return d.Error.Is(wire.Stolen) }))
	q.client.defect("attaches-twice", "attaches a link twice on one session", "AMQP10-2.6.1-1", follows(func(t *tap, a *wire.Attach) { a.Handle++; t.emit(a) }))
	q.client.defect("attaches-on-two-sessions", "attaches a link on a second session too", "AMQP10-2.5-1", follows(func(t *tap, a *wire.Attach) {
		t.channel++
		t.emit(&wire.Begin{})
		t.emit(a)
	}))
	q.client.defect("one-handle", "attaches a second link on the same handle", "AMQP10-2.7.3-1", follows(func(t *tap, a *wire.Attach) { a.Name += "-2"; t.emit(a) }))
	q.both.defect("takes-handle-again", "lets an attach on a handle in use go", "AMQP10-2.7.3-2", ignores(wire.HandleInUse))
	q.both.defect("uses-partners-handle", "puts the partner's handle in its transfers", "AMQP10-2.6.2-1", tapped(func(t *tap) {
		var partners uint32
		onReceive(t, always(func(a *wire.Attach) { partners = a.Handle }))
		onSend(t, always(func(f *wire.Transfer) { f.Handle = partners }))
	}))
	q.broker.defect("keeps-handles", "refuses a handle that has ever been used", "AMQP10-2.6.4-1", tapped(func(t *tap) {
		used := map[uint32]bool{}
		onReceive(t, always(func(d *wire.Detach) { used[d.Handle] = true }))
		onReceive(t, func(a *wire.Attach) bool {
			if used[a.Handle] {
				t.emit(&wire.Close{Error: fault(wire.HandleInUse, "the handle was used")})
			}
			return !used[a.Handle]
		})
	}))
	q.broker.defect("refuses-without-detach", "answers without a terminus, and leaves the link attached", "AMQP10-2.6.3-2",
		withholds(func(d *wire.Detach) bool { return d.Error.Is(wire.NotFound) }))
	q.broker.defect("detaches-without-error", "names no error in a detach", "AMQP10-2.6.5-1", writes(func(d *wire.Detach) { d.Error = nil }))
	q.broker.defect("echoes-source", "reports the source that was asked for, and makes a plain one", "AMQP10-2.6.3-4", func(p *parts) {
		lacks(copying)(p)
		tapped(func(t *tap) {
			var asked wire.Terminus
			onReceive(t, always(func(a *wire.Attach) { asked = a.Source }))
			onSend(t, always(func(a *wire.Attach) { a.Source = asked }))
		})(p)
	})
	q.broker.defect("ignores-errant-links", "lets input for a link that it detached with an error go", "AMQP10-2.6.5-2 AMQP10-2.6.5-4", ignores(wire.ErrantLink))
	q.client.defect("reattaches-errant", "brings a link back after an error without an unsettled map", "AMQP10-2.6.5-3", writes(func(a *wire.Attach) { a.Unsettled = nil }))
	q.both.defect("ends-over-message-size", "ends the session over a message that is too large", "AMQP10-2.6.5-1", tapped(func(t *tap) {
		onSend(t, func(d *wire.Detach) bool {
			if d.Error.Is(wire.MessageSizeExceeded) {
				t.emit(&wire.End{Error: d.Error})
				return false
			}
			return true
		})
	}))
	q.both.defect("never-says-closed", "answers a closing detach with a plain one", "AMQP10-2.6.6-1", writes(func(d *wire.Detach) { d.Closed = false }))
	q.both.defect("ignores-message-size", "takes messages over its max-message-size", "AMQP10-2.7.3-12", ignores(wire.MessageSizeExceeded))
}

// creditDefects are about link flow control.
func creditDefects(q registry) {
	q.both.defect("sends-without-credit", "sends as soon as a link is attached", "AMQP10-2.6.7-6", tapped(func(t *tap) {
		onReceive(t, func(a *wire.Attach) bool {
			t.Peer.Receive(t.raw)
			if a.Role == wire.Receiver {
				t.inject(&wire.Flow{IncomingWindow: 1000, Handle: wire.Some(a.Handle), LinkCredit: wire.Some[uint32](1)})
			}
			return false
		})
	}))
	q.broker.defect("credit-never-falls", "sends all that it has once it has any credit", "AMQP10-2.6.7-4 AMQP10-2.6.7-6",
		reads(ofLinks(func(f *wire.Flow) { f.LinkCredit.Value *= 1000 })))
	q.broker.defect("credit-is-relative", "adds link-credit to its own delivery-count, whatever the flow's", "AMQP10-2.6.7-2", tapped(func(t *tap) {
		var sent uint32
		onSend(t, always(ofFirsts(func(*wire.Transfer) { sent++ })))
		onReceive(t, always(ofLinks(func(f *wire.Flow) { f.DeliveryCount = wire.Some(sent) })))
	}))
	q.broker.defect("keeps-credit", "does not let its credit be taken back", "AMQP10-2.6.7-1 AMQP10-2.6.7-2",
		overlooks(func(f *wire.Flow) bool { return f.LinkCredit == wire.Some[uint32](0) }))
	q.broker.defect("overstates-credit", "reports more credit than it was given", "AMQP10-2.6.7-1", flowsAs(wire.Sender, func(f *wire.Flow) { f.LinkCredit.Value += 100 }))
	q.broker.defect("needs-delivery-count", "takes no credit from a flow without delivery-count", "AMQP10-2.6.7-3",
		overlooks(func(f *wire.Flow) bool { return f.Handle.Set && !f.DeliveryCount.Set }))
	q.both.defect("available-underflows", "counts available down past zero", "AMQP10-2.6.7-5", flowsAs(wire.Receiver, func(f *wire.Flow) { f.Available = wire.Some[uint32](math.MaxUint32) }))
	q.both.defect("ignores-drain", "does not read drain", "AMQP10-2.6.7-7", reads(func(f *wire.Flow) { f.Drain = false }))
	q.broker.defect("signed-counts", "drops a link whose delivery-count is past 2^31", "AMQP10-2.6.7-8", chokes(func(_ []byte, p wire.Packet) bool {
		a, ok := p.Body.(*wire.Attach)
		return ok && a.InitialDeliveryCount.Value > math.MaxInt32
	}))
	q.both.defect("sender-omits-count", "leaves delivery-count out of a sender's flow", "AMQP10-2.7.4-4", flowsAs(wire.Sender, func(f *wire.Flow) { f.DeliveryCount.Set = false }))
	q.broker.defect("receiver-omits-count", "leaves delivery-count out of a receiver's flow", "AMQP10-2.7.4-5", flowsAs(wire.Receiver, func(f *wire.Flow) { f.DeliveryCount.Set = false }))
	q.client.defect("assumes-count-zero", "gives delivery-count 0 before the sender's attach", "AMQP10-2.7.4-6", flowsAs(wire.Receiver, func(f *wire.Flow) { f.DeliveryCount.Set = true }))
	q.both.defect("ignores-echo", "does not read echo", "AMQP10-2.7.4-10", reads(func(f *wire.Flow) { f.Echo = false }))
	q.both.defect("echoes-echo", "asks for an echo in every flow", "AMQP10-2.7.4-11", writes(func(f *wire.Flow) { f.Echo = true }))
}

// transferDefects are about transfers and dispositions.
func transferDefects(q registry) {
	q.both.defect("no-delivery-id", "leaves delivery-id out", "AMQP10-2.7.5-1", writes(func(t *wire.Transfer) { t.DeliveryID.Set = false }))
	q.both.defect("no-delivery-tag", "leaves delivery-tag out", "AMQP10-2.7.5-2 AMQP10-2.6.12-1", writes(func(t *wire.Transfer) { t.DeliveryTag = nil }))
	q.both.defect("no-message-format", "leaves message-format out", "AMQP10-2.7.5-3", writes(func(t *wire.Transfer) { t.MessageFormat.Set = false }))
	q.both.defect("one-delivery-id", "gives every delivery the id 0", "AMQP10-2.6-1", writes(ofFirsts(func(t *wire.Transfer) { t.DeliveryID.Value = 0 })))
	q.both.defect("one-delivery-tag", "gives every delivery the same tag", "AMQP10-2.6.12-2", writes(ofFirsts(func(t *wire.Transfer) { t.DeliveryTag = []byte("tag") })))
	q.broker.defect("interleaves", "starts the next message on a link before the last frame of the one before", "AMQP10-2.6.14-1", tapped(func(t *tap) {
		var held []byte
		onSend(t, func(f *wire.Transfer) bool {
			if !f.DeliveryID.Set && !f.More && held == nil {
				held = bytes.Clone(t.raw)
				t.After(time.Second, func() { t.Port.Send(held) })
				return false
			}
			return true
		})
	}))
	q.broker.defect("damages-at-frame-ends", "clears the last byte of each frame that more of the message follows", "AMQP10-2.6.14-3", writes(func(t *wire.Transfer) {
		if t.More {
			t.Payload = append(bytes.Clone(t.Payload[:len(t.Payload)-1]), 0)
		}
	}))
	q.both.defect("keeps-last-frame", "keeps only the last frame of a message", "AMQP10-2.6.14-3", func(p *parts) {
		p.assemble = func(_ []byte, t *wire.Transfer) []byte { return t.Payload }
	})
	q.both.defect("ignores-aborted", "takes an aborted message for complete", "AMQP10-2.6.14-2 AMQP10-2.7.5-16", reads(func(t *wire.Transfer) { t.Aborted = false }))
	q.both.defect("more-outweighs-aborted", "reads aborted only on a last frame", "AMQP10-2.7.5-17", reads(func(t *wire.Transfer) { t.Aborted = t.Aborted && !t.More }))
	q.both.defect("keeps-aborted-data", "puts what came of an aborted message before the next", "AMQP10-2.6.14-2", func(p *parts) {
		var left []byte
		p.assemble = func(message []byte, t *wire.Transfer) []byte {
			message, left = append(append(left, message...), t.Payload...), nil
			if t.Aborted {
				left = message
			}
			return message
		}
	})
	q.client.variant("aborts-a-delivery", "aborts its second message of several frames", abortsSecond(false))
	q.client.defect("aborts-with-more", "sets more in a transfer that aborts", "AMQP10-2.7.5-8", abortsSecond(true))
	q.broker.defect("ends-at-a-section", "takes a frame that ends with a section for a message's last", "AMQP10-2.6.14-2", reads(func(t *wire.Transfer) {
		if _, err := wire.DecodeMessage(t.Payload); err == nil {
			t.More = false
		}
	}))
	q.broker.defect("settled-by-default", "takes a transfer without the settled flag for settled", "AMQP10-2.7.5-4 AMQP10-2.7.5-5",
		reads(func(t *wire.Transfer) { t.Settled = wire.Some(t.Settled.Or(true)) }))
	q.both.defect("always-sends-settled", "sends settled on an unsettled link", "AMQP10-2.7.5-7", writes(ofFirsts(func(t *wire.Transfer) { t.Settled = wire.Some(true) })))
	q.broker.defect("never-sends-settled", "sends unsettled on a settled link", "AMQP10-2.7.5-6", writes(func(t *wire.Transfer) { t.Settled.Value = false }))
	q.both.defect("never-settles", "gives outcomes and does not settle", "AMQP10-2.7.5-9", writes(func(d *wire.Disposition) { d.Settled = false }))
	q.both.defect("always-settles", "settles at once in mode second", "AMQP10-2.7.5-10", writes(func(d *wire.Disposition) { d.Settled = true }))
	q.client.defect("asks-for-second", "asks for mode second in transfers on any link", "AMQP10-2.7.5-11", writes(func(t *wire.Transfer) { t.RcvSettleMode = wire.Some(wire.Second) }))
	q.both.defect("changes-its-outcome", "announces released, and then settles with another outcome", "AMQP10-2.7.5-12", tapped(func(t *tap) {
		onSend(t, always(func(d *wire.Disposition) {
			if d.Role == wire.Sender {
				t.emit(&wire.Disposition{First: d.First, State: &wire.Released{}})
			}
		}))
	}))
	q.both.defect("sender-says-received", "marks every transfer with the state received", "AMQP10-3.4.1-1", writes(func(t *wire.Transfer) { t.State = &wire.Received{} }))
	q.both.defect("partners-role", "gives the partner's role in a disposition", "AMQP10-2.7.6-1", writes(func(d *wire.Disposition) { d.Role = !d.Role }))
	q.broker.defect("ignores-last", "applies a disposition only to its first delivery", "AMQP10-2.7.6-3", reads(func(d *wire.Disposition) { d.Last.Set = false }))
	q.broker.defect("forgets-detached", "does not read dispositions once a link is detached", "AMQP10-2.7.6-2", tapped(func(t *tap) {
		var detached bool
		onReceive(t, always(func(*wire.Detach) { detached = true }))
		onReceive(t, func(*wire.Disposition) bool { return !detached })
	}))
}

// resumeDefects are about resuming.
func resumeDefects(q registry) {
	q.broker.defect("lists-nothing", "resumes a link with an empty unsettled map", "AMQP10-2.6.3-3 AMQP10-2.7.5-14", writes(func(a *wire.Attach) { a.Unsettled = a.Unsettled[:0] }))
	q.broker.defect("reads-no-map", "takes the partner's unsettled map for empty", "AMQP10-2.6.13-3 AMQP10-3.4.6-4 AMQP10-3.4.6-3 AMQP10-2.7.3-5", reads(func(a *wire.Attach) { a.Unsettled = a.Unsettled[:0] }))
	q.broker.defect("lists-accepted", "lists every delivery that it has sent as accepted", "AMQP10-3.4.6-6", writes(func(a *wire.Attach) {
		for i := range a.Unsettled {
			a.Unsettled[i].State = &wire.Accepted{}
		}
	}))
	q.broker.defect("no-resume-flag", "resumes without the resume flag", "AMQP10-2.7.5-15 AMQP10-2.6.13-6", writes(func(t *wire.Transfer) { t.Resume = false }))
	q.broker.defect("flags-resends", "sets the resume flag on every message after a resuming attach", "AMQP10-3.4.6-1", tapped(func(t *tap) {
		var resumed bool
		onReceive(t, always(func(a *wire.Attach) { resumed = a.Unsettled != nil }))
		onSend(t, always(ofFirsts(func(f *wire.Transfer) { f.Resume = resumed })))
	}))
	q.broker.defect("answers-unknown-tags", "sends a transfer for the first tag that the partner lists, known or not", "AMQP10-2.6.13-2", tapped(func(t *tap) {
		var listed []wire.UnsettledDelivery
		onReceive(t, always(func(a *wire.Attach) { listed = a.Unsettled }))
		onSend(t, always(func(f *wire.Transfer) {
			if f.Resume && len(listed) > 0 {
				f.DeliveryTag = listed[0].Tag
			}
		}))
	}))
	q.broker.defect("maps-never-complete", "takes every unsettled map for incomplete", "AMQP10-2.6.13-2", reads(func(a *wire.Attach) { a.IncompleteUnsettled = a.Unsettled != nil }))
	q.broker.defect("maps-always-complete", "does not read incomplete-unsettled", "AMQP10-2.6.13-5 AMQP10-2.7.3-8 AMQP10-2.7.3-10", reads(func(a *wire.Attach) { a.IncompleteUnsettled = false }))
	q.broker.defect("skips-incomplete-maps", "does not read an incomplete unsettled map", "AMQP10-2.6.13-4", reads(func(a *wire.Attach) {
		if a.IncompleteUnsettled {
			a.Unsettled = a.Unsettled[:0]
		}
	}))
	q.broker.defect("takes-new-after-incomplete", "takes new deliveries after its own incomplete map", "AMQP10-2.7.3-9", ignores(wire.IllegalState))
	q.broker.defect("ignores-resume", "takes a resumed delivery for a new one", "AMQP10-2.6.13-1 AMQP10-2.7.5-13 AMQP10-2.7.3-5", reads(func(t *wire.Transfer) { t.Resume = false }))
	q.broker.defect("appends-resent-data", "adds a resumed delivery's data to what it had", "AMQP10-3.4.6-2", reads(func(t *wire.Transfer) {
		if t.Resume {
			t.State = &wire.Received{SectionOffset: math.MaxUint32}
		}
	}))
	q.broker.defect("keeps-aborted-resumes", "does not see a transfer that resumes in order to abort", "AMQP10-3.4.6-7", reads(func(t *wire.Transfer) {
		if t.Resume && t.Aborted {
			t.DeliveryTag = []byte("other")
		}
	}))
}

// abortsSecond is a quirk that aborts the second message of several frames, in the place of its last frame.
func abortsSecond(more bool) func(*parts) {
	return tapped(func(t *tap) {
		var begun bool
		var completed int
		onSend(t, always(func(f *wire.Transfer) {
			last := begun && !f.More
			begun = f.More
			if last {
				completed++
			}
			if last && completed == 2 {
				f.Aborted, f.More, f.Payload = true, more, nil
			}
		}))
	})
}
