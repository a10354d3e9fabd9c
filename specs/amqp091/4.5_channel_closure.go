package amqp091

var _ = describe("4.5 Channel closure", func() {
	for slug, end := range inOrder(endings) {
		spec("requeue/"+slug, "requeues unacknowledged messages after a "+slug,
			cites("AMQP091-4.5-1").Also("domain.redelivered.implementation"), func(s *session) {
				ch, holder := s.channel(), s.channel()
				queue := ch.stock(ch.sharedQueue(), series(3)...)
				holder.fetch(queue)
				holder.consume(queue).getMessages(2)
				end(holder)
				s.CheckThat("domain.redelivered.implementation", ch.expectQueued(queue, series(3)...)).To(beRedelivered())
			})
	}
})
