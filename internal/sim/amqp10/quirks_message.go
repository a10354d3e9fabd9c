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

// encodesAs is a quirk that gives a content-encoding to each message of data that has none, or has gzip.
func encodesAs(encoding wire.Symbol) func(*parts) {
	return delivers(func(m *wire.Message) {
		if p := m.Properties; p != nil && len(m.Data) > 0 && (p.ContentEncoding == "" || p.ContentEncoding == "gzip") {
			p.ContentEncoding = encoding
		}
	})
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

// messageDefects are about messages.
func messageDefects(q registry) {
	q.broker.defect("bodies-as-text", "turns every body into text", "AMQP10-1.2-3 AMQP10-3.2-1", delivers(func(m *wire.Message) {
		*m = wire.Message{Header: m.Header, Data: [][]byte{[]byte(m.String())}}
	}))
	q.broker.defect("true-is-255", "writes true as the octet 0xff", "AMQP10-1.6.2-1", replaces([]byte{0x56, 1}, []byte{0x56, 0xff}))
	q.broker.defect("chars-as-utf-16", "writes a char as a surrogate pair", "AMQP10-1.6.16-1", replaces([]byte{0x73, 0, 1, 0xf6, 0}, []byte{0x73, 0xd8, 0x3d, 0xde, 0}))
	q.broker.defect("sorts-maps", "sorts a map in the body by key", "AMQP10-1.6.23-3", delivers(func(m *wire.Message) {
		pairs, _ := m.Value.(wire.Map)
		slices.SortFunc(pairs, func(a, b wire.Pair) int {
			return bytes.Compare(wire.AppendValue(nil, a.Key), wire.AppendValue(nil, b.Key))
		})
	}))
	q.broker.defect("re-encodes", "decodes each message and encodes it again", "AMQP10-3.2-3", delivers(func(*wire.Message) {}))
	q.broker.defect("adds-properties", "gives a message without properties some", "AMQP10-3.2-2", delivers(func(m *wire.Message) {
		if m.Properties == nil {
			m.Properties = &wire.Properties{Subject: "queue"}
		}
	}))
	q.broker.defect("ids-as-text", "turns every message-id into text", "AMQP10-3.2.4-1", delivers(func(m *wire.Message) {
		if m.Properties != nil {
			m.Properties.MessageID = wire.String("ID:" + wire.Show(m.Properties.MessageID))
		}
	}))
	q.both.defect("header-last", "puts a header after the body", "AMQP10-3.2-4", writes(func(t *wire.Transfer) {
		if !t.More {
			t.Payload = slices.Concat(t.Payload, wire.Encode(&wire.Header{}))
		}
	}))
	q.both.defect("two-bodies", "adds a value to a body of data", "AMQP10-3.2-5", delivers(func(m *wire.Message) { m.Value = wire.String("") }))
	q.client.defect("no-footers", "cannot read a message with a footer", "AMQP10-3.2-4", chokes(func(_ []byte, p wire.Packet) bool {
		t, ok := p.Body.(*wire.Transfer)
		if !ok {
			return false
		}
		m, _ := wire.DecodeMessage(t.Payload)
		return m.Footer != nil
	}))
	q.client.defect("rejected-as-text", "puts text under the delivery annotation rejected", "AMQP10-3.2.2-1", annotatesRejected(wire.String("too warm")))
	q.client.defect("typed-value", "sends its text as a value, with a content-type", "AMQP10-3.2.4-2", delivers(func(m *wire.Message) { m.Data, m.Value = nil, wire.String("21.5") }))
	q.client.defect("bare-content-type", "gives its messages the content-type text", "AMQP10-3.2.4-5",
		delivers(func(m *wire.Message) { m.Properties = &wire.Properties{ContentType: "text"} }))
	q.client.defect("names-compress", "gives its messages the content-encoding compress", "AMQP10-3.2.4-6", encodesAs("compress"))
	q.client.defect("names-two-encodings", "gives its messages two content-encodings", "AMQP10-3.2.4-7", encodesAs("deflate, gzip"))
	q.broker.defect("encoded-value", "turns data into a value, and keeps its content-encoding", "AMQP10-3.2.4-3", delivers(func(m *wire.Message) {
		if m.Properties != nil {
			m.Data, m.Value = nil, wire.Binary(payloadOf(m))
		}
	}))
	q.broker.defect("identity-encoding", "gives a message the content-encoding identity", "AMQP10-3.2.4-4",
		delivers(func(m *wire.Message) { m.Properties = &wire.Properties{ContentEncoding: "identity"} }))
	q.broker.defect("nested-properties", "adds an application property that is a list", "AMQP10-3.2.5-1", delivers(func(m *wire.Message) {
		m.ApplicationProperties = append(m.ApplicationProperties, wire.Pair{Key: wire.String("hops"), Value: wire.List{}})
	}))
	q.broker.defect("string-annotations", "adds an annotation with a string for its key", "AMQP10-3.2.10-1", delivers(func(m *wire.Message) {
		m.MessageAnnotations = append(m.MessageAnnotations, wire.Pair{Key: wire.String("x-opt-queue")})
	}))
	q.broker.defect("drops-annotations", "passes on no message annotations", "AMQP10-3.2.3-1", delivers(func(m *wire.Message) { m.MessageAnnotations = nil }))
	q.broker.defect("no-optional-annotations", "refuses x-opt- annotations as it does others", "AMQP10-3.2.10-2", reads(func(t *wire.Transfer) {
		t.Payload = bytes.ReplaceAll(t.Payload, []byte("x-opt-"), []byte("x-req-"))
	}))
	q.broker.defect("ignores-unknown", "lets go what it does not implement", "AMQP10-4.4.3-1", ignores(wire.NotImplemented))
	q.broker.defect("strips-unknown-annotations", "accepts a message with an annotation that it does not understand, and leaves that out", "AMQP10-3.2.10-3",
		reads(onMessages(func(m *wire.Message) { m.MessageAnnotations = nil })))
	q.broker.defect("calls-annotations-malformed", "detaches with decode-error on an annotation that it does not understand", "AMQP10-3.2.10-3", writes(func(d *wire.Detach) {
		if d.Error.Is(wire.NotImplemented) {
			d.Error.Condition = wire.DecodeError
		}
	}))
	q.broker.defect("cuts-last-byte", "loses the last byte of each data section", "AMQP10-3.3-3", delivers(func(m *wire.Message) {
		for i, data := range m.Data {
			m.Data[i] = data[:max(len(data)-1, 0)]
		}
	}))
}

// messageHeaderDefects are about the header.
func messageHeaderDefects(q registry) {
	q.broker.defect("priority-zero", "gives a message without a header priority 0", "AMQP10-3.2.1-1", writes(onHeaders(func(h *wire.Header) { h.Priority.Set = true })))
	q.broker.defect("counts-from-one", "counts the first delivery in delivery-count", "AMQP10-3.2.1-10", writes(onHeaders(func(h *wire.Header) { h.DeliveryCount++ })))
	q.broker.defect("always-first-acquirer", "marks every delivery as first-acquirer", "AMQP10-3.2.1-9", writes(onHeaders(func(h *wire.Header) { h.FirstAcquirer = true })))
	q.broker.defect("forgets-durable", "loses durable messages in a restart", "AMQP10-3.2.1-2", func(p *parts) { p.survives = func(wire.Header) bool { return false } })
	q.broker.defect("releases-durable", "releases a durable message that it cannot store", "AMQP10-3.2.1-3", func(p *parts) {
		p.storable = func(wire.Header) bool { return false }
		writes(func(d *wire.Disposition) {
			if wire.KindOf(d.State) == wire.DescRejected {
				d.State = &wire.Released{}
			}
		})(p)
	})
	q.broker.defect("lowest-priorities-distinct", "has three levels, for the priorities 0, 1 and the rest", "AMQP10-3.2.1-4 AMQP10-3.2.1-5",
		func(p *parts) { p.level = func(priority uint8) int { return min(int(priority), 2) } })
	q.broker.defect("priorities-from-one", "has ten levels, of which priorities 0 and 1 share the lowest", "AMQP10-3.2.1-4 AMQP10-3.2.1-6",
		func(p *parts) { p.level = func(priority uint8) int { return min(max(int(priority)-1, 0), levels-1) } })
	q.broker.defect("ttl-in-seconds", "reads ttl as seconds", "AMQP10-3.2.1-7 AMQP10-3.2.1-8", func(p *parts) { p.lifetime = func(ttl time.Duration) time.Duration { return 1000 * ttl } })
}

// nodeDefects are about nodes and outcomes.
func nodeDefects(q registry) {
	q.broker.defect("accepts-and-drops", "accepts messages and keeps none", "AMQP10-3.3-3", func(p *parts) { p.keeps = func(*message) bool { return false } })
	q.broker.defect("needs-outcomes", "ends the session on an outcome that the source does not list", "AMQP10-3.5.3-7", tapped(func(t *tap) {
		var listed bool
		onReceive(t, always(onSource(func(s *wire.Source) { listed = listed || len(s.Outcomes) > 0 })))
		onReceive(t, func(*wire.Disposition) bool {
			if !listed {
				t.inject(&wire.End{})
			}
			return listed
		})
	}))
	q.broker.defect("never-acquires", "copies messages on links that it says move them", "AMQP10-3.3-1 AMQP10-3.5.3-4", func(p *parts) {
		reads(onSource(func(s *wire.Source) { s.DistributionMode = wire.Copy }))(p)
		writes(onSource(func(s *wire.Source) { s.DistributionMode = "" }))(p)
	})
	q.broker.defect("copies-again", "starts a copying link again from the first message once it has sent the last", "AMQP10-3.5.2-2", func(p *parts) {
		var once bool
		p.remembers = func(serial uint64) uint64 {
			once = !once
			if once {
				return serial
			}
			return 0
		}
	})
	q.broker.defect("loses-unsettled", "takes a delivery that ends without an outcome for accepted", "AMQP10-3.3-2 AMQP10-4.4.4.2-1",
		func(p *parts) { p.defaultOutcome = func(wire.State) wire.State { return &wire.Accepted{} } })
	q.broker.defect("requeues-accepted", "offers an accepted message again", "AMQP10-3.5.2-1", retires(wire.DescAccepted, &wire.Released{}))
	q.broker.defect("requeues-rejected", "offers a rejected message again as it was", "AMQP10-3.4.3-1", retires(wire.DescRejected, &wire.Released{}))
	q.broker.defect("drops-released", "drops a released message", "AMQP10-3.4.4-1", retires(wire.DescReleased, &wire.Accepted{}))
	q.broker.defect("counts-released", "counts a release as a failed delivery", "AMQP10-3.4.4-2", retires(wire.DescReleased, &wire.Modified{DeliveryFailed: true}))
	q.broker.defect("ignores-delivery-failed", "does not read delivery-failed", "AMQP10-3.4.5-1", modifies(func(m *wire.Modified) { m.DeliveryFailed = false }))
	q.broker.defect("ignores-undeliverable", "does not read undeliverable-here", "AMQP10-3.4.5-2", modifies(func(m *wire.Modified) { m.UndeliverableHere = false }))
	q.broker.defect("ignores-new-annotations", "does not read the annotations of modified", "AMQP10-3.4.5-3", modifies(func(m *wire.Modified) { m.MessageAnnotations = nil }))
}

// transactionDefects are about transactions.
func transactionDefects(q registry) {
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
	q.broker.defect("accepts-declare", "answers a declare with accepted", "AMQP10-4.2-4", accepts(wire.DescDeclared))
	q.broker.defect("accepts-any-discharge", "accepts the discharge of an unknown transaction", "AMQP10-4.3-1", accepts(wire.DescRejected))
	q.broker.defect("posts-plainly", "gives a posted message a plain outcome", "AMQP10-4.4.1-4", accepts(wire.DescTransactionalState))
	q.broker.defect("wrong-txn-id", "names another transaction in its dispositions", "AMQP10-4.4-1", answers(func(s wire.State) wire.State {
		if state, ok := s.(*wire.TransactionalState); ok {
			state.TxnID = []byte("0")
		}
		return s
	}))
	q.broker.defect("takes-settled-declare", "lets a settled declare go", "AMQP10-4.2-3", ignores(wire.IllegalState))
	q.broker.defect("always-rejects", "uses rejected whatever the controller's source allows", "AMQP10-4.3-2", reads(onSource(func(s *wire.Source) { s.Outcomes = outcomes })))
	q.broker.defect("commits-half-posted", "discharges while a delivery is half posted", "AMQP10-4.4.1-2", ignores(wire.TransactionRollback))
	q.broker.defect("keeps-transactions", "leaves a transaction open when its control link is closed", "AMQP10-4.1-1", func(p *parts) { p.abandons = false })
	q.broker.defect("posts-at-once", "does not read the state of a transfer", "AMQP10-4.4.1-3 AMQP10-4.1-1", reads(func(t *wire.Transfer) { t.State = nil }))
	discharges := func(change func(*wire.Discharge)) func(*parts) {
		return reads(onControl(func(request wire.Composite) {
			if d, ok := request.(*wire.Discharge); ok {
				change(d)
			}
		}))
	}
	q.broker.defect("inverts-fail", "commits when asked to roll back, and the reverse", "AMQP10-4.4.2-1", discharges(func(d *wire.Discharge) { d.Fail = !d.Fail }))
	q.broker.defect("cannot-roll-back", "loses the transaction when asked to roll back", "AMQP10-4.3-3", discharges(func(d *wire.Discharge) {
		if d.Fail {
			d.TxnID = []byte("lost")
		}
	}))

	q.client.defect("declares-as-text", "sends its declare as a string", "AMQP10-4.2-1", delivers(func(m *wire.Message) {
		if m.Value != nil {
			m.Value = wire.String("declare")
		}
	}))
	q.client.defect("declares-settled", "sends its declare settled", "AMQP10-4.2-2", writes(ofFirsts(func(t *wire.Transfer) { t.Settled = wire.Some(true) })))
	q.client.defect("declares-globally", "gives every declare a global-id", "AMQP10-4.5.2-1", writes(onControl(func(request wire.Composite) {
		if d, ok := request.(*wire.Declare); ok {
			d.GlobalID = wire.Binary("xid")
		}
	})))
	q.client.defect("txn-on-first-frame", "names the transaction only on a delivery's first frame", "AMQP10-4.4.1-1", writes(func(t *wire.Transfer) {
		if !t.DeliveryID.Set {
			t.State = nil
		}
	}))
}
