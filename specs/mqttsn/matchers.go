package mqttsn

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// These pick messages from a mailbox.

type match = func(sn.Message) bool

func is(types ...sn.Type) match {
	return func(m sn.Message) bool { return slices.Contains(types, m.Type) }
}

func anyOf(matches ...match) match {
	return func(m sn.Message) bool {
		return slices.ContainsFunc(matches, func(matches match) bool { return matches(m) })
	}
}

func anything(sn.Message) bool { return true }

func carrying(data []byte) match {
	return func(m sn.Message) bool { return m.Type == sn.PUBLISH && bytes.Equal(m.Data, data) }
}

func publishAt(qos sn.QoS) match {
	return func(m sn.Message) bool { return m.Type == sn.PUBLISH && m.QoS == qos }
}

// needsConnection picks those of a client's messages that belong in an established connection.
func needsConnection(m sn.Message) bool {
	return !isConnectionless(m) && !is(sn.CONNECT, sn.WILLTOPIC, sn.WILLMSG, sn.DISCONNECT)(m)
}

var isConnectionless = anyOf(is(sn.SEARCHGW, sn.GWINFO), publishAt(sn.QoSMinusOne))

// repeating picks the retransmissions of a message. Only a PUBLISH and its PUBREL have to keep their MsgId.
func repeating(first sn.Message) match {
	essence := func(m sn.Message) string {
		m.DUP, m.LongLength = false, false
		if m.Type != sn.PUBLISH && m.Type != sn.PUBREL {
			m.MsgID = 0
		}
		return string(m.Encode())
	}
	want := essence(first)
	return func(m sn.Message) bool { return essence(m) == want }
}

// following picks the next message of a kind that is not a retransmission of the first.
func following(first sn.Message, kind match) match {
	return func(m sn.Message) bool { return kind(m) && !repeating(first)(m) }
}

// These judge a message.

type matcher = specs.Matcher[sn.Message]

func satisfy(acceptable string, ok match) matcher {
	return matcher{Acceptable: acceptable, Test: func(m sn.Message) (bool, string) { return ok(m), m.String() }}
}

func beA(t sn.Type) matcher { return satisfy(t.String(), is(t)) }

func beAnswer(t sn.Type, code sn.ReturnCode) matcher {
	return satisfy(fmt.Sprintf("a %s that says %s", t, code), func(m sn.Message) bool { return m.Type == t && m.ReturnCode == code })
}

func accept(request sn.Message) matcher {
	return satisfy(inAnswerTo(request), func(m sn.Message) bool { return m.Type == answerTo(request) && m.ReturnCode == sn.Accepted })
}

func haveMsgIDOf(request sn.Message) matcher {
	return satisfy("the MsgId of "+request.String(), func(m sn.Message) bool { return m.MsgID == request.MsgID })
}

func haveQoS(qos sn.QoS) matcher {
	return satisfy(fmt.Sprint("QoS ", qos), func(m sn.Message) bool { return m.QoS == qos })
}

var flagStates = map[bool]string{true: "set", false: "clear"}

func haveDUP(set bool) matcher {
	return satisfy("DUP "+flagStates[set], func(m sn.Message) bool { return m.DUP == set })
}

func haveRetain(set bool) matcher {
	return satisfy("Retain "+flagStates[set], func(m sn.Message) bool { return m.Retain == set })
}

func beForNode(node string) matcher {
	return satisfy("an encapsulation for the node "+codec.Brief(node), func(m sn.Message) bool { return m.Forwarded && m.NodeID == node })
}

func haveData(data []byte) matcher {
	m := satisfy("the data "+codec.Brief(data), carrying(data))
	m.Impact = func(sn.Message) reports.Impact { return reports.Corruption }
	return m
}

// beOn matches a PUBLISH whose topic id the reference client has been told for this name.
func beOn(topic string) matcher {
	return matcher{
		Acceptable: "a topic id that was announced for " + codec.Brief(topic),
		Test: func(m sn.Message) (bool, string) {
			if m.TopicName == "" {
				return false, m.String() + ", whose id stands for nothing"
			}
			return m.TopicName == topic, m.String() + ", whose id stands for " + codec.Brief(m.TopicName)
		},
		Impact: func(m sn.Message) reports.Impact {
			if m.TopicName == "" { // a client has to reject it
				return reports.Loss
			}
			return reports.Corruption
		},
	}
}
