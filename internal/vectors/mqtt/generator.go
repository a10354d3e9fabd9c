package mqtt

import (
	"math/rand/v2"
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	"github.com/mqdrill/mqdrill/vectors"
)

// Generator is the [vectors.Generator] of one version. Its conversations have
// clean sessions and retain nothing, so they leave nothing on the target.
type Generator struct{ Version mqtt.Version }

// Conversation implements [vectors.Generator].
func (g Generator) Conversation(r *rand.Rand, env vectors.Env) []vectors.Step {
	c := conversation{v: g.Version, r: r, env: env, id: chance.Pick[uint16](r, 0, 254, 0x7FFE, 0xFF00)}
	c.steps = []vectors.Step{{Data: c.v.Encode(c.connect()), Login: env.Username != "" || env.Password != ""}}
	for range 1 + r.IntN(4) {
		chance.Pick(r, c.publish, c.publish, c.publish, c.subscribe, c.subscribe, c.unsubscribe, c.ping)()
	}
	return c.steps
}

// Probe implements [vectors.Generator].
func (g Generator) Probe(*rand.Rand, vectors.Env) vectors.Step {
	return vectors.Step{Data: g.Version.Encode(&mqtt.Pingreq{})}
}

type conversation struct {
	v     mqtt.Version
	r     *rand.Rand
	env   vectors.Env
	id    uint16
	steps []vectors.Step
}

func (c *conversation) say(p mqtt.Packet) {
	c.steps = append(c.steps, vectors.Step{Data: c.v.Encode(p)})
}

func (c *conversation) oneIn(n int) bool { return c.r.IntN(n) == 0 }

func (c *conversation) qos() mqtt.QoS { return mqtt.QoS(c.r.IntN(3)) }

func (c *conversation) nextID() uint16 {
	c.id++
	return c.id
}

func (c *conversation) text() string {
	return chance.Pick(c.r, "a", "a", "b", "", " ", "é", "\uFEFF", "\U0001F600", "$", strings.Repeat("x", 128))
}

func (c *conversation) topic() string {
	topic := c.env.Prefix
	for range 1 + c.r.IntN(2) {
		topic += "/" + c.text()
	}
	return topic
}

func (c *conversation) filter() string {
	return chance.Pick(c.r, c.topic(), c.topic()+"/#", c.env.Prefix+"/#", c.env.Prefix+"/+", c.env.Prefix+"/+/+")
}

func (c *conversation) payload() []byte {
	return chance.Bytes(c.r, chance.Pick(c.r, 0, 1, 2, 8, 100+c.r.IntN(30), 1000))
}

// some returns a few of the properties on offer, and User Properties, in any order.
func (c *conversation) some(offer ...mqtt.Property) mqtt.Properties {
	var props mqtt.Properties
	for _, p := range append(offer, mqtt.User(c.text(), c.text()), mqtt.User("a", c.text())) {
		if c.oneIn(4) {
			props = append(props, p)
		}
	}
	c.r.Shuffle(len(props), func(i, j int) { props[i], props[j] = props[j], props[i] })
	return props
}

func (c *conversation) num(id mqtt.PropertyID, values ...uint32) mqtt.Property {
	return mqtt.Num(id, chance.Pick(c.r, values...))
}

func (c *conversation) messageProperties() mqtt.Properties {
	return c.some(
		mqtt.Num(mqtt.PayloadFormat, 0),
		c.num(mqtt.MessageExpiry, 0, 1, 60, 1<<32-1),
		mqtt.Text(mqtt.ContentType, c.text()),
		mqtt.Text(mqtt.ResponseTopic, c.topic()),
		mqtt.Text(mqtt.CorrelationData, string(c.payload())),
	)
}

func (c *conversation) connect() *mqtt.Connect {
	p := &mqtt.Connect{ClientID: c.env.Prefix, CleanStart: true, KeepAlive: chance.Pick[uint16](c.r, 0, 60, 65535)}
	p.Props = c.some(
		mqtt.Num(mqtt.SessionExpiry, 0),
		c.num(mqtt.ReceiveMaximum, 1, 2, 65535),
		c.num(mqtt.MaximumPacketSize, 256, 1024, 1<<32-1),
		c.num(mqtt.TopicAliasMaximum, 0, 1, 65535),
		c.num(mqtt.RequestResponseInformation, 0, 1),
		c.num(mqtt.RequestProblemInformation, 0, 1),
	)
	if c.oneIn(4) {
		p.Will = &mqtt.Will{QoS: c.qos(), Topic: c.topic(), Payload: c.payload(), Props: c.messageProperties()}
	}
	if c.env.Username != "" || c.env.Password != "" {
		p.Username, p.Password = &c.env.Username, &c.env.Password
	}
	return p
}

func (c *conversation) publish() {
	p := &mqtt.Publish{QoS: c.qos(), ID: c.nextID(), Topic: c.topic(), Props: c.messageProperties(), Payload: c.payload()}
	p.Retain = len(p.Payload) == 0 && c.oneIn(2) // an empty retained message stores nothing
	c.say(p)
	if p.QoS == mqtt.QoS2 {
		c.steps[len(c.steps)-1].Await = true
		c.say(&mqtt.Ack{Kind: mqtt.PUBREL, ID: p.ID, Form: mqtt.Form(c.r.IntN(3)), Props: c.some(mqtt.Text(mqtt.ReasonString, c.text()))})
	}
}

func (c *conversation) subscribe() {
	p := &mqtt.Subscribe{ID: c.nextID(), Props: c.some(c.num(mqtt.SubscriptionID, 1, 127, 128, mqtt.MaxVarint))}
	for range 1 + c.r.IntN(2) {
		f := mqtt.Subscription{Filter: c.filter(), QoS: c.qos()}
		if c.v == mqtt.V5 {
			f.RetainAsPublished, f.RetainHandling = c.oneIn(3), mqtt.RetainHandling(c.r.IntN(3))
			if c.oneIn(3) {
				f.Filter = mqtt.SharePrefix + c.env.Prefix + "/" + f.Filter
			} else {
				f.NoLocal = c.oneIn(3)
			}
		}
		p.Filters = append(p.Filters, f)
	}
	c.say(p)
}

func (c *conversation) unsubscribe() {
	c.say(&mqtt.Unsubscribe{ID: c.nextID(), Props: c.some(), Filters: []string{c.filter(), c.filter()}[:1+c.r.IntN(2)]})
}

func (c *conversation) ping() { c.say(&mqtt.Pingreq{}) }
