package amqp091

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
)

// steps are each side's part of the handshake. A side is judged on its own
// order only, since it may send ahead of the other's answers.
var steps = [2][opened]string{
	codec.Client: {wire.TypeProtocolHeader, "connection.start-ok", "connection.tune-ok", "connection.open"},
	codec.Server: {"", "connection.start", "connection.tune", "connection.open-ok"},
}

const (
	authenticating = 2 // the step at which challenges may come
	opened         = 4
)

// handshake is what the monitor knows of channel 0.
type handshake struct {
	step       [2]int
	closing    bool
	start      *wire.ConnectionStart
	tune       *wire.ConnectionTune
	frameMax   int
	channelMax uint16
}

func (c *connection) sequence(frame wire.Frame, info *wire.Info) {
	from := c.event.From
	if c.step[from] == opened && frame.Channel != 0 {
		return
	}
	name := wire.Name(frame.Payload)
	if from == codec.Server && c.step[from] == 0 {
		c.step[from]++
		c.blind = name == wire.TypeProtocolHeader
		if c.blind { // it refuses the version
			return
		}
	}
	switch step := c.step[from]; {
	case name == "connection.close" || name == "connection.close-ok":
		c.closing = true
	case step == authenticating && strings.HasPrefix(name, "connection.secure"):
	case step == opened:
		// The handshake's methods are the connection class's first.
		again := info == nil || info.ID < 50
		c.blind = !c.judge(ruleHandshake, !again, "no second handshake", frame)
	case c.judge(ruleHandshake, name == steps[from][step], steps[from][step], frame):
		c.step[from]++
		c.negotiate(frame)
	default:
		c.blind = true
	}
}

func (c *connection) negotiate(frame wire.Frame) {
	switch m := frame.Payload.(type) {
	case *wire.ConnectionStart:
		c.start = &wire.ConnectionStart{Mechanisms: m.Mechanisms, Locales: m.Locales}
		c.judge(ruleServerVersion, m.VersionMajor == 0 && m.VersionMinor <= 9, "a version up to 0-9", frame)
		c.judge(ruleServerLocale, offers(m.Locales, "en_US"), "en_US among the locales", frame)
		if c.format.Strict { // erratum 23 drops the host
			c.describes(ruleServerProperties, m.ServerProperties, "host")
		}
		c.describes(ruleServerProperties, m.ServerProperties, "product", "version", "platform")
		c.fieldNames(m.ServerProperties)
	case *wire.ConnectionStartOk:
		c.describes(ruleClientProperties, m.ClientProperties, "product", "version", "platform")
		c.fieldNames(m.ClientProperties)
		if c.start != nil {
			c.judge(ruleMechanism, offers(c.start.Mechanisms, m.Mechanism), "a mechanism that was offered", frame)
			c.judge(ruleClientLocale, offers(c.start.Locales, m.Locale), "a locale that was offered", frame)
		}
	case *wire.ConnectionTune:
		c.tune = m
		c.judge(ruleProposedMinimum, m.FrameMax == 0 || m.FrameMax >= wire.FrameMinSize, "a frame-max of 4096 or more", frame)
	case *wire.ConnectionTuneOk:
		if c.tune == nil {
			return
		}
		within := (c.tune.FrameMax == 0 || m.FrameMax <= c.tune.FrameMax) && (c.tune.ChannelMax == 0 || m.ChannelMax <= c.tune.ChannelMax)
		lowered := c.judge(ruleLowersLimits, within, "limits no higher than the server's", frame)
		enough := m.FrameMax == 0 || m.FrameMax >= wire.FrameMinSize || m.FrameMax == c.tune.FrameMax
		if c.judge(ruleAgreedMinimum, enough, "a frame-max of 4096 or more", frame) && lowered {
			// Zero sets no limit of the client's, and it is not clear that the server's then holds.
			c.frameMax, c.channelMax = int(m.FrameMax), m.ChannelMax
		}
	}
}

func offers(choices wire.LongString, choice string) bool {
	return slices.Contains(strings.Fields(string(choices)), choice)
}

func (c *connection) describes(id string, properties wire.Table, names ...string) {
	missing := slices.DeleteFunc(names, func(name string) bool { return properties.Get(name) != nil })
	if c.Broken(c.event.From, id, len(missing) == 0) {
		c.Fail(c.event, c.event.From, id, "the properties that the standard lists", "no %s", strings.Join(missing, ", "))
	}
}

// legalFieldName allows the hyphen, since the standard's own x-match has one.
var legalFieldName = regexp.MustCompile(`^[a-zA-Z$#][a-zA-Z0-9$#_-]{0,127}$`)

// fieldNames judges a table that its sender wrote. Deployed software names its capabilities with dots.
func (c *connection) fieldNames(t wire.Table) {
	if !c.format.Strict {
		return
	}
	for _, f := range t {
		if c.Broken(c.event.From, ruleFieldName, legalFieldName.MatchString(f.Name)) {
			c.Fail(c.event, c.event.From, ruleFieldName, "field names of letters, digits and $ # _", "the name %s", codec.Brief(f.Name))
			return
		}
		if inner, ok := f.Value.(wire.Table); ok {
			c.fieldNames(inner)
		}
	}
}
