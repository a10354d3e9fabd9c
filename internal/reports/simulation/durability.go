package simulation

import "errors"

// Durability is what `explore --disrupt` measured.
type Durability struct {
	// Survives are the disruptions over which the profile claims that nothing is lost.
	Survives []string `json:"survives,omitempty"`
	Nodes    int      `json:"nodes"`
	Queues   int      `json:"queues"`
	// Rounds start with one that has no disruption.
	Rounds []Round `json:"rounds"`
	// Accounts has one for each suite.
	Accounts []Account `json:"accounts"`

	// The timelines count messages in steps: deliveries by their first arrival, and the others by their sending.
	StepSeconds    float64 `json:"step_seconds"`
	AcknowledgedBy []int64 `json:"acknowledged_by_step,omitempty"`
	DeliveredBy    []int64 `json:"delivered_by_step,omitempty"`
	LostBy         []int64 `json:"lost_by_step,omitempty"`
}

// Round is one disruption, with the messages that were sent around it. Its times are in seconds.
type Round struct {
	Disruption string `json:"disruption,omitempty"`
	Node       int    `json:"node,omitempty"` // from 1
	Claimed    bool   `json:"claimed,omitempty"`
	// Struck is set if a client of that node noticed it.
	Struck  bool    `json:"struck,omitempty"`
	At      float64 `json:"at"`
	Seconds float64 `json:"seconds,omitempty"`
	// Backlog counts the messages that were acknowledged and not yet delivered when it began.
	Backlog int64 `json:"backlog,omitempty"`
	// Stall is the longest time for which a queue with a receiver acknowledged nothing.
	Stall float64 `json:"stall_seconds,omitempty"`
	// Recovery runs from the start of undoing it until the node has answered
	// and a new message has passed every queue. It is 0 if that never happened.
	Recovery float64 `json:"recovery_seconds,omitempty"`
	Account  Account `json:"account"`
}

// Account says what became of messages. Each that was sent is acknowledged, refused or of unknown outcome.
type Account struct {
	Suite        string `json:"suite,omitempty"`
	Acknowledged int64  `json:"acknowledged"`
	Lost         int64  `json:"lost"`
	// Undrained were acknowledged, and had not come when the run was cut short.
	Undrained  int64 `json:"undrained"`
	Duplicated int64 `json:"duplicated"`
	Reordered  int64 `json:"reordered"`
	Unexpected int64 `json:"unexpected"`
	Refused    int64 `json:"refused"`
	Unknown    int64 `json:"unknown"`
	// UnknownDelivered are those of unknown outcome that arrived.
	UnknownDelivered int64 `json:"unknown_delivered"`
}

// Add adds another account's counts.
func (a *Account) Add(b Account) {
	a.Acknowledged += b.Acknowledged
	a.Lost += b.Lost
	a.Undrained += b.Undrained
	a.Duplicated += b.Duplicated
	a.Reordered += b.Reordered
	a.Unexpected += b.Unexpected
	a.Refused += b.Refused
	a.Unknown += b.Unknown
	a.UnknownDelivered += b.UnknownDelivered
}

// Total is the account of all suites.
func (d *Durability) Total() (total Account) {
	for _, a := range d.Accounts {
		total.Add(a)
	}
	return total
}

// Validate refuses what could not be drawn. d may be nil.
func (d *Durability) Validate() error {
	const shortest, longest = 1e-6, 1e9
	if d != nil && (d.StepSeconds < shortest || d.StepSeconds > longest) {
		return errors.New("the durability's step_seconds is out of range")
	}
	return nil
}
