// Package application judges what a client's application sees, as its adapter reports it. Its specs and
// its histories are written once. A protocol describes itself in a [Protocol], and plays the [Server].
package application

import (
	"strings"

	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/specs"
)

// Server is our end of a client's connection. It leaves each of the client's messages unanswered.
type Server interface {
	// AwaitSubscription returns once the subscription that the application has asked for is granted.
	AwaitSubscription()
	// Deliver sends a message on [Protocol.Commands] in the plainest way, as soon as the client has room for it.
	Deliver(qos uint8, payload string)
	// Drain waits until the client has acknowledged the deliveries, if it does that without its application.
	Drain()
	// Published takes the client's messages that have come since it was last called. It must not wait.
	Published() []Publication
	// Ended reports whether the connection has ended.
	Ended() bool
}

// Publication is a message of the client's.
type Publication struct {
	// ID is the same in each copy that the client sends.
	ID             uint64
	Topic, Payload string
	// Accept acknowledges it. Refuse is called only if the protocol has a [Level.Refusal].
	Accept, Refuse func()
}

// Protocol is what the shared specs need to know. Its requirements are written as specs cite them, and one that is empty leaves its specs out.
type Protocol[S Server] struct {
	// Heading is the section of the specs.
	Heading string
	// Action is one of the suite's. The client connects as it does for that.
	Action string
	// Accept takes the client's connection, and admits it.
	Accept func(*specs.Session) S
	// Cut, if set, ends the connection without a word. Resume, if set, takes the client's next one, and goes on with its session.
	Cut, Resume func(S)

	// Filter is what the application subscribes to. It is empty if it gets messages without that, and Receives then lists what its adapter needs.
	Filter   string
	Receives []string
	// Commands is the topic under which the application gets a plain delivery. It publishes on Readings, unless that is empty.
	Commands, Readings string
	// Values is set if a message is a new value of a text. It is then never empty or binary, and the same one again is no news.
	Values bool
	// Long is the length of a long payload.
	Long int
	// Overlapping, if set, is the longest payload that the application may publish while another call is under way.
	Overlapping int
	// AnyOrder is set if the server may answer a later message first. RefusalEnds is set if a refusal ends the connection.
	AnyOrder, RefusalEnds bool

	// Confirming, if set, limits the specs that need our answer to a message, where only one dialect has that.
	Confirming func(specs.Traits) specs.Traits

	// InOrder is the duty to hand messages over as they came, Told to pass the server's answers on, and Sent to send what the application gave.
	InOrder, Told, Sent string

	Levels     []Level
	Ways       []Way[S]
	Properties *Properties[S]
	Refusals   []Refusal
	Illegal    []Illegal
}

// Level is a quality of service at which messages are acknowledged.
type Level struct {
	// Slug starts the ids of its specs, if the protocol has several.
	Slug string
	QoS  uint8
	// Kept is the duty to hand a message over unchanged, and Once to hand no second copy over.
	Kept, Once string
	// Unacknowledged is the duty to report no success before the acknowledgement.
	Unacknowledged string
	// Acknowledgement and Refusal name the server's answers, as in "the PUBACK" and "a basic.nack".
	Acknowledgement, Refusal string
}

// Way is a legal way to deliver messages, other than the plainest.
type Way[S Server] struct {
	// Slug ends the id of its spec, and names it in a history. Title says what a sound client does.
	Slug, Title string
	// QoS picks the level. Kept and Once, if set, stand in for the level's.
	QoS        uint8
	Kept, Once string
	// Needs lists what the adapter must be able to do, and Over the schemes, if not all.
	Needs, Over []string
	// Lacks, if set, says why this client cannot be served that way, or returns "".
	Lacks func(S) string
	// Cuts is set if the connection ends on the way. Final is set if no plain delivery can follow, which keeps the way out of histories.
	Cuts, Final bool
	// Payloads, if set, are what due returns, in turn. That too keeps the way out of histories.
	Payloads []string
	// Deliver sends the messages. due returns a new payload, which the application is then owed under that topic.
	Deliver func(server S, due func(topic string) (payload string))
}

// Properties is a delivery with all that an adapter reports besides topic and payload.
type Properties[S Server] struct {
	Cites   string
	Deliver func(server S, payload string)
	// Reported holds the properties and headers that the application is to get.
	Reported adapter.Message
}

// Refusal is a way in which a server turns a call down.
type Refusal struct {
	// What completes "tells its application of ...".
	Slug, What string
	// Do is the kind of call: connect, subscribe, get or publish.
	Do string
	// Over lists the schemes, if not all.
	Over []string
	// Refuse takes the client's connection, and refuses its request.
	Refuse func(*specs.Session)
}

// Illegal is a topic that no packet can carry.
type Illegal struct {
	// What completes "a topic ...".
	Slug, What string
	Topic      string
	// Cites, if set, is the monitor's rule that such a topic breaks.
	Cites string
}

// AddTo gives a suite the specs of the application's side, and histories for its clients. It returns the suite.
func (p *Protocol[S]) AddTo(suite *specs.Suite) *specs.Suite {
	dsl := specs.NewSharedDSL(func(s *specs.Session) *Trial[S] { return &Trial[S]{Session: s, protocol: p} })
	dsl.Describe(p.Heading, func() {
		p.addReceiving(dsl)
		p.addPublishing(dsl)
		p.addRefusals(dsl)
	})
	suite.ClientHistories = p.histories(suite)
	return dsl.AddTo(suite)
}

// level returns the level of a QoS, or else the first.
func (p *Protocol[S]) level(qos uint8) *Level {
	for i := range p.Levels {
		if p.Levels[i].QoS == qos {
			return &p.Levels[i]
		}
	}
	return &p.Levels[0]
}

// receiving lists what an adapter needs in order to be given messages.
func (p *Protocol[S]) receiving() []string {
	if p.Filter == "" {
		return p.Receives
	}
	return []string{adapter.Subscribe}
}

// confirming returns the traits of a spec in which the application waits for our answer to its message.
func (p *Protocol[S]) confirming(ids ...string) specs.Traits {
	traits := specs.Cites(ids...).Does(p.Action).Adapted(adapter.Publish, adapter.Confirm).CleanLink()
	if p.Confirming != nil {
		return p.Confirming(traits)
	}
	return traits
}

// within returns the ids that some requirements, written as specs cite them, have in a suite.
func within(suite *specs.Suite, written ...string) (ids []string) {
	for id := range strings.FieldsSeq(strings.Join(written, " ")) {
		id = strings.TrimPrefix(id, suite.Name+":")
		if _, known := suite.Catalogue.Lookup(id); known {
			ids = append(ids, id)
		}
	}
	return ids
}
