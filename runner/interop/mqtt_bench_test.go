package interop

import (
	"bytes"
	"testing"

	paho5 "github.com/eclipse/paho.golang/packets"
	paho3 "github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// BenchmarkMQTTCodec times a QoS 1 PUBLISH of 64 bytes through our codec and through Paho's two.
func BenchmarkMQTTCodec(b *testing.B) {
	ours := &mqtt.Publish{QoS: 1, ID: 7, Topic: "sensors/room1/temperature", Payload: make([]byte, 64)}
	old := &paho3.PublishPacket{
		FixedHeader: paho3.FixedHeader{MessageType: paho3.Publish, Qos: 1}, MessageID: ours.ID, TopicName: ours.Topic, Payload: ours.Payload,
	}
	modern := &paho5.Publish{QoS: 1, PacketID: ours.ID, Topic: ours.Topic, Payload: ours.Payload, Properties: &paho5.Properties{}}
	var in bytes.Reader
	var out bytes.Buffer
	for _, c := range []struct {
		version        mqtt.Version
		decode, encode func() error
	}{
		{mqtt.V311, func() error { _, err := paho3.ReadPacket(&in); return err }, func() error { return old.Write(&out) }},
		{mqtt.V5, func() error { _, err := paho5.ReadPacket(&in); return err }, func() error { _, err := modern.WriteTo(&out); return err }},
	} {
		wire, decoder := c.version.Encode(ours), mqtt.Decoder{Version: c.version}
		if out.Reset(); c.encode() != nil || !bytes.Equal(out.Bytes(), wire) {
			b.Fatalf("Paho writes %x, and we write %x", out.Bytes(), wire)
		}
		run := func(name string, f func() error) {
			b.Run(c.version.String()+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if err := f(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
		run("decode/mqdrill", func() error { _, err := decoder.Decode(codec.Client, wire); return err })
		run("decode/paho", func() error { in.Reset(wire); return c.decode() })
		run("encode/mqdrill", func() error { wire = c.version.Append(wire[:0], ours); return nil })
		run("encode/paho", func() error { out.Reset(); return c.encode() })
	}
}
