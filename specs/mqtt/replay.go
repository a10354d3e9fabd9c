package mqtt

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
	"github.com/mqdrill/mqdrill/specs"
)

// Replay is MQTT's part of `mqdrill replay`, in every version.
func Replay(p *replays.Playback) replays.Replayer {
	return &replayer{Playback: p, sessions: map[string]*mqtt.Connect{}, retained: map[string]*mqtt.Connect{}, filters: map[string]map[string]bool{}}
}

// replayer remembers what would outlive the replay, each with a login that may remove it.
type replayer struct {
	*replays.Playback
	sessions map[string]*mqtt.Connect // by client id
	retained map[string]*mqtt.Connect // by topic
	// filters are all that each session has subscribed to, as recorded.
	filters map[string]map[string]bool
}

type replayFlow struct {
	*replays.Track
	all     *replayer
	version mqtt.Version
	login   *mqtt.Connect
	// packetIDs is the kind of the ids that the server chooses. They belong to the session, not to the connection.
	packetIDs string
	aliases   map[uint32]string
}

const replayClientIDs = "client id"

func (r *replayer) Flow(t *replays.Track) replays.Player {
	version, ok := t.Format.(mqtt.Version)
	if !ok {
		version = mqtt.V311
	}
	return &replayFlow{
		Track: t, all: r, version: version, login: &mqtt.Connect{}, packetIDs: fmt.Sprint("packet id on flow ", t.Number), aliases: map[uint32]string{},
	}
}

func (f *replayFlow) Request(packet []byte) {
	if level, ok := mqtt.VersionOf(packet); ok && level >= mqtt.V31 && level <= mqtt.V5 {
		f.version = level
	}
	p, err := f.version.Decode(codec.Client, packet)
	if err != nil && (p == nil || !bytes.Equal(f.version.Encode(p), packet)) {
		if named := []mqtt.Type{mqtt.CONNECT, mqtt.PUBLISH, mqtt.SUBSCRIBE}; f.Verbatim || !slices.Contains(named, mqtt.TypeOf(packet)) {
			f.Send(packet)
		} else {
			f.Stop(replays.Unmovable)
		}
		return
	}
	switch p := p.(type) {
	case *mqtt.Connect:
		f.connect(p, err == nil)
	case *mqtt.Auth:
		if !f.Credentials {
			f.LeaveOut("the steps of an extended authentication; --recorded-credentials sends them")
			return
		}
	case *mqtt.Publish:
		p.Topic, p.Props = f.topic(p.Topic), f.properties(p.Props)
		alias := p.Props.Num(mqtt.TopicAlias, 0)
		if p.Topic != "" {
			f.aliases[alias] = p.Topic
		}
		f.Sends(f.aliases[alias], fmt.Sprint("QoS ", p.QoS))
		if p.Retain {
			f.all.retained[f.aliases[alias]] = f.login
		}
	case *mqtt.Subscribe:
		if f.all.filters[f.packetIDs] == nil {
			f.all.filters[f.packetIDs] = map[string]bool{}
		}
		for i := range p.Filters {
			f.all.filters[f.packetIDs][p.Filters[i].Filter] = true
			p.Filters[i].Filter = f.filter(p.Filters[i].Filter)
		}
	case *mqtt.Unsubscribe:
		for i := range p.Filters {
			p.Filters[i] = f.filter(p.Filters[i])
		}
	case *mqtt.Ack:
		if p.Kind != mqtt.PUBREL {
			var mapping replays.Mapping
			if p.ID, mapping = replays.Map(f.Playback, f.packetIDs, p.ID); mapping == replays.Unmapped {
				return
			}
		}
	case *mqtt.Disconnect:
		f.Leaving = true
	}
	f.Send(f.version.Encode(p))
}

func (f *replayFlow) connect(c *mqtt.Connect, legal bool) {
	if assigned, mapping := replays.Map(f.Playback, replayClientIDs, c.ClientID); mapping == replays.Mapped {
		c.ClientID = assigned
	} else if c.ClientID != "" {
		f.packetIDs, c.ClientID = "packet id of "+c.ClientID, f.clientID(c.ClientID)
	}
	f.logIn(c, legal)
	f.login = &mqtt.Connect{Version: f.version, CleanStart: true, Username: c.Username, Password: c.Password}
	if c.ClientID != "" && (!c.CleanStart || c.Props.Num(mqtt.SessionExpiry, 0) > 0) {
		f.all.sessions[c.ClientID] = f.login
	}
	for i, p := range c.Props { // messages grow by their topic's prefix
		if p.ID == mqtt.MaximumPacketSize && p.Num > 0 && p.Num < mqtt.MaxVarint {
			c.Props[i].Num += uint32(len(f.topic("t")) - 1)
		}
	}
	if will := c.Will; will != nil {
		f.Sends(will.Topic, "")
		if will.Topic, will.Props = f.topic(will.Topic), f.properties(will.Props); will.Retain {
			f.all.retained[will.Topic] = f.login
		}
	}
}

// logIn puts the target's credentials in place of the recorded ones. A user name may be a token too.
func (f *replayFlow) logIn(c *mqtt.Connect, legal bool) {
	t := f.Target
	recorded := c.Username != nil || c.Password != nil || c.Props.Text(mqtt.AuthMethod) != ""
	if !recorded && t.Username == "" || !f.ReplacesLogin() {
		return
	}
	if t.Username == "" && !legal { // the fields stay, since they may be what is wrong
		if c.Username != nil {
			c.Username = new(f.Name("user"))
		}
		if c.Password != nil {
			c.Password = new("none")
		}
		return
	}
	c.Username, c.Password = nil, nil
	if t.Username != "" {
		c.Username = &t.Username
	}
	if t.Username != "" && t.Password != "" {
		c.Password = &t.Password
	}
	if legal && !f.Credentials {
		c.Props = c.Props.Without(mqtt.AuthMethod, mqtt.AuthData)
	}
}

// clientID keeps an id that every server must accept within 23 characters. Any other stays as odd as it was.
func (f *replayFlow) clientID(id string) string {
	if moved := f.Move("%s", id); len(moved) <= 23 || len(id) > 23 {
		return moved
	}
	return f.Move("%s", fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(id))))
}

// topic moves a name or a filter. One that starts with $ keeps its first level, which makes it special.
func (f *replayFlow) topic(name string) string {
	root := strings.TrimSuffix(f.Values.Text(profiles.TopicPrefix), "/") + "/%s/"
	if first, rest, _ := strings.Cut(name, "/"); strings.HasPrefix(first, "$") && rest != "" {
		return first + "/" + f.Move(root, rest)
	}
	return f.Move(root, name)
}

func (f *replayFlow) filter(filter string) string {
	if group, rest, shared := mqtt.SplitShared(filter); shared && rest == "" {
		return filter // it is illegal, and must stay so
	} else if shared {
		return mqtt.SharePrefix + group + "/" + f.topic(rest)
	}
	return f.topic(filter)
}

func (f *replayFlow) properties(props mqtt.Properties) mqtt.Properties {
	for i := range props {
		if props[i].ID == mqtt.ResponseTopic {
			props[i].Text = f.topic(props[i].Text)
		}
	}
	return props
}

func (f *replayFlow) Reader(a *replays.Answers) func([]byte) {
	aliases := map[uint32]string{}
	return func(packet []byte) {
		p, err := f.version.Decode(codec.Server, packet)
		if err != nil {
			a.Add("an illegal "+mqtt.TypeOf(packet).String(), replays.Fields{"rule": codec.RuleOf(err)})
			return
		}
		key := fmt.Sprintf("%s id=%d", p.Type(), mqtt.IDOf(p))
		switch p := p.(type) {
		case *mqtt.Connack:
			if id := p.Props.Text(mqtt.AssignedClientID); id != "" {
				replays.Choose(a, replayClientIDs, id, fmt.Sprint("the id of flow ", f.Number))
				if a.Live {
					f.all.sessions[id] = f.login
				}
			}
			a.Add("CONNACK", replays.Fields{"code": f.version.Explain(mqtt.CONNACK, p.Code), "session-present": fmt.Sprint(p.SessionPresent)})
		case *mqtt.Publish:
			alias := p.Props.Num(mqtt.TopicAlias, 0)
			if p.Topic != "" {
				aliases[alias] = p.Topic
			}
			f.delivery(a, aliases[alias], p)
		case *mqtt.Ack:
			if p.Kind == mqtt.PUBREL {
				key = "PUBREL for " + replays.NameOf(a, f.packetIDs, p.ID)
			}
			a.Add(key, replays.Fields{"code": replayOutcome(p.Code)})
		case *mqtt.Suback:
			a.Add(key, replays.Fields{"codes": fmt.Sprintf("%#x", p.Codes)})
		case *mqtt.Unsuback:
			a.Add(key, replays.Fields{"codes": fmt.Sprintf("%#x", p.Codes)})
		case *mqtt.Disconnect: // a server need not say why it closes
			a.Optional("DISCONNECT", replays.Fields{"code": p.Code.String()})
		default:
			a.Add(p.Type().String(), nil)
		}
	}
}

func (f *replayFlow) delivery(a *replays.Answers, topic string, p *mqtt.Publish) {
	topic = a.Plain(topic)
	key, payload := fmt.Sprintf("PUBLISH topic=%q", topic), replays.Content(p.Payload)
	if p.QoS > mqtt.QoS0 {
		replays.Choose(a, f.packetIDs, p.ID, key+" payload="+payload)
	}
	if strings.HasPrefix(topic, "$SYS/") { // the broker's own figures
		a.Optional(key, nil)
		return
	}
	fields := replays.Fields{"qos": fmt.Sprint(uint8(p.QoS)), "retain": fmt.Sprint(p.Retain), "dup": fmt.Sprint(p.Dup), "payload": payload}
	// The expiry counts down, and an alias is the server's to choose. Only user properties have an order.
	props := p.Props.Without(mqtt.MessageExpiry, mqtt.TopicAlias)
	for i := range props {
		props[i].Text = a.Plain(props[i].Text)
	}
	slices.SortStableFunc(props, func(x, y mqtt.Property) int { return int(x.ID) - int(y.ID) })
	if len(props) > 0 {
		fields["properties"] = fmt.Sprint(props)
	}
	a.Add(key, fields)
	if !a.Live && !p.Retain && !p.Dup && f.hasOneWay(topic) {
		a.InOrder(topic, fields["qos"])
	}
}

// hasOneWay reports whether a topic reaches the session by one subscription, which is not shared. Section 4.6 orders no others.
func (f *replayFlow) hasOneWay(topic string) bool {
	ways := 0
	for filter := range f.all.filters[f.packetIDs] {
		_, pattern, shared := mqtt.SplitShared(filter)
		if shared && mqtt.Match(pattern, topic) {
			return false
		}
		ways += bit(mqtt.Match(filter, topic))
	}
	return ways == 1
}

// replayOutcome counts "no matching subscribers" as plain success: a server need not say so.
func replayOutcome(code mqtt.Code) string {
	if code.Failed() {
		return code.String()
	}
	return "success"
}

// CleanUp ends the sessions first, as that may publish a retained will.
func (r *replayer) CleanUp() {
	for _, id := range slices.Sorted(maps.Keys(r.sessions)) {
		r.visit(*r.sessions[id], id, nil)
	}
	byLogin := map[*mqtt.Connect][]string{}
	for topic, login := range r.retained {
		if login.Version != 0 && login.Version.CheckTopic(topic) == nil {
			byLogin[login] = append(byLogin[login], topic)
		}
	}
	for login, topics := range byLogin {
		r.visit(*login, r.Name("cleanup"), topics)
	}
}

// visit logs in with a clean session, clears some retained messages, and leaves.
func (r *replayer) visit(login mqtt.Connect, clientID string, topics []string) {
	v := login.Version
	box := specs.NewMailbox(r.Session, func(packet []byte) (mqtt.Type, error) { return mqtt.TypeOf(packet), nil }).Dial("clean-up")
	login.ClientID = clientID
	box.Send(v.Encode(&login))
	box.Await(nil)
	for _, topic := range topics {
		box.Send(v.Encode(&mqtt.Publish{Topic: topic, Retain: true}))
	}
	box.Send(v.Encode(&mqtt.Pingreq{}))
	box.Await(nil)
	box.Send(v.Encode(&mqtt.Disconnect{}))
	box.Close()
}
