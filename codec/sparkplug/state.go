package sparkplug

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"
)

// State is the payload of STATE: a host application's birth or death certificate.
type State struct {
	Online    bool
	Timestamp uint64
}

// Millis returns a time as Sparkplug's timestamps have it.
func Millis(t time.Time) uint64 { return uint64(t.UnixMilli()) }

// Marshal encodes the state as JSON.
func (s State) Marshal() []byte {
	return fmt.Appendf(nil, `{"online":%t,"timestamp":%d}`, s.Online, s.Timestamp)
}

// UnmarshalState decodes a STATE payload. Further keys are allowed, and so is any spelling of the number.
func UnmarshalState(data []byte) (State, error) {
	var keys map[string]json.RawMessage // a struct would match keys in any case
	if !utf8.Valid(data) || json.Unmarshal(data, &keys) != nil {
		return State{}, errors.New("it is not a JSON object in UTF-8")
	}
	online := string(keys["online"])
	if online != "true" && online != "false" {
		return State{}, errors.New(`it has no boolean under "online"`)
	}
	millis, err := strconv.ParseFloat(string(keys["timestamp"]), 64)
	if err != nil || millis < 0 || millis >= 1<<63 {
		return State{}, errors.New(`it has no number of milliseconds under "timestamp"`)
	}
	return State{Online: online == "true", Timestamp: uint64(millis)}, nil
}
