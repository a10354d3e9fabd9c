package amqp10

import (
	"math"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
)

// MinMaxFrameSize is the frame size that every peer accepts (2.8.19).
const MinMaxFrameSize = 512

// MaxTag is the longest delivery tag or transaction id, in bytes.
const MaxTag = 32

// Role says which end of a link a peer is (2.8.1).
type Role bool

// The roles.
const (
	Sender   Role = false
	Receiver Role = true
)

func (r Role) String() string {
	if r == Sender {
		return "sender"
	}
	return "receiver"
}

// SenderSettleMode is a sender's settlement policy (2.8.2).
type SenderSettleMode uint8

// The sender's policies. Mixed is the default.
const (
	Unsettled SenderSettleMode = iota
	Settled
	Mixed
)

func (m SenderSettleMode) String() string { return choice(m, "unsettled", "settled", "mixed") }

// ReceiverSettleMode is a receiver's settlement policy (2.8.3).
type ReceiverSettleMode uint8

// The receiver's policies. First is the default.
const (
	First ReceiverSettleMode = iota
	Second
)

func (m ReceiverSettleMode) String() string { return choice(m, "first", "second") }

// Open negotiates a connection (2.7.1).
type Open struct {
	ContainerID         string
	Hostname            string
	MaxFrameSize        Opt[uint32]
	ChannelMax          Opt[uint16]
	IdleTimeOut         uint32 // in milliseconds
	OutgoingLocales     []Symbol
	IncomingLocales     []Symbol
	OfferedCapabilities []Symbol
	DesiredCapabilities []Symbol
	Properties          Map
}

// FrameLimit returns max-frame-size or its default.
func (p *Open) FrameLimit() uint32 { return p.MaxFrameSize.Or(math.MaxUint32) }

// ChannelLimit returns channel-max or its default.
func (p *Open) ChannelLimit() uint16 { return p.ChannelMax.Or(math.MaxUint16) }

// Product returns the name that the peer gives itself among its properties, by custom, or "".
func (p *Open) Product() string {
	name, _ := p.Properties.Get(Symbol("product")).(String)
	return string(name)
}

// VirtualHost returns the hostname that selects a URL's path as a virtual host, in RabbitMQ's form, or "" for no path.
func VirtualHost(path string) string {
	if name := strings.TrimPrefix(path, "/"); name != "" {
		return "vhost:" + name
	}
	return ""
}

func (p *Open) fields(w *walker) {
	text(w, "container-id", CodeStr8, true, &p.ContainerID)
	w.string("hostname", &p.Hostname)
	optional(w, "max-frame-size", TypeUint, &p.MaxFrameSize)
	w.refuse(p.FrameLimit() < MinMaxFrameSize, "AMQP10-2.8.19-1", "max-frame-size", "is under 512")
	optional(w, "channel-max", TypeUshort, &p.ChannelMax)
	defaulted(w, "idle-time-out", TypeUint, &p.IdleTimeOut)
	w.symbols("outgoing-locales", &p.OutgoingLocales)
	w.symbols("incoming-locales", &p.IncomingLocales)
	w.extensions(&p.OfferedCapabilities, &p.DesiredCapabilities, &p.Properties)
}

// extensions is the three fields that end open, begin and attach.
func (w *walker) extensions(offered, desired *[]Symbol, properties *Map) {
	w.symbols("offered-capabilities", offered)
	w.symbols("desired-capabilities", desired)
	w.properties("properties", properties)
}

// Begin starts a session on a channel (2.7.2).
type Begin struct {
	RemoteChannel       Opt[uint16]
	NextOutgoingID      uint32
	IncomingWindow      uint32
	OutgoingWindow      uint32
	HandleMax           Opt[uint32]
	OfferedCapabilities []Symbol
	DesiredCapabilities []Symbol
	Properties          Map
}

// HandleLimit returns handle-max or its default.
func (p *Begin) HandleLimit() uint32 { return p.HandleMax.Or(math.MaxUint32) }

func (p *Begin) fields(w *walker) {
	optional(w, "remote-channel", TypeUshort, &p.RemoteChannel)
	number(w, "next-outgoing-id", TypeUint, &p.NextOutgoingID)
	number(w, "incoming-window", TypeUint, &p.IncomingWindow)
	number(w, "outgoing-window", TypeUint, &p.OutgoingWindow)
	optional(w, "handle-max", TypeUint, &p.HandleMax)
	w.extensions(&p.OfferedCapabilities, &p.DesiredCapabilities, &p.Properties)
}

// Attach attaches a link to a session (2.7.3).
type Attach struct {
	Name                 string
	Handle               uint32
	Role                 Role
	SndSettleMode        Opt[SenderSettleMode]
	RcvSettleMode        ReceiverSettleMode
	Source               Terminus            // a [*Source], an [*Extension] or nil
	Target               Terminus            // a [*Target], a [*Coordinator], an [*Extension] or nil
	Unsettled            []UnsettledDelivery // nil is null, which differs from empty
	IncompleteUnsettled  bool
	InitialDeliveryCount Opt[uint32]
	MaxMessageSize       uint64
	OfferedCapabilities  []Symbol
	DesiredCapabilities  []Symbol
	Properties           Map
}

// UnsettledDelivery is an entry of the map that a resumed link starts with.
type UnsettledDelivery struct {
	Tag   []byte
	State State
}

// Local returns the terminus that the attach's sender is the authority on. It is nil if the link is refused.
func (p *Attach) Local() Terminus {
	if p.Role == Sender {
		return p.Source
	}
	return p.Target
}

func (p *Attach) fields(w *walker) {
	text(w, "name", CodeStr8, true, &p.Name)
	number(w, "handle", TypeUint, &p.Handle)
	w.role(&p.Role)
	optional(w, "snd-settle-mode", TypeUbyte, &p.SndSettleMode)
	w.refuse(p.SndSettleMode.Value > Mixed, "AMQP10-2.8.2-1", "snd-settle-mode", "is not 0, 1 or 2")
	defaulted(w, "rcv-settle-mode", TypeUbyte, &p.RcvSettleMode)
	w.refuse(p.RcvSettleMode > Second, "AMQP10-2.8.3-1", "rcv-settle-mode", "is not 0 or 1")
	w.terminus("source", &p.Source, func(d Descriptor) bool { return d == 0 || d == DescSource })
	w.terminus("target", &p.Target, func(d Descriptor) bool { return d == 0 || d == DescTarget || d == DescCoordinator })
	w.unsettled(&p.Unsettled)
	w.toggle("incomplete-unsettled", &p.IncompleteUnsettled)
	optional(w, "initial-delivery-count", TypeUint, &p.InitialDeliveryCount)
	w.refuse(p.Role == Sender && !p.InitialDeliveryCount.Set, "AMQP10-2.7.3-11", "initial-delivery-count", "is null in a sender's attach")
	defaulted(w, "max-message-size", TypeUlong, &p.MaxMessageSize)
	w.extensions(&p.OfferedCapabilities, &p.DesiredCapabilities, &p.Properties)
	if w.mode == reading {
		p.checkDynamic(w)
	}
}

// checkDynamic holds the rule that the peer which asks for a node leaves its address
// out, and the peer which made it names it.
func (p *Attach) checkDynamic(w *walker) {
	if s, ok := p.Source.(*Source); ok && s.Dynamic {
		w.refuse(p.Role == Receiver && s.Address != "", "AMQP10-3.5.3-1", "source", "asks for a dynamic node and has an address")
		w.refuse(p.Role == Sender && s.Address == "", "AMQP10-3.5.3-2", "source", "reports a dynamic node without its address")
	}
	if t, ok := p.Target.(*Target); ok && t.Dynamic {
		w.refuse(p.Role == Sender && t.Address != "", "AMQP10-3.5.4-1", "target", "asks for a dynamic node and has an address")
		w.refuse(p.Role == Receiver && t.Address == "", "AMQP10-3.5.4-2", "target", "reports a dynamic node without its address")
	}
}

func (w *walker) unsettled(p *[]UnsettledDelivery) {
	const name = "unsettled"
	switch {
	case w.mode == reading:
		if c := w.next(name); w.typed(c, TypeMap) {
			*p = w.readUnsettled(c)
		}
	case w.mode == writing:
		if w.put(*p != nil) {
			m := make(Map, len(*p))
			for i, u := range *p {
				if u.Tag != nil {
					m[i].Key = Binary(u.Tag)
				}
				if u.State != nil {
					m[i].Value = Encode(u.State)
				}
			}
			w.out = appendMap(w.out, m)
		}
	case *p != nil:
		f := codec.Field{Name: name, Value: "map"}
		for _, u := range *p {
			entry := codec.Field{Name: codec.Show(u.Tag), Value: "null"}
			if u.State != nil {
				entry = showNested(entry.Name, u.State)
			}
			f.Fields = append(f.Fields, entry)
		}
		w.shown = append(w.shown, f)
	}
}

func (w *walker) readUnsettled(c Code) []UnsettledDelivery {
	count, after := w.enterMap(c)
	deliveries := make([]UnsettledDelivery, 0, room(count))
	var tags Map
	for len(deliveries) < count && !w.lost {
		var u UnsettledDelivery
		w.field = "unsettled"
		key := w.code()
		w.refuse(key == CodeNull, "AMQP10-2.7.3-6", "unsettled", "has a null key")
		if w.typed(key, TypeBinary) {
			u.Tag = w.variable(key)
			w.checkTag("unsettled", u.Tag)
		}
		u.State, _ = w.composite(w.code(), "AMQP10-1.3.4-1", isState).(State)
		deliveries, tags = append(deliveries, u), append(tags, Pair{Key: Binary(u.Tag)})
	}
	w.leave(c, after)
	w.distinct(tags)
	return deliveries
}

func (w *walker) checkTag(field string, tag []byte) {
	w.refuse(len(tag) > MaxTag, "AMQP10-2.8.7-1", field, "a delivery tag is longer than 32 bytes")
}

// Flow updates the state of a session and, if it has a handle, of a link (2.7.4).
type Flow struct {
	NextIncomingID Opt[uint32]
	IncomingWindow uint32
	NextOutgoingID uint32
	OutgoingWindow uint32
	Handle         Opt[uint32]
	DeliveryCount  Opt[uint32]
	LinkCredit     Opt[uint32]
	Available      Opt[uint32]
	Drain          bool
	Echo           bool
	Properties     Map
}

func (p *Flow) fields(w *walker) {
	optional(w, "next-incoming-id", TypeUint, &p.NextIncomingID)
	number(w, "incoming-window", TypeUint, &p.IncomingWindow)
	number(w, "next-outgoing-id", TypeUint, &p.NextOutgoingID)
	number(w, "outgoing-window", TypeUint, &p.OutgoingWindow)
	optional(w, "handle", TypeUint, &p.Handle)
	optional(w, "delivery-count", TypeUint, &p.DeliveryCount)
	optional(w, "link-credit", TypeUint, &p.LinkCredit)
	optional(w, "available", TypeUint, &p.Available)
	w.toggle("drain", &p.Drain)
	w.toggle("echo", &p.Echo)
	w.properties("properties", &p.Properties)
	if !p.Handle.Set {
		const reason = "is set in a flow without a handle"
		w.refuse(p.DeliveryCount.Set, "AMQP10-2.7.4-3", "delivery-count", reason)
		w.refuse(p.LinkCredit.Set, "AMQP10-2.7.4-7", "link-credit", reason)
		w.refuse(p.Available.Set, "AMQP10-2.7.4-8", "available", reason)
		w.refuse(p.Drain, "AMQP10-2.7.4-9", "drain", reason)
		w.refuse(len(p.Properties) > 0, "AMQP10-2.7.4-12", "properties", reason)
	}
}

// Transfer carries a message, or a part of one (2.7.5).
type Transfer struct {
	Handle        uint32
	DeliveryID    Opt[uint32]
	DeliveryTag   []byte
	MessageFormat Opt[uint32]
	Settled       Opt[bool]
	More          bool
	RcvSettleMode Opt[ReceiverSettleMode]
	State         State
	Resume        bool
	Aborted       bool
	Batchable     bool
	Payload       []byte // the rest of the frame
}

func (p *Transfer) fields(w *walker) {
	number(w, "handle", TypeUint, &p.Handle)
	optional(w, "delivery-id", TypeUint, &p.DeliveryID)
	w.binary("delivery-tag", &p.DeliveryTag)
	w.checkTag("delivery-tag", p.DeliveryTag)
	optional(w, "message-format", TypeUint, &p.MessageFormat)
	tristate(w, "settled", &p.Settled)
	w.toggle("more", &p.More)
	if w.spent() {
		return
	}
	optional(w, "rcv-settle-mode", TypeUbyte, &p.RcvSettleMode)
	w.refuse(p.RcvSettleMode.Value > Second, "AMQP10-2.8.3-1", "rcv-settle-mode", "is not 0 or 1")
	w.state("state", "AMQP10-1.3.4-1", &p.State, isState)
	w.toggle("resume", &p.Resume)
	w.toggle("aborted", &p.Aborted)
	w.toggle("batchable", &p.Batchable)
}

// Disposition reports the state of a range of deliveries (2.7.6).
type Disposition struct {
	Role      Role
	First     uint32
	Last      Opt[uint32]
	Settled   bool
	State     State
	Batchable bool
}

// Covers reports whether the range holds a delivery id, in serial number arithmetic.
func (p *Disposition) Covers(id uint32) bool {
	span := p.Last.Or(p.First) - p.First
	return span <= math.MaxInt32 && id-p.First <= span
}

func (p *Disposition) fields(w *walker) {
	w.role(&p.Role)
	number(w, "first", TypeUint, &p.First)
	optional(w, "last", TypeUint, &p.Last)
	w.toggle("settled", &p.Settled)
	w.state("state", "AMQP10-1.3.4-1", &p.State, isState)
	w.toggle("batchable", &p.Batchable)
}

// Detach detaches a link from its session, or closes it (2.7.7).
type Detach struct {
	Handle uint32
	Closed bool
	Error  *Error
}

func (p *Detach) fields(w *walker) {
	number(w, "handle", TypeUint, &p.Handle)
	w.toggle("closed", &p.Closed)
	w.error(&p.Error)
}

// End ends a session (2.7.8).
type End struct{ Error *Error }

func (p *End) fields(w *walker) { w.error(&p.Error) }

// Close closes a connection (2.7.9).
type Close struct{ Error *Error }

func (p *Close) fields(w *walker) { w.error(&p.Error) }

// Error says why an endpoint ended or a message was rejected (2.8.14).
type Error struct {
	Condition   Symbol
	Description string
	Info        Map
}

func (p *Error) fields(w *walker) {
	text(w, "condition", CodeSym8, true, &p.Condition)
	w.string("description", &p.Description)
	w.properties("info", &p.Info)
}

// Is reports whether there is an error, with this condition.
func (p *Error) Is(condition Symbol) bool { return p != nil && p.Condition == condition }

// The error conditions of 2.8.15 to 2.8.18 and 4.5.8.
const (
	InternalError         Symbol = "amqp:internal-error"
	NotFound              Symbol = "amqp:not-found"
	UnauthorizedAccess    Symbol = "amqp:unauthorized-access"
	DecodeError           Symbol = "amqp:decode-error"
	ResourceLimitExceeded Symbol = "amqp:resource-limit-exceeded"
	NotAllowed            Symbol = "amqp:not-allowed"
	InvalidField          Symbol = "amqp:invalid-field"
	NotImplemented        Symbol = "amqp:not-implemented"
	ResourceLocked        Symbol = "amqp:resource-locked"
	PreconditionFailed    Symbol = "amqp:precondition-failed"
	ResourceDeleted       Symbol = "amqp:resource-deleted"
	IllegalState          Symbol = "amqp:illegal-state"
	FrameSizeTooSmall     Symbol = "amqp:frame-size-too-small"
	ConnectionForced      Symbol = "amqp:connection:forced"
	FramingError          Symbol = "amqp:connection:framing-error"
	ConnectionRedirect    Symbol = "amqp:connection:redirect"
	WindowViolation       Symbol = "amqp:session:window-violation"
	ErrantLink            Symbol = "amqp:session:errant-link"
	HandleInUse           Symbol = "amqp:session:handle-in-use"
	UnattachedHandle      Symbol = "amqp:session:unattached-handle"
	DetachForced          Symbol = "amqp:link:detach-forced"
	TransferLimitExceeded Symbol = "amqp:link:transfer-limit-exceeded"
	MessageSizeExceeded   Symbol = "amqp:link:message-size-exceeded"
	LinkRedirect          Symbol = "amqp:link:redirect"
	Stolen                Symbol = "amqp:link:stolen"
	UnknownTransaction    Symbol = "amqp:transaction:unknown-id"
	TransactionRollback   Symbol = "amqp:transaction:rollback"
	TransactionTimeout    Symbol = "amqp:transaction:timeout"
)

// Before reports whether sequence number a precedes b (RFC 1982).
func Before(a, b uint32) bool { return int32(a-b) < 0 }

func (*Open) Descriptor() Descriptor        { return DescOpen }
func (*Begin) Descriptor() Descriptor       { return DescBegin }
func (*Attach) Descriptor() Descriptor      { return DescAttach }
func (*Flow) Descriptor() Descriptor        { return DescFlow }
func (*Transfer) Descriptor() Descriptor    { return DescTransfer }
func (*Disposition) Descriptor() Descriptor { return DescDisposition }
func (*Detach) Descriptor() Descriptor      { return DescDetach }
func (*End) Descriptor() Descriptor         { return DescEnd }
func (*Close) Descriptor() Descriptor       { return DescClose }
func (*Error) Descriptor() Descriptor       { return DescError }
