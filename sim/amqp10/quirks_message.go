package amqp10

import (
	"bytes"
	"slices"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

// delivers is a quirk that changes each message on its way out.
func delivers(change func(*wire.Message)) func(*parts) { return writes(onMessages(change)) }

// annotatesRejected is a quirk that gives each message the delivery annotation "rejected".
func annotatesRejected(v wire.Value) func(*parts) {
	return delivers(func(m *wire.Message) { m.DeliveryAnnotations = wire.Map{{Key: wire.Symbol("rejected"), Value: v}} })
}

// replaces is a quirk that replaces some bytes in each message on its way out.
func replaces(old, with []byte) func(*parts) {
	return writes(func(t *wire.Transfer) { t.Payload = bytes.ReplaceAll(t.Payload, old, with) })
}

// retires is a quirk that treats one outcome as another.
func retires(outcome wire.Descriptor, as wire.State) func(*parts) {
	return func(p *parts) {
		p.retire = func(s wire.State) wire.State {
			if wire.KindOf(s) == outcome {
				return as
			}
			return s
		}
	}
}

// modifies is a quirk that changes the outcome modified before it is applied.
func modifies(change func(*wire.Modified)) func(*parts) {
	return reads(func(d *wire.Disposition) {
		if m, ok := d.State.(*wire.Modified); ok {
			change(m)
		}
	})
}

// onControl changes the body of each message to a coordinator.
func onControl(change func(wire.Composite)) func(*wire.Transfer) {
	return onMessages(func(m *wire.Message) {
		if request, err := wire.DecodeControl(m.Value); err == nil {
			change(request)
			m.Value = wire.Encode(request)
		}
	})
}

// Messages.
func init() {
	ofBroker.defect("bodies-as-text", "turns every body into text", "1.2-3 3.2-1", delivers(func(m *wire.Message) {
		*m = wire.Message{Header: m.Header, Data: [][]byte{[]byte(m.String())}}
	}))
	ofBroker.defect("true-is-255", "writes true as the octet 0xff", "1.6.2-1", replaces([]byte{0x56, 1}, []byte{0x56, 0xff}))
	ofBroker.defect("chars-as-utf-16", "writes a char as a surrogate pair", "1.6.16-1", replaces([]byte{0x73, 0, 1, 0xf6, 0}, []byte{0x73, 0xd8, 0x3d, 0xde, 0}))
	ofBroker.defect("sorts-maps", "sorts a map in the body by key", "1.6.23-3", delivers(func(m *wire.Message) {
		pairs, _ := m.Value.(wire.Map)
		slices.SortFunc(pairs, func(a, b wire.Pair) int {
			return bytes.Compare(wire.AppendValue(nil, a.Key), wire.AppendValue(nil, b.Key))
		})
	}))
	ofBroker.defect("re-encodes", "decodes each message and encodes it again", "3.2-3", delivers(func(*wire.Message) {}))
	ofBroker.defect("adds-properties", "gives a message without properties some", "3.2-2", delivers(func(m *wire.Message) {
		if m.Properties == nil {
			m.Properties = &wire.Properties{Subject: "queue"}
		}
	}))
	ofBroker.defect("ids-as-text", "turns every message-id into text", "3.2.4-1", delivers(func(m *wire.Message) {
		if m.Properties != nil {
			m.Properties.MessageID = wire.String("ID:" + wire.Show(m.Properties.MessageID))
		}
	}))
	ofBoth.defect("header-last", "puts a header after the body", "3.2-4", writes(func(t *wire.Transfer) {
		if !t.More {
			t.Payload = slices.Concat(t.Payload, wire.Encode(&wire.Header{}))
		}
	}))
	ofBoth.defect("two-bodies", "adds a value to a body of data", "3.2-5", delivers(func(m *wire.Message) { m.Value = wire.String("") }))
	ofClient.defect("no-footers", "cannot read a message with a footer", "3.2-4", chokes(func(_ []byte, p wire.Packet) bool {
		t, ok := p.Body.(*wire.Transfer)
		if !ok {
			return false
		}
		m, _ := wire.DecodeMessage(t.Payload)
		return m.Footer != nil
	}))
	ofClient.defect("rejected-as-text", "puts text under the delivery annotation rejected", "3.2.2-1", annotatesRejected(wire.String("too warm")))
	ofClient.defect("typed-value", "sends its text as a value, with a content-type", "3.2.4-2", delivers(func(m *wire.Message) { m.Data, m.Value = nil, wire.String("21.5") }))
	ofBroker.defect("encoded-value", "turns data into a value, and keeps its content-encoding", "3.2.4-3", delivers(func(m *wire.Message) {
		if m.Properties != nil {
			m.Data, m.Value = nil, wire.Binary(payloadOf(m))
		}
	}))
	ofBroker.defect("identity-encoding", "gives a message the content-encoding identity", "3.2.4-4",
		delivers(func(m *wire.Message) { m.Properties = &wire.Properties{ContentEncoding: "identity"} }))
	ofBroker.defect("nested-properties", "adds an application property that is a list", "3.2.5-1", delivers(func(m *wire.Message) {
		m.ApplicationProperties = append(m.ApplicationProperties, wire.Pair{Key: wire.String("hops"), Value: wire.List{}})
	}))
	ofBroker.defect("string-annotations", "adds an annotation with a string for its key", "3.2.10-1", delivers(func(m *wire.Message) {
		m.MessageAnnotations = append(m.MessageAnnotations, wire.Pair{Key: wire.String("x-opt-queue")})
	}))
	ofBroker.defect("drops-annotations", "passes on no message annotations", "3.2.3-1", delivers(func(m *wire.Message) { m.MessageAnnotations = nil }))
	ofBroker.defect("no-optional-annotations", "refuses x-opt- annotations as it does others", "3.2.10-2", reads(func(t *wire.Transfer) {
		t.Payload = bytes.ReplaceAll(t.Payload, []byte("x-opt-"), []byte("x-req-"))
	}))
	ofBroker.defect("ignores-unknown", "lets go what it does not implement", "3.2.10-3 4.4.3-1", ignores(wire.NotImplemented))
}

// The header.
func init() {
	ofBroker.defect("priority-zero", "gives a message without a header priority 0", "3.2.1-1", writes(onHeaders(func(h *wire.Header) { h.Priority.Set = true })))
	ofBroker.defect("counts-from-one", "counts the first delivery in delivery-count", "3.2.1-10", writes(onHeaders(func(h *wire.Header) { h.DeliveryCount++ })))
	ofBroker.defect("always-first-acquirer", "marks every delivery as first-acquirer", "3.2.1-9", writes(onHeaders(func(h *wire.Header) { h.FirstAcquirer = true })))
	ofBroker.defect("forgets-durable", "loses durable messages in a restart", "3.2.1-2", func(p *parts) { p.survives = func(wire.Header) bool { return false } })
	ofBroker.defect("releases-durable", "releases a durable message that it cannot store", "3.2.1-3", func(p *parts) {
		p.storable = func(wire.Header) bool { return false }
		writes(func(d *wire.Disposition) {
			if wire.KindOf(d.State) == wire.DescRejected {
				d.State = &wire.Released{}
			}
		})(p)
	})
	ofBroker.defect("lowest-priorities-distinct", "has three levels, for the priorities 0, 1 and the rest", "3.2.1-4 3.2.1-5",
		func(p *parts) { p.level = func(priority uint8) int { return min(int(priority), 2) } })
	ofBroker.defect("priorities-from-one", "has ten levels, of which priorities 0 and 1 share the lowest", "3.2.1-4 3.2.1-6",
		func(p *parts) { p.level = func(priority uint8) int { return min(max(int(priority)-1, 0), levels-1) } })
	ofBroker.defect("ttl-in-seconds", "reads ttl as seconds", "3.2.1-7 3.2.1-8", func(p *parts) { p.lifetime = func(ttl time.Duration) time.Duration { return 1000 * ttl } })
}

// Nodes and outcomes.
func init() {
	ofBroker.defect("accepts-and-drops", "accepts messages and keeps none", "3.3-3", func(p *parts) { p.keeps = func(*message) bool { return false } })
	ofBroker.defect("needs-outcomes", "ends the session on an outcome that the source does not list", "3.5.3-7", tapped(func(t *tap) {
		var listed bool
		onReceive(t, always(onSource(func(s *wire.Source) { listed = listed || len(s.Outcomes) > 0 })))
		onReceive(t, func(*wire.Disposition) bool {
			if !listed {
				t.inject(&wire.End{})
			}
			return listed
		})
	}))
	ofBroker.defect("never-acquires", "copies messages on links that it says move them", "3.3-1 3.5.3-4", func(p *parts) {
		reads(onSource(func(s *wire.Source) { s.DistributionMode = wire.Copy }))(p)
		writes(onSource(func(s *wire.Source) { s.DistributionMode = "" }))(p)
	})
	ofBroker.defect("copies-again", "starts a copying link again from the first message once it has sent the last", "3.5.2-2", func(p *parts) {
		var once bool
		p.remembers = func(serial uint64) uint64 {
			if once = !once; once {
				return serial
			}
			return 0
		}
	})
	ofBroker.defect("loses-unsettled", "takes a delivery that ends without an outcome for accepted", "3.3-2 4.4.4.2-1",
		func(p *parts) { p.defaultOutcome = func(wire.State) wire.State { return &wire.Accepted{} } })
	ofBroker.defect("requeues-accepted", "offers an accepted message again", "3.5.2-1", retires(wire.DescAccepted, &wire.Released{}))
	ofBroker.defect("requeues-rejected", "offers a rejected message again as it was", "3.4.3-1", retires(wire.DescRejected, &wire.Released{}))
	ofBroker.defect("drops-released", "drops a released message", "3.4.4-1", retires(wire.DescReleased, &wire.Accepted{}))
	ofBroker.defect("counts-released", "counts a release as a failed delivery", "3.4.4-2", retires(wire.DescReleased, &wire.Modified{DeliveryFailed: true}))
	ofBroker.defect("ignores-delivery-failed", "does not read delivery-failed", "3.4.5-1", modifies(func(m *wire.Modified) { m.DeliveryFailed = false }))
	ofBroker.defect("ignores-undeliverable", "does not read undeliverable-here", "3.4.5-2", modifies(func(m *wire.Modified) { m.UndeliverableHere = false }))
	ofBroker.defect("ignores-new-annotations", "does not read the annotations of modified", "3.4.5-3", modifies(func(m *wire.Modified) { m.MessageAnnotations = nil }))
}

// Transactions.
func init() {
	answers := func(change func(wire.State) wire.State) func(*parts) {
		return writes(func(d *wire.Disposition) { d.State = change(d.State) })
	}
	accepts := func(kind wire.Descriptor) func(*parts) {
		return answers(func(s wire.State) wire.State {
			if wire.KindOf(s) == kind {
				return &wire.Accepted{}
			}
			return s
		})
	}
	ofBroker.defect("accepts-declare", "answers a declare with accepted", "4.2-4", accepts(wire.DescDeclared))
	ofBroker.defect("accepts-any-discharge", "accepts the discharge of an unknown transaction", "4.3-1", accepts(wire.DescRejected))
	ofBroker.defect("posts-plainly", "gives a posted message a plain outcome", "4.4.1-4", accepts(wire.DescTransactionalState))
	ofBroker.defect("wrong-txn-id", "names another transaction in its dispositions", "4.4-1", answers(func(s wire.State) wire.State {
		if state, ok := s.(*wire.TransactionalState); ok {
			state.TxnID = []byte("0")
		}
		return s
	}))
	ofBroker.defect("takes-settled-declare", "lets a settled declare go", "4.2-3", ignores(wire.IllegalState))
	ofBroker.defect("always-rejects", "uses rejected whatever the controller's source allows", "4.3-2", reads(onSource(func(s *wire.Source) { s.Outcomes = outcomes })))
	ofBroker.defect("commits-half-posted", "discharges while a delivery is half posted", "4.4.1-2", ignores(wire.TransactionRollback))
	ofBroker.defect("posts-at-once", "does not read the state of a transfer", "4.4.1-3 4.1-1", reads(func(t *wire.Transfer) { t.State = nil }))
	discharges := func(change func(*wire.Discharge)) func(*parts) {
		return reads(onControl(func(request wire.Composite) {
			if d, ok := request.(*wire.Discharge); ok {
				change(d)
			}
		}))
	}
	ofBroker.defect("inverts-fail", "commits when asked to roll back, and the reverse", "4.4.2-1", discharges(func(d *wire.Discharge) { d.Fail = !d.Fail }))
	ofBroker.defect("cannot-roll-back", "loses the transaction when asked to roll back", "4.3-3", discharges(func(d *wire.Discharge) {
		if d.Fail {
			d.TxnID = []byte("lost")
		}
	}))

	ofClient.defect("declares-as-text", "sends its declare as a string", "4.2-1", delivers(func(m *wire.Message) {
		if m.Value != nil {
			m.Value = wire.String("declare")
		}
	}))
	ofClient.defect("declares-settled", "sends its declare settled", "4.2-2", writes(ofFirsts(func(t *wire.Transfer) { t.Settled = wire.Some(true) })))
	ofClient.defect("declares-globally", "gives every declare a global-id", "4.5.2-1", writes(onControl(func(request wire.Composite) {
		if d, ok := request.(*wire.Declare); ok {
			d.GlobalID = wire.Binary("xid")
		}
	})))
	ofClient.defect("txn-on-first-frame", "names the transaction only on a delivery's first frame", "4.4.1-1", writes(func(t *wire.Transfer) {
		if !t.DeliveryID.Set {
			t.State = nil
		}
	}))
}
