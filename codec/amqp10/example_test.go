package amqp10_test

import (
	"fmt"

	"github.com/mqdrill/mqdrill/codec/amqp10"
)

func Example() {
	message := amqp10.Message{Value: amqp10.String("on")}
	frame := amqp10.Packet{Body: &amqp10.Transfer{
		DeliveryID: amqp10.Some[uint32](7), DeliveryTag: []byte("t"), MessageFormat: amqp10.Some[uint32](0),
		Payload: message.Bytes(),
	}}.Bytes()

	packet, _ := amqp10.Decode(frame)
	fmt.Println(packet)

	_, err := amqp10.Decode(amqp10.Packet{Body: &amqp10.Attach{Name: "out"}}.Bytes())
	fmt.Println(err)
	// Output:
	// transfer channel=0 handle=0 delivery-id=7 delivery-tag="t" message-format=0 payload=message(amqp-value="on")
	// initial-delivery-count: is null in a sender's attach [AMQP10-2.7.3-11]
}
