package amqp091

// ExchangeDeclare creates or checks an exchange. The letter reserves AutoDelete and Internal.
type ExchangeDeclare struct {
	Reserved1  uint16
	Exchange   string
	Type       string
	Passive    bool
	Durable    bool
	AutoDelete bool
	Internal   bool
	NoWait     bool
	Arguments  Table
}

// ExchangeDeclareOk answers ExchangeDeclare.
type ExchangeDeclareOk struct{}

// ExchangeDelete removes an exchange and its bindings.
type ExchangeDelete struct {
	Reserved1 uint16
	Exchange  string
	IfUnused  bool
	NoWait    bool
}

// ExchangeDeleteOk answers ExchangeDelete.
type ExchangeDeleteOk struct{}

// ExchangeBind routes from one exchange to another.
type ExchangeBind struct {
	Reserved1   uint16
	Destination string
	Source      string
	RoutingKey  string
	NoWait      bool
	Arguments   Table
}

// ExchangeBindOk answers ExchangeBind.
type ExchangeBindOk struct{}

// ExchangeUnbind undoes an ExchangeBind.
type ExchangeUnbind struct {
	Reserved1   uint16
	Destination string
	Source      string
	RoutingKey  string
	NoWait      bool
	Arguments   Table
}

// ExchangeUnbindOk answers ExchangeUnbind.
type ExchangeUnbindOk struct{}

// QueueDeclare creates or checks a queue.
type QueueDeclare struct {
	Reserved1  uint16
	Queue      string
	Passive    bool
	Durable    bool
	Exclusive  bool
	AutoDelete bool
	NoWait     bool
	Arguments  Table
}

// QueueDeclareOk names the queue and counts what it holds.
type QueueDeclareOk struct {
	Queue         string
	MessageCount  uint32
	ConsumerCount uint32
}

// QueueBind routes from an exchange to a queue.
type QueueBind struct {
	Reserved1  uint16
	Queue      string
	Exchange   string
	RoutingKey string
	NoWait     bool
	Arguments  Table
}

// QueueBindOk answers QueueBind.
type QueueBindOk struct{}

// QueuePurge drops a queue's undelivered messages.
type QueuePurge struct {
	Reserved1 uint16
	Queue     string
	NoWait    bool
}

// QueuePurgeOk answers QueuePurge.
type QueuePurgeOk struct {
	MessageCount uint32
}

// QueueDelete removes a queue.
type QueueDelete struct {
	Reserved1 uint16
	Queue     string
	IfUnused  bool
	IfEmpty   bool
	NoWait    bool
}

// QueueDeleteOk answers QueueDelete.
type QueueDeleteOk struct {
	MessageCount uint32
}

// QueueUnbind undoes a QueueBind.
type QueueUnbind struct {
	Reserved1  uint16
	Queue      string
	Exchange   string
	RoutingKey string
	Arguments  Table
}

// QueueUnbindOk answers QueueUnbind.
type QueueUnbindOk struct{}

func (*ExchangeDeclare) payload()   {}
func (*ExchangeDeclareOk) payload() {}
func (*ExchangeDelete) payload()    {}
func (*ExchangeDeleteOk) payload()  {}
func (*ExchangeBind) payload()      {}
func (*ExchangeBindOk) payload()    {}
func (*ExchangeUnbind) payload()    {}
func (*ExchangeUnbindOk) payload()  {}
func (*QueueDeclare) payload()      {}
func (*QueueDeclareOk) payload()    {}
func (*QueueBind) payload()         {}
func (*QueueBindOk) payload()       {}
func (*QueuePurge) payload()        {}
func (*QueuePurgeOk) payload()      {}
func (*QueueDelete) payload()       {}
func (*QueueDeleteOk) payload()     {}
func (*QueueUnbind) payload()       {}
func (*QueueUnbindOk) payload()     {}
