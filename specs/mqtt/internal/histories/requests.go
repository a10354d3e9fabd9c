package histories

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// plainTopicName is the topic and the filter of a step that names none.
const plainTopicName = "a"

// What every broker is taken to allow. A history that asks for more may meet a limit.
const (
	modestLength = 200
	modestCount  = 50
	// modestBacklog is how many bytes may wait for a subscriber.
	modestBacklog = modestCount * modestLength
)

func (p *player) filterOf(step history.Step) string {
	filter := p.topicOf(cmp.Or(step.Text("filter"), plainTopicName))
	if group := step.Text("share"); group != "" {
		return mqtt.SharePrefix + p.Name(group) + "/" + filter
	}
	return filter
}

func (c *client) subscribe(step history.Step) {
	p := c.p
	sub := mqtt.Subscription{
		Filter: p.filterOf(step), QoS: mqtt.QoS(step.Int("qos", 0)), NoLocal: step.Has("no-local") && !step.Has("share"),
		RetainAsPublished: step.Has("as-published"), RetainHandling: mqtt.RetainHandling(step.Int("handling", 0)),
	}
	needed := sub.QoS
	if step.Has("asks-for-more") { // and takes what it is granted
		sub.QoS = mqtt.QoS2
	}
	count, filter := step.Int("count", 1), sub.Filter
	c.demand(count, 0)
	for i := range count {
		if count > 1 && !mqtt.HasWildcard(filter) {
			sub.Filter = filter + "/" + strconv.Itoa(i)
		}
		request := &mqtt.Subscribe{Filters: []mqtt.Subscription{sub}, Props: withNumber(nil, mqtt.SubscriptionID, step, "id")}
		if first := p.topicOf(step.Text("first")); step.Has("first") && first != sub.Filter {
			request.Filters = slices.Insert(request.Filters, 0, mqtt.Subscription{Filter: first})
		}
		answered := p.ask(c, "MQTT-3.8.4-1", "a SUBACK")
		c.reference.Subscribe(request, func(codes []mqtt.Code, _ error) {
			answered()
			if len(codes) != len(request.Filters) {
				return // the monitor reports it
			}
			for i, asked := range request.Filters {
				least := min(needed, asked.QoS)
				if granted := mqtt.QoS(codes[i]); granted < least || granted > asked.QoS {
					c.refusal, c.shortOf = &mqtt.Suback{Codes: codes[i:]}, asked
				} else if count == 1 {
					c.granted = append(c.granted, asked.Filter)
				}
			}
		})
		if i%window == window-1 {
			p.settle()
		}
	}
}

// endAsNotGranted ends a history in which a subscription was refused, or granted a lower QoS.
func (c *client) endAsNotGranted(code mqtt.Code) {
	p := c.p
	switch how := c.version.Explain(mqtt.SUBACK, code); {
	case code.Failed() && p.tryingTopics:
		p.NA("the broker may not take every character in a filter: %s", how)
	case code.Failed() && code != mqtt.QuotaExceeded && !p.demanding && slices.Contains(c.granted, c.shortOf.Filter):
		p.Breach(nil, reports.Failure{Requirement: "MQTT-3.8.4-3", Impact: reports.Interop, Acceptable: "a filter granted to " + c.name + " as it was before", Seen: how})
		p.EndIfBreached()
	case code == mqtt.WildcardsNotSupported, code == mqtt.UnspecifiedError && mqtt.HasWildcard(c.shortOf.Filter):
		p.Lacks(p.feature(featureWildcards), "it answered a filter that has one with %s", how)
	case code.Failed() && p.demanding:
		p.NA("%s has met a limit of the broker's: %s", c.name, how)
	case code.Failed():
		p.Inconclusive("the broker answered %s with %s; set fixtures.topic_prefix in a profile to a topic that we may use", codec.Brief(c.shortOf.Filter), how)
	case mqtt.QoS(code) > c.shortOf.QoS:
		p.Inconclusive("the broker granted a higher QoS than was asked for")
	case mqtt.QoS(code) == mqtt.QoS0:
		p.Lacks(p.feature(featureQoS1), "it grants only QoS 0")
	}
	p.Lacks(p.feature(featureQoS2), "it grants only QoS %d", uint8(code))
}

func (c *client) unsubscribe(step history.Step) {
	answered := c.p.ask(c, "MQTT-3.10.4-4", "an UNSUBACK")
	filters := []string{c.p.filterOf(step)}
	if step.Has("first") {
		filters = slices.Insert(filters, 0, c.p.topicOf(step.Text("first")))
	}
	c.reference.Unsubscribe(&mqtt.Unsubscribe{Filters: filters}, func([]mqtt.Code, error) { answered() })
}

// window is how many requests a client has under way. Brokers of 3.1.1 commonly allow 20, and cannot say so.
// A message at QoS 1 is done with once it is read, so four times as many of those may be.
const window = 16

func (c *client) publish(step history.Step) {
	p := c.p
	count, began := step.Int("count", 1), p.Now()
	c.demand(count, step.Int("length", 0))
	if count > modestCount {
		p.Abridge()
	}
	if cut := cutAt(step); cut != nil {
		c.conn.Aim(cut.Optional())
	}
	if step.Has("split") {
		c.conn.Aim(netem.Split(netem.From(codec.Client, "PUBLISH"), 2).Optional())
	}
	if step.Has("releases-late") && step.Int("qos", 0) == 2 && count == 1 {
		const delay = 2 * time.Second
		c.conn.Aim(netem.Hold(netem.From(codec.Client, "PUBREL"), delay).Optional())
		c.send(p.message(step, 0))
		p.Sleep(delay)
		return
	}
	for i := 0; i < count && c.online(); i++ {
		m := p.message(step, i)
		c.send(m)
		if (i+1)%window == 0 && (m.QoS != mqtt.QoS1 || (i+1)%(4*window) == 0) {
			p.settle()
		}
		if count > modestCount {
			SkipIfTooSlow(p.Session, began, i+1, count)
		}
	}
}

// SkipIfTooSlow ends a spec that cannot get through its messages in twice the patience. It first takes
// one whole patience, as the pace is low while the other specs of the run keep the broker busy.
func SkipIfTooSlow(s *specs.Session, began time.Duration, done, count int) {
	spent := s.Now() - began
	if needed := spent / time.Duration(done) * time.Duration(count); spent > s.Patience() && needed > 2*s.Patience() {
		s.Skip("raise timing.patience in a profile: at its pace the broker would take more than twice that for %d messages", count)
	}
}

// demand notes that a client asks for so many of something, each of some length.
func (c *client) demand(count, length int) {
	p := c.p
	p.numerous, p.published = p.numerous || count > modestCount, p.published+count*length
	c.sentLong = c.sentLong || length > modestLength
	p.demanding = p.demanding || p.numerous || c.sentLong
}

func (c *client) send(m *mqtt.Publish) {
	p := c.p
	if !c.reference.Server.Fits(m) {
		p.NA("the broker's Maximum Packet Size is %d", c.reference.Server.MaximumPacketSize)
	}
	if highest := c.reference.Server.MaximumQoS; m.QoS > highest {
		p.Lacks(p.feature([]string{featureQoS1, featureQoS2}[highest]), "its Maximum QoS is %d", highest)
	}
	p.noteRetained(m.Topic, m.Retain)
	if m.QoS == mqtt.QoS0 {
		c.reference.Publish(m, nil)
		c.unseen = string(m.Payload[:nameLength(m.Payload)])
		return
	}
	answered := p.ask(c, "MQTT-3.3.4-1", "the acknowledgements of a PUBLISH")
	c.reference.Publish(m, func(error) { answered() })
}

func nameLength(payload []byte) int {
	if i := slices.Index(payload, ' '); i >= 0 {
		return i
	}
	return len(payload)
}

// cutAt returns the fault that cuts a publisher's handshake, or nil if the step has none that could strike.
func cutAt(step history.Step) *netem.Fault {
	switch cut, qos := step.Text("cut"), mqtt.QoS(step.Int("qos", 0)); {
	case cut == "publish":
		return netem.CutBefore(netem.From(codec.Client, "PUBLISH"))
	case cut == "ack" && qos == mqtt.QoS1:
		return netem.CutBefore(netem.From(codec.Server, "PUBACK"))
	case qos != mqtt.QoS2:
	case cut == "ack":
		return netem.CutBefore(netem.From(codec.Server, "PUBREC"))
	case cut == "pubrel":
		return netem.CutBefore(netem.From(codec.Client, "PUBREL"))
	case cut == "pubcomp":
		return netem.CutBefore(netem.From(codec.Server, "PUBCOMP"))
	}
	return nil
}

func (p *player) newName() string {
	p.messages++
	return "m" + strconv.Itoa(p.messages)
}

// message returns the ith message of a step. Its length, if the step gives one, is the packet's Remaining Length.
func (p *player) message(step history.Step, i int) *mqtt.Publish {
	m := &mqtt.Publish{Topic: p.topicOf(cmp.Or(step.Text("topic"), plainTopicName)), QoS: mqtt.QoS(step.Int("qos", 0)), Retain: step.Has("retain")}
	if step.Has("spread") {
		m.Topic += "/" + strconv.Itoa(i)
	}
	if step.Has("empty") {
		return m
	}
	m.Payload = []byte(p.newName())
	if step.Has("properties") {
		m.Props = p.properties(m.Payload)
		if !step.Has("length") { // or else the payload is no text
			m.Props = append(m.Props, mqtt.Num(mqtt.PayloadFormat, 1))
		}
	}
	if step.Has("long-properties") { // their length takes two bytes
		m.Props = append(m.Props, mqtt.User("long", strings.Repeat("v", 120)))
	}
	m.Props = withNumber(m.Props, mqtt.MessageExpiry, step, "expiry")
	if length := step.Int("length", 0); length > 0 {
		m.Payload = fill(m.Payload, length-len(mqtt.Body(p.version.Encode(m))), p.messages)
	}
	return m
}

// fill adds bytes to a payload's name. They take every value, and never repeat in step with a power of two.
func fill(name []byte, more, seed int) []byte {
	if more <= 0 {
		return name
	}
	payload := append(slices.Grow(name, more), ' ')
	for i := range more - 1 {
		payload = append(payload, byte(i+i/251+seed))
	}
	return payload
}

// properties returns one of each property that a broker forwards, with values that are this message's own, and characters of every length.
func (p *player) properties(name []byte) mqtt.Properties {
	return mqtt.Properties{
		mqtt.User("b", string(name)), mqtt.Text(mqtt.ContentType, "x/"+string(name)), mqtt.User("a", "é€𝄞"), mqtt.User("b", "1"),
		mqtt.Text(mqtt.ResponseTopic, p.root+"reply"), mqtt.Text(mqtt.CorrelationData, "\x00\xff"+string(name)),
	}
}

func (p *player) noteRetained(topic string, retain bool) {
	if retain && !slices.Contains(p.retained, topic) {
		p.retained = append(p.retained, topic)
	}
}

// keepAlive is one that the broker is known to take.
func (p *player) keepAlive() uint16 {
	seconds, err := strconv.ParseUint(p.Fact("longest_keep_alive"), 10, 16)
	if err != nil {
		return 60
	}
	return uint16(seconds)
}
