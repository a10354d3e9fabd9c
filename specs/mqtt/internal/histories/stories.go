package histories

import (
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/history"
)

// story writes one history. Its clients are sub, pub, a bystander, and a few with smaller parts.
type story struct {
	history.History
	version mqtt.Version
	is      history.Choice
	lasting bool   // whether the subscriber's session is
	share   string // the option that makes its subscription shared
}

func (s *story) filter() string {
	topic := s.is["topic"]
	switch s.is["filter"] {
	case "plus":
		return topic[:strings.LastIndex(topic, "/")] + "/+"
	case "hash":
		return "a/#"
	case "parent":
		return topic + "/#"
	}
	return topic
}

func (s *story) connect(options ...string) {
	if s.lasting {
		options = append([]string{"lasting"}, options...)
	}
	s.Add("sub", connects, append(options, s.is["limits"], s.is["ids"], s.is["habits"])...)
}

func (s *story) connectPublisher(options ...string) {
	s.Add("pub", connects, append(options, s.is["ids"], s.is["habits"])...)
}

// end ends a client's connection. With a takeover, its next connection does that.
func (s *story) end(client, how string) {
	if verb := map[string]string{"disconnect": disconnects, "cut": isCut, "reset": isReset}[how]; verb != "" {
		s.Add(client, verb)
	}
}

// leave is [story.end] for a subscriber that is to be away for a while.
func (s *story) leave() {
	if s.is["ending"] == "takeover" {
		s.connect()
		s.end("sub", "cut")
	}
	s.end("sub", s.is["ending"])
}

// subscribe brings the subscriber through what came before to its subscription, with the bystander around it.
func (s *story) subscribe(connectOptions ...string) {
	filter := "filter=" + s.filter()
	subscription := []string{filter, "qos=" + s.is["granted"], s.is["options"], s.is["request"], s.share}
	s.Add("other", connects)
	if s.is["bystander"] == "near" {
		s.Add("other", subscribes, "filter=b/# qos=1")
	} else {
		s.Add("other", subscribes, filter, "qos=1")
	}
	switch s.is["before"] {
	case "renewed":
		s.connect(connectOptions...)
		s.Add("sub", subscribes, filter, s.share)
		s.Add("sub", subscribes, subscription...)
	case "resumed":
		s.lasting = true
		s.connect(connectOptions...)
		s.Add("sub", subscribes, "filter=old qos=1")
		s.Add("sub", subscribes, subscription...)
		s.Add("sub", unsubscribes, "filter=old")
		s.end("sub", s.is["ending"])
		s.connect(connectOptions...)
	case "restarted":
		s.Add("sub", connects, "lasting")
		s.Add("sub", subscribes, "filter=old qos=1")
		s.end("sub", s.is["ending"])
		if s.version == mqtt.V5 {
			connectOptions = append(connectOptions, "fresh")
		} else if s.lasting {
			s.Add("sub", connects)
			s.Add("sub", disconnects)
		}
		fallthrough
	default:
		s.connect(connectOptions...)
		s.Add("sub", subscribes, subscription...)
	}
	switch s.is["bystander"] {
	case "unsubscribes":
		s.Add("other", unsubscribes, filter)
	case "leaves":
		s.end("other", strings.Replace(s.is["ending"], "takeover", "cut", 1))
	}
}

func (s *story) publish(client string, options ...string) {
	s.Add(client, publishes, append([]string{"topic=" + s.is["topic"], "qos=" + s.is["published"], s.is["properties"]}, options...)...)
}

func (s *story) live() {
	s.subscribe()
	s.connectPublisher()
	if s.is["publisher"] == "self" {
		s.publish("sub", s.is["load"])
	}
	if s.is["pace"] == "withheld" {
		s.Add("sub", withholds)
	}
	s.publish("pub", s.is["load"])
	if s.is["pace"] == "withheld" {
		s.Add("sub", acknowledges, "count=1")
		s.Add("sub", acknowledges)
	}
	s.publish("pub")
}

func (s *story) queued() {
	s.lasting = true
	s.subscribe()
	s.connectPublisher()
	s.comeBack(func() {
		s.leave()
		s.publish("pub", s.is["load"])
	})
}

// comeBack has the subscriber go through an absence, once or twice. The second time it lowers its Receive Maximum.
func (s *story) comeBack(absence func()) {
	absence()
	s.connect()
	if s.is["returns"] == "twice" {
		absence()
		s.Add("sub", connects, "lasting", s.in5("receive-maximum=1"))
	}
	s.publish("pub")
}

func (s *story) in5(option string) string {
	if s.version == mqtt.V5 {
		return option
	}
	return ""
}

func (s *story) resent() {
	s.lasting = true
	s.subscribe()
	s.connectPublisher()
	s.comeBack(func() {
		if s.is["withheld"] == "pubcomp" && s.is["published"] == "2" && s.is["granted"] == "2" {
			s.Add("sub", withholds, "only=pubcomp")
		} else {
			s.Add("sub", withholds)
		}
		s.publish("pub", s.is["load"])
		if s.is["withheld"] == "some" {
			s.publish("pub")
			s.Add("sub", acknowledges, "count=1")
		}
		s.end("sub", s.is["ending"])
	})
}

// whileAway has the subscriber miss some steps, if the choice says so.
func (s *story) whileAway(steps func()) {
	away := s.is["away"] == "yes" && s.is["published"] != "0" && s.is["granted"] != "0"
	s.lasting = s.lasting || away
	s.subscribe()
	if away {
		s.leave()
	}
	steps()
	if away {
		s.connect()
	}
}

func (s *story) republished() {
	s.whileAway(func() {
		cut := s.is["cut"]
		if s.is["published"] == "1" && cut != "publish" {
			cut = "ack"
		}
		s.connectPublisher("lasting")
		s.Add("pub", subscribes, "filter=b/b qos=1") // some brokers keep only a session that has a subscription
		s.publish("pub", s.is["load"], "cut="+cut)
		s.connectPublisher("lasting")
		s.publish("pub")
	})
}

func (s *story) retained() {
	s.Add("witness", connects) // its copy proves that the broker has dealt with a message
	s.Add("witness", subscribes, "filter="+s.is["topic"], "qos=1")
	s.connectPublisher()
	if s.is["earlier"] == "replaced" || s.is["earlier"] == "cleared" {
		s.publish("pub", "retain")
	}
	s.publish("pub", "retain", s.is["load"])
	s.Add("pub", publishes, "topic=a/c qos=1 retain")
	if s.is["earlier"] == "unretained" {
		s.publish("pub")
	}
	s.end("pub", s.is["ending"])
	s.connectPublisher()
	s.subscribe()
	if s.is["earlier"] == "cleared" {
		s.publish("pub", "retain empty")
		s.subscribeLate()
	}
}

// subscribeLate has one more client ask for what is retained.
func (s *story) subscribeLate() {
	s.Add("late", connects)
	s.Add("late", subscribes, "filter="+s.filter(), "qos=1")
}

func (s *story) willOptions() string {
	properties := strings.Replace(s.is["properties"], "properties", "will-properties", 1)
	return strings.Join([]string{"will=" + s.is["topic"], "will-qos=" + s.is["published"], s.is["retain"], properties}, " ")
}

func (s *story) will() {
	session := "lasting"
	if s.is["owner"] == "clean" {
		session = ""
	}
	s.whileAway(func() {
		if s.is["owner"] == "resumed" { // the will of that earlier connection is never due
			s.Add("pub", connects, session, s.willOptions())
			s.Add("pub", disconnects)
		}
		s.Add("pub", connects, session, s.willOptions())
		s.end("pub", s.is["death"])
		if s.is["death"] == "clean-takeover" {
			session = ""
		}
		s.Add("pub", connects, session)
	})
	s.Add("pub", isCut) // this connection has no will
	s.connectPublisher()
	s.subscribeLate()
}

func (s *story) delayedWill() {
	death := strings.NewReplacer("takeover", "cut", "disconnect", "").Replace(s.is["ending"])
	die := func(options string) {
		s.Add("pub", connects, "lasting", s.willOptions(), options)
		s.end("pub", death)
		if death == "" {
			s.Add("pub", disconnects, "with-will")
		}
	}
	s.whileAway(func() {
		if s.is["timers"] == "behind-longer" {
			s.Add("patient", connects, "lasting will=b/b will-delay=60")
			s.Add("patient", isCut)
		}
		switch s.is["due"] {
		case "never": // the timers of the will and of the session would have run out
			die("will-delay=2 expiry=2")
			s.Add("pub", connects, "lasting")
			s.Add("pub", subscribes, "filter=old qos=1")
		case "session-end":
			die("will-delay=60 expiry=1")
		case "second-try":
			die("will-delay=60") // the next connection cancels it
			fallthrough
		default:
			die("will-delay=1")
		}
		s.Add("pub", history.Waits, "seconds=3")
		s.Add("other", publishes, "topic=old qos=1")
	})
	s.connectPublisher()
	s.subscribeLate()
}

func (s *story) shared() {
	subscription := "filter=" + s.filter() + " share=g"
	s.share = "share=g"
	s.subscribe()
	s.Add("member", connects, map[string]string{"returns": "lasting", "is-cut": "lasting"}[s.is["member"]])
	s.Add("member", subscribes, subscription, "qos="+s.is["granted"])
	if s.is["groups"] == "two" {
		s.Add("rival", connects)
		s.Add("rival", subscribes, "filter="+s.filter(), "share=h qos=1")
	}
	s.connectPublisher()
	if s.is["member"] == "is-cut" {
		s.Add("member", withholds)
	}
	s.publish("pub", "count=4")
	switch s.is["member"] {
	case "is-cut":
		s.Add("member", isCut)
	case "unsubscribes":
		s.Add("member", unsubscribes, subscription)
	case "leaves", "returns":
		s.Add("member", disconnects)
	}
	s.publish("pub", "count=4")
}

func (s *story) expiring() {
	s.connectPublisher()
	if s.is["store"] == "retained" {
		s.publish("pub", "retain expiry=1")
		s.Add("pub", publishes, "topic=a/c qos=1 retain expiry=600")
		s.Add("pub", history.Waits, "seconds=4")
		s.subscribe()
		s.Add("sub", subscribes, "filter=a/c qos=1")
		s.publish("pub")
		return
	}
	s.lasting = true
	s.subscribe()
	s.Add("sub", disconnects)
	s.publish("pub", "expiry=1")
	s.publish("pub", "expiry=600")
	s.Add("pub", history.Waits, "seconds=4")
	s.connect()
}

func (s *story) oversized() {
	const limit, over = "packet-size=200", "length=220"
	s.connectPublisher()
	switch s.is["store"] {
	case "retained":
		s.publish("pub", "retain", over)
		s.subscribe(limit)
	case "none":
		s.subscribe(limit)
		s.publish("pub", over, "count=3")
	default: // the limit comes only with the resumption
		s.lasting = true
		s.subscribe()
		if s.is["store"] == "queue" {
			s.leave()
		} else {
			s.Add("sub", withholds)
		}
		s.publish("pub", over)
		s.Add("pub", publishes, "topic="+s.is["topic"], "qos="+s.is["published"])
		s.connect(limit)
	}
	s.Add("pub", publishes, "topic="+s.is["topic"], "qos="+s.is["published"], "count=3")
}
