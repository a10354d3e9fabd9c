package lwm2m

import (
	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	peers "github.com/mqdrill/mqdrill/internal/sim/lwm2m"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/application"
)

// A client's application is told of Writes and Executes. These are the Resources of the Device Object in which they do the least harm.
var (
	timezone       = lwm2m.Device.Child(15)
	resetErrorCode = lwm2m.Device.Child(12)
)

var _ = (&application.Protocol[*applicationServer]{
	Heading: "The application's side", Action: peers.Register, Accept: acceptApplication,
	Commands: timezone.String(), Values: true, Long: 1000, InOrder: "LWM2M-application-1", Told: "LWM2M-application-2",
	Levels: []application.Level{{QoS: 1, Kept: "LWM2M-application-3", Once: "LWM2M-application-6"}},
	Ways: []application.Way[*applicationServer]{
		{Slug: "formats", Title: "hands over a value that is written in each of its formats", Deliver: writeInEachFormat},
		{
			Slug: "partial-update", Title: "hands over a value that is written to the Object Instance",
			Deliver: func(d *applicationServer, due func(string) string) {
				value := record(timezone, lwm2m.Str(due(timezone.String())))
				d.takenOrSkip(d.doWith(lwm2m.PartialUpdate, lwm2m.Device, d.structured(), value), "a Partial Update")
			},
		},
		{
			Slug: "execute", Title: "hands an Execute over with its arguments", Payloads: []string{"5", "2='10.3',7,0='https://example.org/a,b'"},
			Deliver: func(d *applicationServer, due func(string) string) {
				d.execute(due(resetErrorCode.String()))
				d.execute(due(resetErrorCode.String()))
			},
		},
		{
			Slug: "execute-repeated", Title: "hands an Execute over once, although its Acknowledgement is lost and it comes again", Payloads: []string{"0='once'"},
			Deliver: func(d *applicationServer, due func(string) string) {
				d.peer.conn.Aim(netem.Drop(netem.From(codec.Client, "ACK")))
				d.execute(due(resetErrorCode.String()))
			},
		},
	},
	Refusals: []application.Refusal{{Slug: "connect-refused", What: "a 4.03 response to its Register", Do: adapter.Connect, Refuse: refuseRegister}},
}).AddTo(Suite)

func writeInEachFormat(d *applicationServer, due func(string) string) {
	for _, t := range []lwm2m.MediaType{lwm2m.Text, lwm2m.TLV, lwm2m.JSON, lwm2m.CBOR, lwm2m.SenMLJSON, lwm2m.SenMLCBOR, lwm2m.LwM2MCBOR} {
		if _, has := d.tryReadIn(timezone, t); has {
			d.takenOrSkip(d.doWith(lwm2m.Write, timezone, t, record(timezone, lwm2m.Str(due(timezone.String())))), "a Write in a format that it gives")
		}
	}
}

func refuseRegister(s *specs.Session) {
	d := newSession(s).accept(lwm2m.Register)
	d.requestOrSkip("registered", lwm2m.Register).x.Respond(coap.Message{Code: coap.Forbidden})
}

// applicationServer is the server of a client behind an adapter. A delivery is a Write of the Timezone.
type applicationServer struct {
	*device
	zone variable
}

func acceptApplication(base *specs.Session) *applicationServer {
	s := newSession(base)
	s.Need(mayChange)
	d := s.device()
	d.uses(timezone)
	return &applicationServer{d, d.borrow(timezone)}
}

func (d *applicationServer) Deliver(_ uint8, payload string) {
	d.takenOrSkip(d.zone.tryWrite(lwm2m.Str(payload)), "any text as its Timezone")
}

func (d *applicationServer) execute(arguments string) {
	m := d.message(lwm2m.Execute, resetErrorCode)
	m.Payload = []byte(arguments)
	d.takenOrSkip(d.request(m), "an Execute of "+resetErrorCode.String())
}

// takenOrSkip skips the spec if the client has refused a request, as its application is then owed nothing.
func (d *applicationServer) takenOrSkip(r reply, what string) {
	if r.refused() {
		d.s.Idle("took %s (it gave %v)", what, r)
	}
	d.s.assumeSuccess(r, "have "+what+" taken")
}

// The application neither subscribes nor publishes, and each request is answered before the next.
func (d *applicationServer) AwaitSubscription()                   {}
func (d *applicationServer) Drain()                               {}
func (d *applicationServer) Published() []application.Publication { return nil }
func (d *applicationServer) Ended() bool                          { return false }
