package coap

import (
	"bytes"
	"fmt"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// plugtestResources returns the resources that ETSI's CoAP plugtests expect of a server.
func plugtestResources(clock netem.Clock) *resourceTree {
	rs := newResourceTree(clock)
	plain := func(body string) []representation { return []representation{{coap.TextPlain, []byte(body)}} }
	quoted := func(name, value string) coap.Param { return coap.Param{Name: name, Value: value, Quoted: true} }
	creates := func(parent string) func(*resourceTree, coap.Message) coap.Message {
		return func(rs *resourceTree, m coap.Message) coap.Message { return rs.Create(parent, m) }
	}
	changing := func(notify coap.Type, period time.Duration, size func(period int) int) *resource {
		return &resource{
			Representations: plain(""), Options: coap.Options{coap.MaxAge.Uint(5)},
			Observable: true, Notify: notify, Period: period,
			Sample: func(period int) []byte { return Lines(fmt.Sprintf("state %d", period), size(period)) },
		}
	}
	for path, r := range map[string]*resource{
		"/test":           {Representations: plain("test"), Writable: true, Post: creates("/location1/location2")},
		"/validate":       {Representations: plain("validate"), Writable: true, Observable: true},
		"/secure":         {Representations: plain("secure"), Options: coap.Options{coap.MaxAge.Uint(0)}},
		"/separate":       {Representations: plain("separate"), Delay: time.Second},
		"/seg1/seg2/seg3": {Representations: plain("segments")},
		"/query":          {Representations: plain("query")},
		"/multi-format":   {Representations: append(plain("format"), representation{coap.XML, []byte("<format/>")})},
		"/location-query": {Post: func(*resourceTree, coap.Message) coap.Message {
			return coap.Message{Code: coap.Created, Options: location("?first=1&second=2")}
		}},

		"/large":        {Representations: []representation{{coap.TextPlain, Lines("large", 1700)}}},
		"/large-update": {Representations: []representation{{coap.TextPlain, Lines("update", 1700)}}, Writable: true},
		"/large-create": {Post: creates("/large-create")},
		"/large-post": {Post: func(_ *resourceTree, m coap.Message) coap.Message {
			return coap.Message{Code: coap.Changed, Options: m.Options.Only(coap.ContentFormat), Payload: bytes.ToUpper(m.Payload)}
		}},

		"/obs":         changing(coap.CON, 5*time.Second, func(int) int { return 16 }),
		"/obs-non":     changing(coap.NON, time.Second, func(int) int { return 16 }),
		"/obs-large":   changing(coap.CON, 5*time.Second, func(int) int { return 1200 }),
		"/obs-pumping": changing(coap.CON, 5*time.Second, func(period int) int { return 16 + period%2*1200 }),

		"/link1":     {Representations: plain("link1"), Attributes: []coap.Param{quoted("rt", "type1 type2"), quoted("if", "if1")}},
		"/link2":     {Representations: plain("link2"), Attributes: []coap.Param{quoted("rt", "type2 type3"), quoted("if", "if2")}},
		"/link3":     {Representations: plain("link3"), Attributes: []coap.Param{quoted("rt", "type1 type3"), quoted("if", "foo")}},
		"/path":      {Representations: []representation{{coap.LinkFormat, []byte("</path/sub1>,</path/sub2>")}}},
		"/path/sub1": {Representations: plain("/path/sub1")},
		"/path/sub2": {Representations: plain("/path/sub2")},
	} {
		rs.Add(path, r)
	}
	return rs
}

// Lines returns text of the given size in which no two blocks are alike.
func Lines(label string, size int) []byte {
	var text []byte
	for len(text) < size {
		text = fmt.Appendf(text, "%s @%d\n", label, len(text))
	}
	return text[:size]
}
