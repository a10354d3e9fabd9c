package view

import (
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/reports"
)

func TestLinks(t *testing.T) {
	for requirement, want := range map[[3]string]string{
		{"mqtt5", "MQTT-3.1.2-1"}:                     "mqtt-v5.0-os.html#:~:text=MQTT%2D3.1.2%2D1",
		{"coap", "RFC7252-5.3.1-3"}:                   "/rfc7252#section-5.3.1",
		{"coap", "RFC6347-4.2.4-1"}:                   "/rfc6347#section-4.2.4",
		{"mqttsn", "MQTTSN-5.2.2-1"}:                  "v1.2.pdf#page=8",
		{"mqttsn", "MQTTSN-6-1"}:                      "v1.2.pdf#page=21",
		{"amqp10", "AMQP10-2.6.7-2"}:                  "os.pdf#page=54",
		{"amqp10", "AMQP10-2.6.12-1"}:                 "os.pdf#page=58",
		{"amqp10", "AMQP10-1.2-1"}:                    "os.pdf#page=18",
		{"lwm2m", "LWM2M10-E.8-1"}:                    "20170208-A.pdf#page=119",
		{"amqp091", "queue.delete.if-unused.in-use"}:  "reference.md#queue.delete",
		{"amqp091", "AMQP091-4.2.6-3"}:                "amqp0-9-1.pdf#page=35",
		{"stomp12", "STOMP-x-1", "Value Encoding"}:    "1.2.html#Value_Encoding",
		{"stomp10", "STOMP-x-1", "SEND"}:              "1.0.html#frame-SEND",
		{"sparkplug", "tck-id-intro-group-id-string"}: "pdf#search=tck-id-intro-group-id-string",
		{"sparkplug", "x) [y](http://a.invalid"}:      "",
		{"gateway", "GATEWAY-topic-1"}:                "",
	} {
		got := Link(reports.Requirement{Suite: requirement[0], ID: requirement[1], Section: requirement[2]})
		if !strings.HasSuffix(got, want) || (got == "") != (want == "") {
			t.Errorf("%v leads to %q, want %q", requirement, got, want)
		}
	}
}
