package serve

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mqdrill/mqdrill/internal/sim/gateways"
)

func (s *Service) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// metric is one figure of each gateway.
type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
	of   func(*gateways.Gateway) uint64
}

func describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("mqdrill_gateway_"+name, help, []string{"gateway"}, nil)
}

func gauge(name, help string, of func(*gateways.Gateway) int) metric {
	return metric{describe(name, help), prometheus.GaugeValue, func(g *gateways.Gateway) uint64 { return uint64(of(g)) }}
}

func counter(name, help string, of func(gateways.Counts) uint64) metric {
	return metric{describe(name+"_total", help), prometheus.CounterValue, func(g *gateways.Gateway) uint64 { return of(g.Counts) }}
}

var metrics = []metric{
	gauge("up", "1 if the gateway is listening.", func(g *gateways.Gateway) int { return map[bool]int{true: 1}[g.Running()] }),
	gauge("connections", "Open connections and datagram addresses.", (*gateways.Gateway).Connections),
	gauge("clients", "Clients that are connected or have a session.", (*gateways.Gateway).ClientCount),
	counter("received_bytes", "Bytes of the protocol that clients sent.", func(c gateways.Counts) uint64 { return c.BytesIn }),
	counter("sent_bytes", "Bytes of the protocol that were sent to clients.", func(c gateways.Counts) uint64 { return c.BytesOut }),
	counter("received_packets", "Packets that clients sent.", func(c gateways.Counts) uint64 { return c.PacketsIn }),
	counter("sent_packets", "Writes to clients, normally a packet each.", func(c gateways.Counts) uint64 { return c.PacketsOut }),
	counter("received_messages", "Messages that clients published.", func(c gateways.Counts) uint64 { return c.MessagesIn }),
	counter("sent_messages", "Messages that were handed over for delivery.", func(c gateways.Counts) uint64 { return c.MessagesOut }),
	counter("dropped_messages", "Messages whose subscriber was too far behind.", func(c gateways.Counts) uint64 { return c.Dropped }),
	counter("denied", "Publishes and subscriptions that were not authorised.", func(c gateways.Counts) uint64 { return c.Denied }),
	counter("accepted_connections", "Connections that were accepted.", func(c gateways.Counts) uint64 { return c.Accepted }),
	counter("refused_connections", "Connections that were over a limit.", func(c gateways.Counts) uint64 { return c.Refused }),
	counter("refused_logins", "Logins that were refused.", func(c gateways.Counts) uint64 { return c.LoginsRefused }),
}

// collector reads the gateways' own counts when it is scraped, so that no packet pays for an atomic operation.
type collector struct{ service *Service }

func (collector) Describe(descs chan<- *prometheus.Desc) {
	for _, m := range metrics {
		descs <- m.desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	var samples []prometheus.Metric
	c.service.server.Loop().Do(func() {
		for _, g := range c.service.server.Gateways() {
			for _, m := range metrics {
				samples = append(samples, prometheus.MustNewConstMetric(m.desc, m.kind, float64(m.of(g)), g.Name()))
			}
		}
	})
	for _, sample := range samples {
		out <- sample
	}
}
