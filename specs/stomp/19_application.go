package stomp

import (
	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	peers "github.com/mqdrill/mqdrill/sim/stomp"
	"github.com/mqdrill/mqdrill/specs"
)

const (
	// adapterQueue is the destination that an adapter is told to use.
	adapterQueue = "/queue/mqdrill"
	// wideText has characters of two, three and four bytes.
	wideText    = "21 °C 温度 🌡"
	bodyWithNUL = "\x01\x00\xff\x00end"
)

var _ = describe("The application's side", func() {
	sender := func(traits specs.Traits) specs.Traits {
		return traits.Does(peers.ActionConnect).Adapted(adapter.Publish)
	}

	clientSpec("client/application/sends-text", "counts the bytes of a text that is not ASCII", sender(cites("STOMP-content-length-2").Also("STOMP-content-type-7")), func(s *session) {
		d := s.device()
		s.Call(sendCall("text/plain;charset=utf-8", wideText))
		sent := d.GetOrSkip("sent SEND", is(stomp.Send))
		s.CheckThat("STOMP-content-type-7", string(sent.Body)).To(Equal(wideText), "the application's text, in UTF-8")
		if !sent.Has(stomp.HeaderContentLength) {
			s.NA("the client gives a text no content-length")
		}
		s.Wait(s.Quiet()/2, d.Ended) // the monitor judges the length, and what follows the body
	})

	clientSpec("client/application/sends-nuls", "sends a body with NULs whole, or refuses the call", sender(cites("STOMP-content-length-2", "STOMP-content-length-4")), func(s *session) {
		d := s.device()
		call := s.Call(sendCall("application/octet-stream", bodyWithNUL))
		s.Wait(s.Initiative(), func() bool { return call.Failed || d.Has(is(stomp.Send)) || d.Ended() })
		if call.Failed && !d.Has(is(stomp.Send)) {
			s.NA("the client refuses a body with NULs")
		}
		sent := d.GetOrSkip("sent SEND", is(stomp.Send))
		s.Judging("STOMP-content-length-4")
		s.Require(sent.Has(stomp.HeaderContentLength), "a content-length on a body with NULs", "a SEND without one, so its body ends at the first NUL")
		s.Judging("STOMP-content-length-2")
		s.Expect([]string{string(sent.Body)}).To(specs.HavePayloads(bodyWithNUL), "the application's body")
	})

	clientSpec("client/application/receives", "hands over, unchanged, a text that is not ASCII and a body with NULs",
		cites("STOMP-content-length-1").Does(peers.ActionAcknowledge).Adapted(), func(s *session) {
			d := s.device().subscribedOrSkip()
			d.send(d.messageFrame("text").WithBody([]byte(wideText)))
			d.send(d.messageFrame("bytes").Set(stomp.HeaderContentType, "application/octet-stream").WithBody([]byte(bodyWithNUL)))
			s.Expect(s.HandedOver(2)).To(specs.HavePayloads(wideText, bodyWithNUL).InAnyOrder(), "the application to get each body")
		})
})

// connectThen returns an action's commands for an adapter.
func connectThen(commands ...adapter.Command) []adapter.Command {
	connect := adapter.Command{Do: adapter.Connect, Connection: &adapter.Connection{Clean: true, KeepAlive: 1}}
	return append([]adapter.Command{connect}, commands...)
}

func sendCall(contentType, body string) adapter.Command {
	return adapter.Command{Do: adapter.Publish, Message: &adapter.Message{
		Topic: adapterQueue, Payload: []byte(body), Properties: map[string]string{adapter.ContentType: contentType},
	}}
}
