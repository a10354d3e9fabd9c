package stomp

import (
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/application"
)

const (
	// adapterQueue is the destination that an adapter is told to use.
	adapterQueue = "/queue/mqdrill"
	opaque       = "application/octet-stream"
)

// connectThen returns an action's commands for an adapter.
func connectThen(commands ...adapter.Command) []adapter.Command {
	return application.Connect(adapter.Connection{Clean: true, KeepAlive: 1}, commands...)
}

func sendCall(contentType, body string) adapter.Command {
	command := application.Command(adapter.Publish, adapterQueue, 1, body)
	command.Properties = map[string]string{adapter.ContentType: contentType}
	return command
}

// applicationServer is the broker of a client behind an adapter.
type applicationServer struct {
	*peer
	sends uint64
}

func acceptApplication(s *specs.Session) *applicationServer {
	d := newSession(s).device()
	d.Intercept = func(f stomp.Frame) bool { return f.Command != stomp.Send && d.confirm(f) }
	return &applicationServer{peer: d}
}

func (d *applicationServer) AwaitSubscription() { d.subscribedOrSkip() }

func (d *applicationServer) Deliver(_ uint8, payload string) { d.send(d.opaqueMessage(payload)) }

func (d *applicationServer) opaqueMessage(body string) stomp.Frame {
	return d.messageFrame(d.s.newID("a")).Set(stomp.HeaderContentType, opaque).WithBody([]byte(body))
}

// Drain has nothing to wait for, as it is the application that acknowledges.
func (d *applicationServer) Drain() {}

func (d *applicationServer) Published() (published []application.Publication) {
	for _, f := range d.TakeAll(is(stomp.Send)) {
		d.sends++
		published = append(published, application.Publication{
			ID: d.sends, Topic: f.Get(stomp.HeaderDestination), Payload: string(f.Body),
			Accept: func() { d.confirm(f) }, Refuse: func() { d.refuse(f) },
		})
	}
	return published
}

// refuse answers a frame with ERROR, and closes.
func (p *peer) refuse(f stomp.Frame) {
	refusal := stomp.New(stomp.Error, stomp.HeaderMessage, "access refused")
	if id, asked := f.Lookup(stomp.HeaderReceipt); asked {
		refusal = refusal.With(stomp.HeaderReceiptID, id)
	}
	p.send(refusal)
	p.Close()
}
