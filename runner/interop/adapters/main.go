// Adapters puts a Go library behind the protocol of docs/devices.md:
//
//	mqdrill run --listen mqtt://127.0.0.1 --adapter 'adapters paho'
//
// This file reads the commands and writes the events. Each of the others is one library.
package main

import (
	"encoding/json"
	"log"
	"os"
	"sync"
)

type command struct {
	ID                                  int
	Do, Suite, Host, Username, Password string
	Port                                int
	ClientID                            string `json:"client_id"`
	Clean                               bool
	KeepAlive                           uint16 `json:"keep_alive"`
	Topic                               string
	Payload                             []byte
	QoS                                 byte
	Retain                              bool
}

type event struct {
	Event  string   `json:"event"`
	Suites []string `json:"suites,omitempty"`
	Can    []string `json:"can,omitempty"`
	ID     int      `json:"id,omitempty"`
	Error  string   `json:"error,omitempty"`
	*message
}

type message struct {
	Topic      string      `json:"topic"`
	Payload    []byte      `json:"payload"`
	Properties *properties `json:"properties,omitempty"`
	Headers    [][2]string `json:"headers,omitempty"`
}

type properties struct {
	ContentType     string `json:"content_type,omitempty"`
	ResponseTopic   string `json:"response_topic,omitempty"`
	CorrelationData []byte `json:"correlation_data,omitempty"`
}

// library is an adapter. Its obey returns when the call has ended, and is given each command on a goroutine of its own.
type library struct {
	suites, can []string
	obey        func(command) error
}

var output sync.Mutex

func tell(e event) {
	output.Lock()
	defer output.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(e); err != nil {
		log.Fatal(err)
	}
}

func received(m message) {
	m.Payload = append([]byte{}, m.Payload...) // an empty one is "", and not null
	tell(event{Event: "message", message: &m})
}

func main() {
	libraries := map[string]library{"paho": paho311(), "paho5": paho5(), "amqp091": amqp091(), "go-coap": goCoAP()}
	l, known := libraries[os.Args[len(os.Args)-1]]
	if !known {
		log.Fatal("name a library: paho, paho5, amqp091 or go-coap")
	}
	tell(event{Event: "hello", Suites: l.suites, Can: l.can})
	for commands := json.NewDecoder(os.Stdin); ; {
		var c command
		if commands.Decode(&c) != nil {
			return
		}
		go func() {
			if err := l.obey(c); err != nil {
				tell(event{Event: "failed", ID: c.ID, Error: err.Error()})
			} else {
				tell(event{Event: "done", ID: c.ID})
			}
		}()
	}
}
