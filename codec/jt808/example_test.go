package jt808_test

import (
	"fmt"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
)

func Example() {
	phone, _ := jt808.ParsePhone("13800138000")
	text, _ := jt808.GBK("你好")
	packet := jt808.Message{
		Header: jt808.NewHeader(jt808.Edition2013, phone, jt808.IDText, 0x7e),
		Body:   &jt808.Text{Flags: jt808.TextOnDisplay, Text: text},
	}.Encode()
	fmt.Printf("%x\n", packet)

	m, _ := jt808.Decode(codec.Server, packet)
	fmt.Println(m.ID, m.Phone, m.Body.(*jt808.Text).Text)

	packet[len(packet)-2]++
	_, err := jt808.Decode(codec.Server, packet)
	fmt.Println(err)
	// Output:
	// 7e83000005013800138000007d0204c4e3bac3087e
	// text 013800138000 你好
	// checksum: it is 0x09, and the bytes give 0x08 [JT808-4.4.5-1]
}
