package mqttsn

import (
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/sim"
)

func connectionDefects(q *sim.Quirks[gatewayParts]) {
	q.Defect("one-connection-per-id", "turns away a client that comes back from another address", "MQTTSN-6-4", func(p gw) {
		p.onReceive(func(n *node, m sn.Message, next pass) {
			if s := n.g.sessions[m.ClientID]; s != nil && s.state == active && s.node != n {
				n.say(sn.Message{Type: sn.CONNACK, ReturnCode: sn.NotSupported})
			} else {
				next(m)
			}
		}, sn.CONNECT)
	})
	q.Defect("no-offline-queue", "keeps no messages for a disconnected client", "MQTTSN-6-5", func(p gw) {
		p.delivers(func(s *session, _ *sim.Message) bool { return s.state != disconnected })
	})
	q.Defect("rejects-in-silence", "sends no CONNACK or REGACK that rejects", "MQTTSN-6.2-5 MQTTSN-6.5-5", func(p gw) {
		p.ignores(func(m sn.Message) bool { return m.Will }, sn.CONNECT)
		p.withholds(func(m sn.Message) bool { return m.ReturnCode != sn.Accepted }, sn.REGACK)
	})
	q.Defect("rejects-with-disconnect", "sends DISCONNECT in place of a CONNACK or REGACK that rejects", "MQTTSN-6.2-5 MQTTSN-6.5-5", func(p gw) {
		p.Wrap(func(s *sim.Shim) {
			s.OnSend = func(datagram []byte) {
				if m, _ := sn.Parse(datagram); m.ReturnCode != sn.Accepted && (m.Type == sn.CONNACK || m.Type == sn.REGACK) {
					datagram = (&sn.Message{Type: sn.DISCONNECT}).Encode()
				}
				s.Port.Send(datagram)
			}
		})
	})
	q.Defect("ignores-searchgw", "does not answer SEARCHGW", "MQTTSN-6.1-1", func(p gw) { p.ignores(always, sn.SEARCHGW) })
	q.Defect("ignores-will-flag", "does not prompt for a will", "MQTTSN-6.2-2", func(p gw) { p.reads(func(m *sn.Message) { m.Will = false }, sn.CONNECT) })
	q.Defect("prompts-on-resume", "prompts for a will whenever a session is resumed", "MQTTSN-6.2-3", func(p gw) {
		p.reads(func(m *sn.Message) { m.Will = m.Will || !m.CleanSession }, sn.CONNECT)
	})
	q.Defect("always-clean", "keeps no session", "MQTTSN-6.3-1 MQTTSN-6.3-5", func(p gw) { p.reads(func(m *sn.Message) { m.CleanSession = true }, sn.CONNECT) })
	q.Defect("never-clean", "ignores CleanSession", "MQTTSN-6.3-2 MQTTSN-6.3-3", func(p gw) { p.reads(func(m *sn.Message) { m.CleanSession = false }, sn.CONNECT) })
	q.Defect("keeps-first-will", "keeps a stored will in place of a new one", "MQTTSN-6.3-4", func(p gw) { p.keepsWill(always) })
	q.Defect("ignores-will-updates", "acknowledges a will update and does not store it", "MQTTSN-6.4-1 MQTTSN-6.4-2", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) { will := s.will; next(m); s.will = will }, sn.WILLTOPICUPD, sn.WILLMSGUPD)
	})
	q.Defect("keeps-every-will", "publishes a will that was replaced after the new one", "MQTTSN-6.3-4 MQTTSN-6.4-2", func(p gw) {
		latest, replaced := map[string][]byte{}, map[string][]byte{}
		p.onReceive(func(n *node, m sn.Message, next pass) {
			next(m)
			if s := n.session; s != nil {
				replaced[s.will.Topic], latest[s.will.Topic] = latest[s.will.Topic], s.will.Payload
			}
		}, sn.WILLMSG, sn.WILLMSGUPD)
		inner := p.publish
		p.publish = func(member sim.Member, m sim.Message) error {
			err := inner(member, m)
			m.Payload = replaced[m.Topic]
			if m.Payload == nil {
				return err
			}
			return inner(member, m)
		}
	})
	q.Defect("no-pingresp", "does not answer an active client's PINGREQ", "MQTTSN-6.11-2", func(p gw) {
		p.ignores(func(m sn.Message) bool { return m.ClientID == "" }, sn.PINGREQ)
	})
	q.Defect("silent-disconnect", "does not acknowledge DISCONNECT", "MQTTSN-6.12-1 MQTTSN-6.14-4", func(p gw) { p.withholds(always, sn.DISCONNECT) })
	q.Defect("serves-after-disconnect", "acknowledges DISCONNECT and keeps the client active", "MQTTSN-6.12-2 MQTTSN-6.14-3 MQTTSN-6.14-12", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			if m.Sleep {
				next(m)
			} else {
				s.say(m)
			}
		}, sn.DISCONNECT)
	})
	q.Defect("ignores-repeated-requests", "answers a request only the first time that it comes", "MQTTSN-6.13-4", func(p gw) {
		p.ignores(repeats(), sn.CONNECT, sn.WILLTOPIC, sn.WILLMSG, sn.REGISTER, sn.SUBSCRIBE, sn.UNSUBSCRIBE, sn.DISCONNECT, sn.PINGREQ)
	})
	q.Defect("one-connect", "ignores CONNECT from a client that is connected", "MQTTSN-6.13-4", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			if s.state != active {
				next(m)
			}
		}, sn.CONNECT)
	})
	q.Defect("no-keep-alive", "never finds an active client lost", "MQTTSN-6.14-1", func(p gw) { p.times(active, never) })
	q.Defect("fixed-timeout", "finds no silent client lost in under 30 s, whatever its period", "MQTTSN-6.14-1 MQTTSN-6.14-5 MQTTSN-6.14-13", func(p gw) {
		for _, supervised := range []state{active, asleep} {
			p.times(supervised, func(_ *session, d time.Duration) time.Duration { return max(d, 30*time.Second) })
		}
	})
	q.Defect("only-pings-count", "restarts the keep-alive timer on PINGREQ alone", "MQTTSN-6.14-2", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			timer := s.silence
			s.silence = nil
			next(m)
			s.silence.Stop()
			s.silence = timer
		}, sn.PUBLISH)
	})
	q.Defect("hasty-keep-alive", "finds a client lost after half of its period", "MQTTSN-6.14-2", func(p gw) {
		p.times(active, func(_ *session, d time.Duration) time.Duration { return d / 3 })
	})
}

func sleepDefects(q *sim.Quirks[gatewayParts]) {
	q.Defect("no-sleep-timer", "never finds a sleeping client lost", "MQTTSN-6.14-5", func(p gw) { p.times(asleep, never) })
	q.Defect("keep-alive-in-sleep", "holds a sleeping client to its keep-alive", "MQTTSN-6.14-5", func(p gw) {
		p.times(asleep, func(s *session, _ time.Duration) time.Duration {
			return time.Duration(s.keepAlive) * 1500 * time.Millisecond
		})
	})
	q.Defect("publishes-to-sleepers", "sends messages to a sleeping client", "MQTTSN-6.14-6", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			next(m)
			if m.Sleep {
				s.state = active
			}
		}, sn.DISCONNECT)
	})
	q.Defect("no-sleep-buffer", "drops messages for a sleeping client", "MQTTSN-6.14-6 MQTTSN-6.14-11", func(p gw) {
		p.delivers(func(s *session, _ *sim.Message) bool { return s.state != asleep })
	})
	// emqx/emqx#4434
	q.Defect("pingresp-before-messages", "answers a waking client before it sends the buffered messages", "MQTTSN-6.14-7", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			if s.state == asleep && len(s.queue) > 0 {
				s.say(sn.Message{Type: sn.PINGRESP})
			}
			next(m)
		}, sn.PINGREQ)
	})
	q.Defect("ping-ends-sleep", "takes a client that has woken once for active", "MQTTSN-6.14-8", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) { next(m); s.enter(active) }, sn.PINGREQ)
	})
	q.Defect("sleep-timer-runs-on", "does not restart the sleep timer after PINGRESP", "MQTTSN-6.14-8", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			if len(s.queue) == 0 {
				s.say(sn.Message{Type: sn.PINGRESP})
			} else {
				next(m)
			}
		}, sn.PINGREQ)
	})
	q.Defect("silent-when-empty", "does not answer a waking client for which it has nothing", "MQTTSN-6.14-9", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			if s.state != asleep || len(s.queue) > 0 {
				next(m)
			}
		}, sn.PINGREQ)
	})
	q.Defect("keeps-first-duration", "ignores a new sleep duration", "MQTTSN-6.14-13", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			if s.state == asleep && m.Sleep {
				m.Duration = s.sleep
			}
			next(m)
		}, sn.DISCONNECT)
	})
	q.Defect("wakes-by-address", "ignores the client id in PINGREQ", "MQTTSN-6.14-14", func(p gw) { p.reads(func(m *sn.Message) { m.ClientID = "" }, sn.PINGREQ) })
}
