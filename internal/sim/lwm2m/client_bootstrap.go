package lwm2m

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	carrier "github.com/mqdrill/mqdrill/internal/sim/coap"
)

var errUnfinished = errors.New("the Bootstrap-Server did not finish")

func (c *client) requestBootstrap() {
	r := lwm2m.Registration{Endpoint: c.name()}
	if c.version > lwm2m.V10 && c.speaks(lwm2m.SenMLCBOR) {
		r.Preferred = strconv.Itoa(int(lwm2m.SenMLCBOR))
	}
	c.forgetObservers()
	c.phase = bootstrapping
	c.awaitCommand()
	c.request(lwm2m.BootstrapRequest, r.Request("/bs"), func(coap.Message) {})
}

func (c *client) awaitCommand() {
	c.schedule(c.config.Parameters.ExchangeLifetime(), func() { c.retry(errUnfinished) })
}

// configure carries out an operation of the Bootstrap-Server's (5.2.7).
func (c *client) configure(q *call) coap.Message {
	c.awaitCommand()
	object := q.Path.Up(lwm2m.ObjectLevel)
	switch {
	case q.Op == lwm2m.BootstrapFinish:
		return status(c.finishBootstrap())
	case q.Path.Level > lwm2m.RootLevel && !c.store.has(object) && q.Op == lwm2m.Discover:
		return status(coap.NotFound)
	case q.Root != "" || q.Path.Level > lwm2m.RootLevel && !c.store.has(object):
	case q.Op == lwm2m.Discover && q.Path.Level <= lwm2m.ObjectLevel:
		return carrier.Content(coap.LinkFormat, c.accounts(q.Path).Encode())
	case q.Op == lwm2m.Read && c.version > lwm2m.V10 && (object.Object() == lwm2m.ServerObject || object.Object() == lwm2m.AccessControlObject):
		return c.content(c.formatFor(q), q.Path, c.read(q.Path))
	case q.Op == lwm2m.Delete && q.Path.Level <= lwm2m.InstanceLevel:
		for _, p := range c.store.records.Under(q.Path).Paths(lwm2m.InstanceLevel) {
			if p != lwm2m.Device && !c.store.isBootstrap(p) {
				c.store.remove(p)
			}
		}
		return status(coap.Deleted)
	case q.Op == lwm2m.Write && q.Path.Level > lwm2m.RootLevel:
		rs, refusal := c.values(q)
		if refusal != coap.Empty {
			return status(refusal)
		}
		c.store.putAll(rs.Filter(func(r lwm2m.Record) bool {
			_, known := model.Resource(r.Path)
			return known
		}))
		return status(coap.Changed)
	}
	return status(coap.BadRequest)
}

// accounts is the answer to a Bootstrap-Discover.
func (c *client) accounts(within lwm2m.Path) lwm2m.Directory {
	d := lwm2m.Directory{Enabler: c.version}
	for _, id := range c.store.objects {
		if !within.Contains(lwm2m.At(id)) {
			continue
		}
		instances := c.store.instances(id)
		if instances == nil {
			instances = []lwm2m.Path{lwm2m.At(id)}
		}
		for _, p := range instances {
			var attributes []string
			if v := c.store.get(p.Child(lwm2m.ShortServerID)); id == lwm2m.ServerObject && v.Type != lwm2m.None {
				attributes = append(attributes, "ssid="+v.Plain())
			}
			if id == lwm2m.SecurityObject && !c.store.isBootstrap(p) {
				attributes = append(attributes, "ssid="+c.store.get(p.Child(lwm2m.SecurityShortID)).Plain())
				if c.version > lwm2m.V10 {
					attributes = append(attributes, fmt.Sprintf(`uri="%s"`, c.store.get(p.Child(lwm2m.ServerURI)).Text))
				}
			}
			d.Links = append(d.Links, lwm2m.LinkTo("", p, attributes...))
		}
	}
	return d
}

func (c *client) finishBootstrap() coap.Code {
	security, server, ok := c.store.account()
	if !ok {
		return coap.NotAcceptable
	}
	c.store.equip(server)
	c.phase = offline
	c.schedule(0, func() {
		if uri := c.store.get(security.Child(lwm2m.ServerURI)).Text; uri != URI(nil, c.line.Info()) && c.env.Reach != nil {
			if dial, err := c.env.Reach(uri); err == nil {
				c.hangUp(offline)
				c.dial = dial
			}
		}
		c.start()
	})
	return coap.Changed
}
