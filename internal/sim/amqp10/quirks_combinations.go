package amqp10

import wire "github.com/mqdrill/mqdrill/codec/amqp10"

// combinationDefects adds the defects that take two features at once, or volume.
func combinationDefects(q registry) {
	q.broker.defect("accepts-earlier-too", "applies an outcome to the unsettled delivery before the one that it names", "AMQP10-3.3-2",
		reads(func(d *wire.Disposition) {
			if d.Role == wire.Receiver && d.First > 0 && wire.KindOf(d.State) == wire.DescAccepted {
				d.Last, d.First = wire.Some(d.Last.Or(d.First)), d.First-1
			}
		}))
	q.broker.defect("redelivers-bare", "leaves the application properties out of a message that it delivers again", "AMQP10-3.2-1", delivers(func(m *wire.Message) {
		if m.Header != nil && !m.Header.FirstAcquirer {
			m.ApplicationProperties = nil
		}
	}))
	q.broker.defect("rollback-sticks", "rolls back every transaction of a connection that has rolled one back", "AMQP10-4.4.1-3", tapped(func(t *tap) {
		var failed bool
		onReceive(t, always(onControl(func(request wire.Composite) {
			if d, ok := request.(*wire.Discharge); ok {
				failed = failed || d.Fail
				d.Fail = failed
			}
		})))
	}))
	if q.broker.quirks != nil {
		q.broker.quirks.DefectUnderLoad("drops-under-load", "loses every 300th message, and any of over 512 KiB", "AMQP10-3.3-3 AMQP10-4.4.1-3", func(p *parts) {
			var taken int
			p.keeps = func(m *message) bool {
				taken++
				return taken%300 != 0 && m.size <= 512<<10
			}
		})
	}
}
