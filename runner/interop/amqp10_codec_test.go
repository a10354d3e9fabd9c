package interop

import (
	"bytes"
	"testing"

	azure "github.com/Azure/go-amqp"

	"github.com/mqdrill/mqdrill/codec/amqp10"
)

// amqp10Messages are the same messages in our codec's terms and in Azure/go-amqp's.
func amqp10Messages() []amqp10Message {
	subject, small, large := "temperature", make([]byte, 64), make([]byte, 64<<10)
	return []amqp10Message{
		{"64B-bare", amqp10.Message{Data: [][]byte{small}}, azure.Message{Data: [][]byte{small}}},
		{"64B-with-properties", amqp10.Message{
			Header:                &amqp10.Header{Durable: true},
			Properties:            &amqp10.Properties{MessageID: amqp10.String("message-1"), Subject: subject},
			ApplicationProperties: amqp10.Map{{Key: amqp10.String("sensor"), Value: amqp10.Int(7)}},
			Data:                  [][]byte{small},
		}, azure.Message{
			Header:                &azure.MessageHeader{Durable: true, Priority: amqp10.DefaultPriority},
			Properties:            &azure.MessageProperties{MessageID: "message-1", Subject: &subject},
			ApplicationProperties: map[string]any{"sensor": int32(7)},
			Data:                  [][]byte{small},
		}},
		{"64KiB", amqp10.Message{Data: [][]byte{large}}, azure.Message{Data: [][]byte{large}}},
	}
}

type amqp10Message struct {
	name   string
	ours   amqp10.Message
	theirs azure.Message
}

func TestAMQP10CodecAgreesWithAzure(t *testing.T) {
	for _, m := range amqp10Messages() {
		var read azure.Message
		if err := read.UnmarshalBinary(m.ours.Bytes()); err != nil {
			t.Fatalf("%s: go-amqp cannot read ours: %v", m.name, err)
		}
		for _, theirs := range []*azure.Message{&m.theirs, &read} {
			data, err := theirs.MarshalBinary()
			if err != nil {
				t.Fatal(err)
			}
			if got, err := amqp10.DecodeMessage(data); err != nil || !bytes.Equal(got.Bytes(), m.ours.Bytes()) {
				t.Errorf("%s: go-amqp's encoding reads as %s, %v", m.name, &got, err)
			}
		}
	}
}

func BenchmarkAMQP10Codec(b *testing.B) {
	for _, m := range amqp10Messages() {
		data := m.ours.Bytes()
		run := func(name string, op func() error) {
			b.Run(m.name+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if err := op(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
		var buf []byte
		run("decode/mqdrill", func() error { _, err := amqp10.DecodeMessage(data); return err })
		var reused amqp10.Message
		run("decode/mqdrill-reusing-a-message", func() error { return reused.Decode(data) })
		run("decode/go-amqp", func() error { return new(azure.Message).UnmarshalBinary(data) })
		run("encode/mqdrill", func() error { buf = m.ours.Bytes(); return nil })
		run("encode/mqdrill-reusing-a-buffer", func() error { buf = m.ours.Append(buf[:0]); return nil })
		run("encode/go-amqp", func() (err error) { buf, err = m.theirs.MarshalBinary(); return err })
	}
}
