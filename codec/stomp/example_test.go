package stomp_test

import (
	"fmt"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
)

func Example() {
	send := stomp.New(stomp.Send, "destination", "/queue/a", "at", "12:00").WithBody([]byte("on"))
	fmt.Printf("%q\n", stomp.V12.Encode(send))

	_, err := stomp.V12.Decode(codec.Client, []byte("SEND\ndestination:/queue/a\nk:a\\tb\n\n\x00"))
	fmt.Println(err)
	// Output:
	// "SEND\ndestination:/queue/a\nat:12\\c00\ncontent-length:2\n\non\x00"
	// header 2: it holds an escape that 1.2 does not define [STOMP-value-encoding-2]
}
