// Package adapter is the protocol by which specs drive a client and hear what its application saw.
// Each command and each event is one line of JSON. docs/devices.md describes them for an adapter's author.
package adapter

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

// The commands. An adapter lists in its hello those that it takes.
const (
	Reset      = "reset"
	Connect    = "connect"
	Subscribe  = "subscribe"
	Publish    = "publish"
	Get        = "get"
	Sleep      = "sleep"
	Disconnect = "disconnect"
)

// What else an adapter may list.
const (
	// Confirm says that a publish is done only when the server has acknowledged it.
	Confirm = "confirm"
	// Properties says that a message is reported with its properties and headers.
	Properties = "properties"
)

// The events.
const (
	Hello    = "hello"
	Done     = "done"
	Failed   = "failed"
	Received = "message"
)

// The properties of a message.
const (
	// ContentType says what a payload is. An adapter gives a library a text/ type as a string.
	ContentType   = "content_type"
	ResponseTopic = "response_topic"
	// CorrelationData is in base64.
	CorrelationData = "correlation_data"
)

// Command is a call for the adapter to make.
type Command struct {
	ID int    `json:"id"`
	Do string `json:"do"`
	// Seconds is how long a client sleeps at a time.
	Seconds int `json:"seconds,omitempty"`
	*Connection
	*Message
}

// Connection says where and how to connect.
type Connection struct {
	Suite    string `json:"suite"`
	URL      string `json:"url"`
	Host     string `json:"host"`
	Port     int    `json:"port"`
	ClientID string `json:"client_id"`
	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`
	// Role is the URL's parameter of that name, where a suite has one.
	Role string `json:"role,omitempty"`
	// Clean asks for a session that ends with its connection.
	Clean bool `json:"clean"`
	// KeepAlive is in seconds.
	KeepAlive uint16 `json:"keep_alive"`
}

// Message is what is published or received. A subscription has only a topic and a QoS.
type Message struct {
	Topic      string            `json:"topic"`
	Payload    []byte            `json:"payload"`
	QoS        uint8             `json:"qos"`
	Retain     bool              `json:"retain"`
	Properties map[string]string `json:"properties,omitempty"`
	Headers    [][2]string       `json:"headers,omitempty"`
}

// Event is what an adapter reports.
type Event struct {
	Event string `json:"event"`
	// Suites and Can are a hello's.
	Suites []string `json:"suites"`
	Can    []string `json:"can"`
	// ID is that of the command which is done or has failed.
	ID    int    `json:"id"`
	Error string `json:"error"`
	Message
}

// Parse reads one line of an adapter's.
func Parse(line []byte) (e Event, err error) {
	var has struct{ Topic, Payload *string }
	if err := json.Unmarshal(line, &has); err != nil {
		return e, err
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&e); err != nil {
		return e, err
	}
	switch e.Event {
	case Hello:
		if len(e.Suites) == 0 || len(e.Can) == 0 {
			err = errors.New(`a hello needs "suites" and "can"`)
		}
	case Done, Failed:
		if e.ID == 0 {
			err = errors.New(`an answer needs the "id" of its command`)
		}
	case Received:
		if has.Topic == nil || has.Payload == nil {
			err = errors.New(`a message needs "topic" and "payload"`)
		}
	default:
		err = fmt.Errorf(`"event" is one of %s, %s, %s and %s`, Hello, Done, Failed, Received)
	}
	return e, err
}

// Answer returns the event that ends a command.
func (c Command) Answer(err error) Event {
	if err != nil {
		return Event{Event: Failed, ID: c.ID, Error: err.Error()}
	}
	return Event{Event: Done, ID: c.ID}
}
