package jt808

import (
	"fmt"

	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/application"
)

// A terminal's application gets and sends pass-through data. An adapter's topic is the type of that data.
const (
	idDownlinkData = jt808.ID(0x8900)
	ownType        = 0xf0 // the first that is left to users
	ownTopic       = "0xf0"
)

var _ = (&application.Protocol[*applicationServer]{
	Heading: "9 The application's side", Action: "connect", Accept: acceptApplication,
	Commands: ownTopic, Readings: ownTopic, Long: 1000, AnyOrder: true,
	Overlapping: 200, // a terminal may send a longer one in sub-packages, which are answered as they come
	InOrder:     "JT808-application-1", Told: "JT808-application-2", Sent: "JT808-application-4",
	Levels: []application.Level{{
		QoS: 1, Kept: "JT808-application-3", Once: "JT808-application-6", Unacknowledged: "JT808-application-5",
		Acknowledgement: "the general response", Refusal: "a general response that says failure",
	}},
	Ways: []application.Way[*applicationServer]{{
		Slug: "sub-packages", Title: "hands over, as one, a message that comes in sub-packages",
		Deliver: func(d *applicationServer, due func(string) string) {
			payload := due(ownTopic)
			d.deliverIn(len(payload)/3+1, payload)
		},
	}},
	Refusals: []application.Refusal{{Slug: "connect-refused", What: "a refusal of its registration or its code", Do: adapter.Connect, Refuse: refuseLogin}},
}).AddTo(Suite)

func refuseLogin(s *specs.Session) {
	p := newSession(s).accept(isLogin)
	login := p.firstMessage()
	if login.ID == jt808.IDRegister {
		p.send(&jt808.RegisterResponse{Serial: login.Serial, Result: jt808.NoSuchTerminal})
	} else {
		p.refuse(login)
	}
}

func (p *peer) refuse(m message) {
	p.send(&jt808.PlatformResponse{Serial: m.Serial, To: m.ID, Result: jt808.Failure})
}

// applicationServer is the platform of a terminal behind an adapter.
type applicationServer struct{ *peer }

func acceptApplication(s *specs.Session) *applicationServer {
	p := newSession(s).device()
	p.holds = func(m message) bool { return m.ID == jt808.IDUplinkData && !isPackage(m) }
	return &applicationServer{p}
}

func (d *applicationServer) Deliver(_ uint8, payload string) { d.deliverIn(jt808.MaxBody, payload) }

// deliverIn sends pass-through data, in sub-packages if it has more than size bytes, and waits for the answer.
func (d *applicationServer) deliverIn(size int, payload string) {
	answer, came := d.request(d.composeIn(size, &jt808.Raw{Of: idDownlinkData, Data: append([]byte{ownType}, payload...)}))
	d.s.Assume(came, "an answer to pass-through data", "%s", d.Silence())
	if !succeeded(answer) {
		d.s.Idle("took pass-through data (it gave %v)", answer)
	}
}

func (d *applicationServer) Published() (published []application.Publication) {
	for _, m := range d.TakeAll(is(jt808.IDUplinkData)) {
		body, whole := m.Body.(*jt808.UplinkData)
		if !whole {
			continue
		}
		p := application.Publication{
			ID: uint64(m.Serial), Topic: fmt.Sprintf("0x%02x", body.Type), Payload: string(body.Data),
			Accept: func() { d.answer(m) }, Refuse: func() { d.refuse(m) },
		}
		if m.data == nil { // it was joined from sub-packages
			p.Accept = func() {}
		}
		published = append(published, p)
	}
	return published
}

// AwaitSubscription is never called, as a terminal has none.
func (d *applicationServer) AwaitSubscription() {}

// Drain has nothing to wait for, as each delivery is answered before the next.
func (d *applicationServer) Drain() {}
