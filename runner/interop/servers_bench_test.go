package interop

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/mqdrill/mqdrill/internal/reports/results"
)

// BenchmarkQueueBrokers has `mqdrill bench` send from one publisher to one subscriber, through our servers and through RabbitMQ 4.
func BenchmarkQueueBrokers(b *testing.B) {
	rabbit := peer(b, "rabbitmq4")
	for _, p := range []struct{ name, scheme, version string }{{"amqp091", "amqp", "0-9-1"}, {"amqp10", "amqp", "1.0"}, {"stomp12", "stomp", "1.2"}} {
		ours := serve(b, fmt.Sprintf("%s://127.0.0.1:0?version=%s", p.scheme, p.version))[0]
		theirs := fmt.Sprintf("%s://guest:guest@%s?version=%s", p.scheme, rabbit.Addr(p.scheme), p.version)
		for qos := range 2 {
			b.Run(fmt.Sprintf("%s/qos%d", p.name, qos), func(b *testing.B) {
				for b.Loop() {
					rate, rival := deliveredRate(b, ours, qos), deliveredRate(b, theirs, qos)
					b.ReportMetric(rate, "messages/s")
					b.ReportMetric(rival, "rabbitmq-messages/s")
					b.ReportMetric(rate/rival, "x-rabbitmq")
				}
			})
		}
	}
}

func deliveredRate(b *testing.B, url string, qos int) float64 {
	dir := b.TempDir()
	output, err := exec.Command(binary, "bench", url, "--qos", fmt.Sprint(qos), "--time", "2s", "--out", dir).CombinedOutput()
	if err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	report, err := results.Load(dir)
	must(b, err)
	return report.Simulation.Traffic[0].DeliveredRate
}
