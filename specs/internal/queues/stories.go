package queues

import (
	"strings"

	"github.com/mqdrill/mqdrill/internal/specs/history"
)

// story writes a plot's history for one choice of values. Words that a protocol lacks are taken out afterwards.
type story struct {
	history.History
	is history.Choice
}

// tell adds steps. {name} stands for the value of a dimension.
func (s *story) tell(lines ...string) {
	for _, line := range lines {
		for name, value := range s.is {
			line = strings.ReplaceAll(line, "{"+name+"}", value)
		}
		words := strings.Fields(line)
		s.Add(words[0], words[1], words[2:]...)
	}
}

// when adds steps if a dimension has a value.
func (s *story) when(name, value string, lines ...string) {
	if s.is[name] == value {
		s.tell(lines...)
	}
}

// unless adds steps if a dimension has any other value.
func (s *story) unless(name, value string, lines ...string) {
	if s.is[name] != value {
		s.tell(lines...)
	}
}

// only returns a dimension's value if it is this option, and otherwise "".
func (s *story) only(name, option string) string { return pick(s.is[name] == option, option, "") }

func (s *story) live() {
	publisher := pick(s.is["publisher"] == "self", "sub", "pub")
	publish := publisher + " publishes count=3 {load} " + s.only("sending", "presettled")
	s.tell("sub connects {prefetch} "+s.only("sending", "confirms"), "sub subscribes {mode}")
	s.when("publisher", "other", "pub connects "+s.only("sending", "confirms"))
	s.unless("rival", "none", "rival connects {prefetch}", "rival subscribes")
	s.tell(publish, "sub withholds", publish)
	s.when("rival", unsubscribes, "rival unsubscribes")
	s.tell(publisher+" publishes length=3000", "sub acknowledges")
}

func (s *story) queued() {
	s.unless("earlier", "nobody", "old connects", "old subscribes", "old {earlier}")
	s.tell("pub connects "+s.only("sending", "confirms"), "pub publishes count=2", "pub publishes count=2 {load} "+s.only("sending", "presettled"), "pub publishes length=3000")
	s.unless("publisher", "stays", "pub {publisher}")
	s.tell("sub connects {prefetch}")
	s.when("taker", gets, "sub gets "+s.only("mode", "auto"), "sub gets")
	s.tell("sub subscribes {mode}")
}

// hold gives sub four messages, as far as its window allows, which it does not acknowledge.
func (s *story) hold() {
	s.tell("sub connects {prefetch}", "sub withholds", "sub subscribes {mode}", "pub connects", "pub publishes count=4 {load}")
	s.when("successor", "waiting", "next connects", "next subscribes")
}

func (s *story) unsettled() {
	s.hold()
	s.when("first", rejects, "sub rejects newest")
	s.tell("sub acknowledges {acknowledged}")
	s.when("holder", recovers, "sub unsubscribes")
	s.tell("sub {holder}", "pub publishes")
}

func (s *story) rejected() {
	s.hold()
	s.tell("sub rejects {rejected} {fate}", "sub acknowledges count=1", "sub {holder}", "pub publishes")
}

func (s *story) transacted() {
	s.tell("sub connects", "sub subscribes")
	s.when("queues", "two", "sub subscribes queue=b")
	s.tell("pub connects {prefetch}")
	s.unless("work", "sends", "pub withholds", "pub subscribes queue=c {mode}", "sub publishes queue=c count=3", "sub subscribes queue=c")
	s.when("earlier", aborts, "pub begins", "pub publishes", "pub aborts")
	s.tell("pub begins", "pub publishes count=2")
	s.when("queues", "two", "pub publishes queue=b")
	s.unless("work", "sends", "pub acknowledges count=1", "pub acknowledges newest")
	s.tell("sub publishes")
	s.unless("ending", "commit-and-cut", "pub {ending}")
	s.when("ending", "commit-and-cut", "pub commits meanwhile", "pub is-cut")
	s.when("ending", aborts, "pub acknowledges count=1", "pub commits")
	s.tell("pub disconnects")
	s.unless("ending", commits, "other connects", "other begins", "other publishes", "other commits")
}

// connectPublisher connects pub, whose every publication is then followed by [story.send].
func (s *story) connectPublisher() {
	s.tell("pub connects " + s.only("sending", "confirms"))
	s.when("sending", "transacted", "pub begins")
}

func (s *story) send(lines ...string) {
	s.tell(lines...)
	s.when("sending", "transacted", "pub commits")
}

func (s *story) routed() {
	binding := "exchange={exchange} key=" + pick(s.is["exchange"] == "topic", "x.*", "x.y")
	publish := []string{"pub publishes exchange={exchange} key=x.y count=2", "pub publishes exchange={exchange} key=x"}
	s.tell("sub connects", "sub binds "+binding, "sub binds queue=b "+binding)
	s.when("bindings", "two", "sub binds exchange={exchange} key="+pick(s.is["exchange"] == "topic", "x.#", "x"))
	s.when("successor", "waiting", "sub subscribes {mode}")
	s.connectPublisher()
	s.send(publish...)
	s.when("change", purges, "sub purges")
	s.when("change", unbinds, "sub unbinds "+binding)
	s.when("change", "rebinds", "sub binds "+binding, "sub unbinds "+binding, "sub binds "+binding)
	s.send(publish...)
	s.when("successor", "later", "sub subscribes {mode}")
	s.tell("sub unbinds queue=b " + binding)
	s.send(publish[0])
}

func (s *story) deadLettered() {
	cause := s.is["cause"]
	s.tell("sub connects", "sub declares dead-letters "+map[string]string{"queue-ttl": "ttl=1", "length": "limit=2"}[cause])
	s.unless("route", "", "sub binds {route}", "sub binds queue=b {route}")
	s.when("successor", "waiting", "next connects", "next subscribes queue=a-dead")
	s.connectPublisher()
	s.send("pub publishes count=3 {route} {load} "+pick(cause == "message-ttl", "ttl=1", ""), "pub publishes {route}")
	if strings.HasSuffix(cause, "ttl") {
		s.tell("sub waits seconds=3")
	}
	s.tell("sub withholds", "sub subscribes {mode}")
	s.when("cause", "rejection", "sub rejects", "sub rejects count=2 newest discard")
	s.tell("sub acknowledges")
}
