package profiles

import (
	"slices"
	"time"
)

// The settings of every suite.
var (
	Patience   = interval("patience", 35*time.Second, "how long a duty with no deadline may take")
	Quiet      = interval("quiet", time.Second, "how long a spec listens to show that nothing comes")
	Tolerance  = interval("tolerance", 100*time.Millisecond, "the error allowed in a measured time, besides the round trip")
	Settle     = interval("settle", 0, "how long a change on one node of a cluster may take to reach the others")
	DeviceWait = interval("device_wait", 2*time.Minute, "how long a device may take to act by itself; 10s by default for a command")
	// DeviceStart is for estimates alone.
	DeviceStart = interval("device_start", 5*time.Second, "how long a device takes from the start of its reset until it connects, for --plan")
	CutTime     = interval("cut_time", 10*time.Second, "how long a spec goes on cutting a device's connection at further bytes")
	HeavyLoad   = &Setting{Section: Fixtures, Key: "heavy_load", Default: "false", Parse: ParseBool,
		Help: "we may send tens of thousands of messages, and some of a few MiB; on loopback we always do"}

	general = []*Setting{Patience, Quiet, Tolerance, Settle, DeviceWait, DeviceStart, CutTime, HeavyLoad}
)

// Settings that several protocols share. A suite lists those that it uses among its own.
var (
	KeepAliveGrace = interval("keep_alive_grace", 10*time.Second, "how late a server may drop a client that has outstayed its keep-alive")
	TopicPrefix    = &Setting{Section: Fixtures, Key: "topic_prefix", Default: "mqdrill", Help: "a topic under which we may publish and subscribe"}
	DeniedTopic    = &Setting{Section: Fixtures, Key: "denied_topic", Help: "a topic that our user may neither publish nor subscribe to"}
	SecondUsername = &Setting{Section: Fixtures, Key: "second_username", Help: "another user who may log in"}
	SecondPassword = &Setting{Section: Fixtures, Key: "second_password", Help: "that user's password", Secret: true}
)

// The features that a broker of topics may lack.
var (
	FeatureQoS1      = feature("qos1", "it delivers messages at QoS 1")
	FeatureQoS2      = feature("qos2", "it delivers messages at QoS 2")
	FeatureRetain    = feature("retain", "it keeps retained messages; only a 5.0 broker may lack this")
	FeatureWildcards = feature("wildcards", "it takes filters with + and #")
)

func interval(key string, byDefault time.Duration, help string) *Setting {
	return &Setting{Section: Timing, Key: key, Default: byDefault.String(), Help: help, Parse: ParseInterval}
}

func feature(key, help string) *Setting {
	return &Setting{Section: Features, Key: key, Help: help, Parse: ParseBool}
}

// WithGeneral returns a suite's own settings, with those of every suite.
func WithGeneral(own []*Setting) []*Setting { return slices.Concat(general, own) }
