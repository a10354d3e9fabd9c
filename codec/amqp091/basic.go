package amqp091

// BasicQos limits what is sent ahead of acknowledgements.
type BasicQos struct {
	PrefetchSize  uint32
	PrefetchCount uint16
	Global        bool
}

// BasicQosOk answers BasicQos.
type BasicQosOk struct{}

// BasicConsume starts a consumer.
type BasicConsume struct {
	Reserved1   uint16
	Queue       string
	ConsumerTag string
	NoLocal     bool
	NoAck       bool
	Exclusive   bool
	NoWait      bool
	Arguments   Table
}

// BasicConsumeOk answers BasicConsume.
type BasicConsumeOk struct {
	ConsumerTag string
}

// BasicCancel ends a consumer.
type BasicCancel struct {
	ConsumerTag string
	NoWait      bool
}

// BasicCancelOk answers BasicCancel.
type BasicCancelOk struct {
	ConsumerTag string
}

// BasicPublish hands a message to an exchange.
type BasicPublish struct {
	Reserved1  uint16
	Exchange   string
	RoutingKey string
	Mandatory  bool
	Immediate  bool
}

// BasicReturn gives back a mandatory or immediate message.
type BasicReturn struct {
	ReplyCode  Code
	ReplyText  string
	Exchange   string
	RoutingKey string
}

// BasicDeliver hands a message to a consumer.
type BasicDeliver struct {
	ConsumerTag string
	DeliveryTag uint64
	Redelivered bool
	Exchange    string
	RoutingKey  string
}

// BasicGet asks for one message.
type BasicGet struct {
	Reserved1 uint16
	Queue     string
	NoAck     bool
}

// BasicGetOk hands over the message that was asked for.
type BasicGetOk struct {
	DeliveryTag  uint64
	Redelivered  bool
	Exchange     string
	RoutingKey   string
	MessageCount uint32
}

// BasicGetEmpty says that the queue has no message ready.
type BasicGetEmpty struct {
	Reserved1 string
}

// BasicAck settles deliveries or, from a server, confirms publishes.
type BasicAck struct {
	DeliveryTag uint64
	Multiple    bool
}

// BasicReject refuses one delivery.
type BasicReject struct {
	DeliveryTag uint64
	Requeue     bool
}

// BasicRecoverAsync is the deprecated BasicRecover, which has no reply.
type BasicRecoverAsync struct {
	Requeue bool
}

// BasicRecover asks for every unacknowledged message again.
type BasicRecover struct {
	Requeue bool
}

// BasicRecoverOk answers BasicRecover.
type BasicRecoverOk struct{}

// BasicNack refuses deliveries or, from a server, publishes.
type BasicNack struct {
	DeliveryTag uint64
	Multiple    bool
	Requeue     bool
}

// ConfirmSelect asks the server to confirm the channel's publishes.
type ConfirmSelect struct {
	NoWait bool
}

// ConfirmSelectOk answers ConfirmSelect.
type ConfirmSelectOk struct{}

// TxSelect makes the channel transactional.
type TxSelect struct{}

// TxSelectOk answers TxSelect.
type TxSelectOk struct{}

// TxCommit applies the transaction's publishes and acknowledgements.
type TxCommit struct{}

// TxCommitOk answers TxCommit.
type TxCommitOk struct{}

// TxRollback abandons the transaction's publishes and acknowledgements.
type TxRollback struct{}

// TxRollbackOk answers TxRollback.
type TxRollbackOk struct{}

func (*BasicQos) payload()          {}
func (*BasicQosOk) payload()        {}
func (*BasicConsume) payload()      {}
func (*BasicConsumeOk) payload()    {}
func (*BasicCancel) payload()       {}
func (*BasicCancelOk) payload()     {}
func (*BasicPublish) payload()      {}
func (*BasicReturn) payload()       {}
func (*BasicDeliver) payload()      {}
func (*BasicGet) payload()          {}
func (*BasicGetOk) payload()        {}
func (*BasicGetEmpty) payload()     {}
func (*BasicAck) payload()          {}
func (*BasicReject) payload()       {}
func (*BasicRecoverAsync) payload() {}
func (*BasicRecover) payload()      {}
func (*BasicRecoverOk) payload()    {}
func (*BasicNack) payload()         {}
func (*ConfirmSelect) payload()     {}
func (*ConfirmSelectOk) payload()   {}
func (*TxSelect) payload()          {}
func (*TxSelectOk) payload()        {}
func (*TxCommit) payload()          {}
func (*TxCommitOk) payload()        {}
func (*TxRollback) payload()        {}
func (*TxRollbackOk) payload()      {}
