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

// ids completes catalogue ids, given without their common start and separated by spaces.
func ids(short string) []string {
	all := strings.Fields(short)
	for i := range all {
		all[i] = "AMQP10-" + all[i]
	}
	return all
}

func id(short string) string { return ids(short)[0] }

func grave(short, acceptable string) *rule {
	r := &rule{index: len(rules), ids: ids(short), acceptable: acceptable}
	rules = append(rules, r)
	return r
}

func mild(short, acceptable string) *rule {
	r := grave(short, acceptable)
	r.mild = true
	return r
}

// decoded is rules that the decoder holds. The monitor only says when their premise has occurred.
func decoded(short string) *rule { return mild(short, "") }

// watched lists every id that the monitor can pass.
func watched() (all []string) {
	for _, r := range rules {
		all = append(all, r.ids...)
	}
	return all
}

var (
	wellFormed      = decoded("1.2-1 1.2-2 1.2.3-1 1.3.4-1 1.4-1 1.4-2 2.3.1-1 2.3.1-2 2.3.1-3")
	performative    = decoded("2.3.2-1 2.3.2-2")
	validString     = decoded("1.6.20-1")
	validSymbol     = decoded("1.6.21-1")
	validArray      = decoded("1.2.4-1")
	validFields     = decoded("1.6.23-1 1.6.23-2 2.8.13-1")
	validFrameSize  = decoded("2.8.19-1")
	validModes      = decoded("2.8.2-1 2.8.3-1")
	validCount      = decoded("2.7.3-11")
	validUnsettled  = decoded("2.7.3-6")
	validNode       = decoded("3.5.5-1 3.5.6-1")
	validSource     = decoded("3.5.3-3")
	validTarget     = decoded("3.5.4-3")
	askedSource     = decoded("3.5.3-1")
	madeSource      = decoded("3.5.3-2")
	askedTarget     = decoded("3.5.4-1")
	madeTarget      = decoded("3.5.4-2")
	validDefault    = decoded("3.5.3-6")
	validOutcomes   = decoded("3.5.3-8")
	validFilter     = decoded("3.5.8-1")
	validLifetime   = decoded("3.5.9-1")
	validDistModes  = decoded("3.5.9-2")
	sessionFlow     = decoded("2.7.4-3 2.7.4-7 2.7.4-8 2.7.4-9 2.7.4-12")
	validTag        = decoded("2.8.7-1")
	validTxnID      = decoded("4.5.4-1")
	validSASL       = decoded("5.3.1-2")
	validMechanisms = decoded("1.4-4")
	validCode       = decoded("5.3.3.6-1")
	validFailure    = decoded("5.3.3.5-2")
	validMessage    = decoded("3.2-4 3.2-5")
	validEncoding   = decoded("3.2.4-3 3.2.4-4")
	validProperties = decoded("3.2.5-1")
	validAnnotation = decoded("3.2.10-1")
	validRejection  = decoded("3.2.2-1")

	headerFirst    = grave("2.2-1", "a protocol header before any frame")
	sameLayer      = grave("2.2-2", "frames of the protocol that the header named")
	saslHeader     = grave("5.3-1", "a protocol header of id 3 before any SASL frame")
	headerAgain    = grave("5.3.3.5-1", "a new protocol header after the SASL outcome")
	saslPlain      = mild("5.3.1-1", "zeros in bytes 6 and 7 of a SASL frame, and no extended header")
	saslSize       = mild("5.3.1-3", "a SASL frame of at most 512 bytes")
	saslAnnounce   = grave("5.3.2-1", "sasl-mechanisms as the server's first frame")
	saslChoice     = grave("5.3.2-2", "one of the announced mechanisms")
	saslTurns      = grave("5.3.2-3", "each SASL frame from its own side, in its turn")
	openFirst      = grave("2.4.1-1 2.7.1-1", "open as the first frame")
	openOnZero     = grave("2.4.1-2", "open on channel 0")
	closeLast      = grave("2.4.3-2", "nothing after close")
	noEmptyAfter   = mild("2.4.5-8", "no empty frame after close")
	closeOnZero    = mild("2.4.3-5", "close on channel 0")
	earlyClose     = mild("2.4.3-6", "channel 0 for a close that does not wait for the partner's open")
	emptyOnZero    = mild("2.4.5-6", "empty frames on channel 0")
	earlyEmpty     = mild("2.4.5-7", "channel 0 for an empty frame before the partner's open")
	withinSize     = grave("2.7.1-3 2.4.1-3", "no frame larger than the partner's max-frame-size")
	withinChannels = grave("2.7.1-6", "no channel above the partner's channel-max")

	freeChannel   = grave("2.5.1-1", "a begin on an unused channel")
	startsBare    = grave("2.7.2-1 2.5.1-4", "no remote-channel in a begin that answers none")
	answersBegin  = grave("2.7.2-2", "the channel of the partner's begin as remote-channel")
	inSession     = grave("2.5.5-1", "a session's frames only between its begin and its end")
	withinWindow  = grave("2.5.6-1", "no transfer beyond the partner's incoming window")
	incomingID    = mild("2.5.6-3", "a next-incoming-id among the transfer ids that the partner has reached")
	outgoingID    = mild("2.5.6-4", "a next-outgoing-id that counts the transfer frames sent")
	incomingIDSet = mild("2.7.4-1", "next-incoming-id if, and only if, the partner's begin has arrived")

	oneSession    = grave("2.5-1", "a link on one session at a time")
	uniqueName    = grave("2.6.1-1", "a name that no other link in this direction has")
	withinHandles = grave("2.7.2-3", "no handle above the partner's handle-max")
	freeHandle    = grave("2.7.3-1", "a handle that no other open link has")
	knownHandle   = grave("2.6.2-1", "the handle of a link that this side has attached")
	withinLimit   = mild("2.6.7-1", "link-credit that ends at the receiver's delivery limit")
	availableZero = mild("2.6.7-5", "available not below zero")
	hasCredit     = grave("2.6.7-6", "no message without link credit")
	sendersCount  = mild("2.7.4-4", "the sender's current delivery-count")
	knownCount    = mild("2.7.4-5", "a delivery-count that the sender has reached")
	unknownCount  = mild("2.7.4-6", "no delivery-count before the sender's attach")

	uniqueID      = grave("2.6-1", "a delivery-id that no unsettled delivery has")
	uniqueTag     = mild("2.6.12-2", "a delivery-tag that no unsettled delivery on the link has")
	notInterwoven = grave("2.6.14-1", "the rest of one message before the next on the same link")
	carriesID     = grave("2.7.5-1", "a delivery-id on the first transfer, and no other on the rest")
	carriesTag    = grave("2.7.5-2 2.6.12-1", "a delivery-tag on the first transfer, and no other on the rest")
	carriesFormat = mild("2.7.5-3", "a message-format on the first transfer, and no other on the rest")
	sendsSettled  = mild("2.7.5-6", "settled deliveries on a link in settled mode")
	sendsOpen     = mild("2.7.5-7", "unsettled deliveries on a link in unsettled mode")
	settlesSecond = mild("2.7.5-10", "no settlement before the sender's, in mode second")
	staysFirst    = mild("2.7.5-11", "no transfer in mode second on a link in mode first")
	keepsOutcome  = mild("2.7.5-12", "the terminal state that the sender had announced")
	resumesOwn    = grave("2.7.5-14", "the resume flag only for a tag in the sender's unsettled map")
	flagsResumed  = grave("2.7.5-15 2.6.13-6", "the resume flag on the first transfer of a delivery that both ends listed")
	onlyResumes   = grave("2.7.3-8", "no new delivery after an incomplete unsettled map")
	rightRole     = grave("2.7.6-1", "the role in which this side handled the delivery")
	notReceived   = mild("3.4.1-1", "the state received from a sender only at the start of a resumed delivery")
	typedIfData   = mild("3.2.4-2", "a content-type only with a body of data")

	validControl     = mild("4.2-1", "a declare or a discharge as the body")
	controlUnsettled = mild("4.2-2", "an unsettled transfer to the coordinator")
	oneTransaction   = mild("4.4.1-1", "the same transaction on every frame of a delivery")
	localOnly        = mild("4.5.2-1", "no global-id for a coordinator without distributed transactions")
)
