package amqp10

import "strings"

// rule is something that the monitor holds a side to. Where the standard says it twice, it has two ids.
type rule struct {
	index      int
	ids        []string
	acceptable string
	// mild is set if both sides' state stays known after a breach.
	mild bool
}

var rules []*rule

func grave(ids, acceptable string) *rule {
	r := &rule{index: len(rules), ids: strings.Fields(ids), acceptable: acceptable}
	rules = append(rules, r)
	return r
}

func mild(ids, acceptable string) *rule {
	r := grave(ids, acceptable)
	r.mild = true
	return r
}

// decoded is rules that the decoder holds. The monitor only says when their premise has occurred.
func decoded(ids string) *rule { return mild(ids, "") }

// watched lists every id that the monitor can pass.
func watched() (all []string) {
	for _, r := range rules {
		all = append(all, r.ids...)
	}
	return all
}

var (
	wellFormed      = decoded("AMQP10-1.2-1 AMQP10-1.2-2 AMQP10-1.2.3-1 AMQP10-1.3.4-1 AMQP10-1.4-1 AMQP10-1.4-2 AMQP10-2.3.1-1 AMQP10-2.3.1-2 AMQP10-2.3.1-3")
	performative    = decoded("AMQP10-2.3.2-1 AMQP10-2.3.2-2")
	validString     = decoded("AMQP10-1.6.20-1")
	validSymbol     = decoded("AMQP10-1.6.21-1")
	validArray      = decoded("AMQP10-1.2.4-1")
	validFields     = decoded("AMQP10-1.6.23-1 AMQP10-1.6.23-2 AMQP10-2.8.13-1")
	validFrameSize  = decoded("AMQP10-2.8.19-1")
	validModes      = decoded("AMQP10-2.8.2-1 AMQP10-2.8.3-1")
	validCount      = decoded("AMQP10-2.7.3-11")
	validUnsettled  = decoded("AMQP10-2.7.3-6")
	validNode       = decoded("AMQP10-3.5.5-1 AMQP10-3.5.6-1")
	validSource     = decoded("AMQP10-3.5.3-3")
	validTarget     = decoded("AMQP10-3.5.4-3")
	askedSource     = decoded("AMQP10-3.5.3-1")
	madeSource      = decoded("AMQP10-3.5.3-2")
	askedTarget     = decoded("AMQP10-3.5.4-1")
	madeTarget      = decoded("AMQP10-3.5.4-2")
	validDefault    = decoded("AMQP10-3.5.3-6")
	validOutcomes   = decoded("AMQP10-3.5.3-8")
	validFilter     = decoded("AMQP10-3.5.8-1")
	validLifetime   = decoded("AMQP10-3.5.9-1")
	validDistModes  = decoded("AMQP10-3.5.9-2")
	sessionFlow     = decoded("AMQP10-2.7.4-3 AMQP10-2.7.4-7 AMQP10-2.7.4-8 AMQP10-2.7.4-9 AMQP10-2.7.4-12")
	validTag        = decoded("AMQP10-2.8.7-1")
	validTxnID      = decoded("AMQP10-4.5.4-1")
	validSASL       = decoded("AMQP10-5.3.1-2")
	validMechanisms = decoded("AMQP10-1.4-4")
	validCode       = decoded("AMQP10-5.3.3.6-1")
	validFailure    = decoded("AMQP10-5.3.3.5-2")
	validMessage    = decoded("AMQP10-3.2-4 AMQP10-3.2-5")
	validEncoding   = decoded("AMQP10-3.2.4-3 AMQP10-3.2.4-4")
	validProperties = decoded("AMQP10-3.2.5-1")
	validAnnotation = decoded("AMQP10-3.2.10-1")
	validRejection  = decoded("AMQP10-3.2.2-1")

	headerFirst    = grave("AMQP10-2.2-1", "a protocol header before any frame")
	sameLayer      = grave("AMQP10-2.2-2", "frames of the protocol that the header named")
	saslHeader     = grave("AMQP10-5.3-1", "a protocol header of id 3 before any SASL frame")
	headerAgain    = grave("AMQP10-5.3.3.5-1", "a new protocol header after the SASL outcome")
	saslPlain      = mild("AMQP10-5.3.1-1", "zeros in bytes 6 and 7 of a SASL frame, and no extended header")
	saslSize       = mild("AMQP10-5.3.1-3", "a SASL frame of at most 512 bytes")
	saslAnnounce   = grave("AMQP10-5.3.2-1", "sasl-mechanisms as the server's first frame")
	saslChoice     = grave("AMQP10-5.3.2-2", "one of the announced mechanisms")
	saslTurns      = grave("AMQP10-5.3.2-3", "each SASL frame from its own side, in its turn")
	openFirst      = grave("AMQP10-2.4.1-1 AMQP10-2.7.1-1", "open as the first frame")
	openOnZero     = grave("AMQP10-2.4.1-2", "open on channel 0")
	closeLast      = grave("AMQP10-2.4.3-2", "nothing after close")
	noEmptyAfter   = mild("AMQP10-2.4.5-8", "no empty frame after close")
	closeOnZero    = mild("AMQP10-2.4.3-5", "close on channel 0")
	earlyClose     = mild("AMQP10-2.4.3-6", "channel 0 for a close that does not wait for the partner's open")
	emptyOnZero    = mild("AMQP10-2.4.5-6", "empty frames on channel 0")
	earlyEmpty     = mild("AMQP10-2.4.5-7", "channel 0 for an empty frame before the partner's open")
	withinSize     = grave("AMQP10-2.7.1-3 AMQP10-2.4.1-3", "no frame larger than the partner's max-frame-size")
	withinChannels = grave("AMQP10-2.7.1-6", "no channel above the partner's channel-max")

	freeChannel   = grave("AMQP10-2.5.1-1", "a begin on an unused channel")
	startsBare    = grave("AMQP10-2.7.2-1 AMQP10-2.5.1-4", "no remote-channel in a begin that answers none")
	answersBegin  = grave("AMQP10-2.7.2-2", "the channel of the partner's begin as remote-channel")
	inSession     = grave("AMQP10-2.5.5-1", "a session's frames only between its begin and its end")
	withinWindow  = grave("AMQP10-2.5.6-1", "no transfer beyond the partner's incoming window")
	incomingID    = mild("AMQP10-2.5.6-3", "a next-incoming-id among the transfer ids that the partner has reached")
	outgoingID    = mild("AMQP10-2.5.6-4", "a next-outgoing-id that counts the transfer frames sent")
	incomingIDSet = mild("AMQP10-2.7.4-1", "next-incoming-id if, and only if, the partner's begin has arrived")

	oneSession    = grave("AMQP10-2.5-1", "a link on one session at a time")
	uniqueName    = grave("AMQP10-2.6.1-1", "a name that no other link in this direction has")
	withinHandles = grave("AMQP10-2.7.2-3", "no handle above the partner's handle-max")
	freeHandle    = grave("AMQP10-2.7.3-1", "a handle that no other open link has")
	knownHandle   = grave("AMQP10-2.6.2-1", "the handle of a link that this side has attached")
	withinLimit   = mild("AMQP10-2.6.7-1", "link-credit that ends at the receiver's delivery limit")
	availableZero = mild("AMQP10-2.6.7-5", "available not below zero")
	hasCredit     = grave("AMQP10-2.6.7-6", "no message without link credit")
	sendersCount  = mild("AMQP10-2.7.4-4", "the sender's current delivery-count")
	knownCount    = mild("AMQP10-2.7.4-5", "a delivery-count that the sender has reached")
	unknownCount  = mild("AMQP10-2.7.4-6", "no delivery-count before the sender's attach")

	uniqueID      = grave("AMQP10-2.6-1", "a delivery-id that no unsettled delivery has")
	uniqueTag     = mild("AMQP10-2.6.12-2", "a delivery-tag that no unsettled delivery on the link has")
	notInterwoven = grave("AMQP10-2.6.14-1", "the rest of one message before the next on the same link")
	carriesID     = grave("AMQP10-2.7.5-1", "a delivery-id on the first transfer, and no other on the rest")
	carriesTag    = grave("AMQP10-2.7.5-2 AMQP10-2.6.12-1", "a delivery-tag on the first transfer, and no other on the rest")
	carriesFormat = mild("AMQP10-2.7.5-3", "a message-format on the first transfer, and no other on the rest")
	sendsSettled  = mild("AMQP10-2.7.5-6", "settled deliveries on a link in settled mode")
	sendsOpen     = mild("AMQP10-2.7.5-7", "unsettled deliveries on a link in unsettled mode")
	settlesSecond = mild("AMQP10-2.7.5-10", "no settlement before the sender's, in mode second")
	staysFirst    = mild("AMQP10-2.7.5-11", "no transfer in mode second on a link in mode first")
	keepsOutcome  = mild("AMQP10-2.7.5-12", "the terminal state that the sender had announced")
	abortsAlone   = mild("AMQP10-2.7.5-8", "no more flag in a transfer that aborts")
	resumesOwn    = grave("AMQP10-2.7.5-14", "the resume flag only for a tag in the sender's unsettled map")
	flagsResumed  = grave("AMQP10-2.7.5-15 AMQP10-2.6.13-6", "the resume flag on the first transfer of a delivery that both ends listed")
	onlyResumes   = grave("AMQP10-2.7.3-8", "no new delivery after an incomplete unsettled map")
	rightRole     = grave("AMQP10-2.7.6-1", "the role in which this side handled the delivery")
	notReceived   = mild("AMQP10-3.4.1-1", "the state received from a sender only at the start of a resumed delivery")
	typedByMIME   = mild("AMQP10-3.2.4-5", "a content-type of a type and a subtype")
	notCompress   = mild("AMQP10-3.2.4-6", "another content-encoding than compress")
	oneEncoding   = mild("AMQP10-3.2.4-7", "one content-encoding")
	typedIfData   = mild("AMQP10-3.2.4-2", "a content-type only with a body of data")

	validControl     = mild("AMQP10-4.2-1", "a declare or a discharge as the body")
	controlUnsettled = mild("AMQP10-4.2-2", "an unsettled transfer to the coordinator")
	oneTransaction   = mild("AMQP10-4.4.1-1", "the same transaction on every frame of a delivery")
	localOnly        = mild("AMQP10-4.5.2-1", "no global-id for a coordinator without distributed transactions")
)
