package view

import (
	_ "embed"
	"regexp"
	"strings"
	"sync"

	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/reports"
)

// The links are made here and never read from a report, so that one from a stranger leads nowhere else.
const (
	oasis   = "https://docs.oasis-open.org/"
	oma     = "https://www.openmobilealliance.org/release/LightweightM2M/"
	amqp091 = "https://www.rabbitmq.com/"
	stomp   = "https://stomp.github.io/stomp-specification-"
)

// documents are the standards whose ids read PREFIX-SECTION-NUMBER, and that are published as PDF.
var documents = map[string]string{
	"AMQP10":  oasis + "amqp/core/v1.0/os/amqp-core-complete-v1.0-os.pdf",
	"AMQP091": amqp091 + "resources/specs/amqp0-9-1.pdf",
	"MQTTSN":  "https://www.oasis-open.org/committees/download.php/66091/MQTT-SN_spec_v1.2.pdf",
	"LWM2M10": oma + "V1_0-20170208-A/OMA-TS-LightweightM2M-V1_0-20170208-A.pdf",
	"LWM2M12": oma + "V1_2_2-20240613-A/OMA-TS-LightweightM2M_Core-V1_2_2-20240613-A.pdf",
	"LWM2MTR": oma,
}

var (
	//go:embed pages.txt
	pageTable string

	plain    = regexp.MustCompile(`^[\w .-]+$`)
	numbered = regexp.MustCompile(`^([A-Z][A-Z0-9]*)-([A-Z]|[A-Z0-9]+(?:\.\d+)+|\d+)-\d+$`)
	method   = regexp.MustCompile(`^(?:AMQP091-)?((?:connection|channel|exchange|queue|basic|tx)(?:\.[a-z]+(?:-ok)?)?)`)
)

// Link returns where the published standard states a requirement, or "" if no public address is known.
func Link(q reports.Requirement) string {
	if !plain.MatchString(q.ID) {
		return ""
	}
	prefix, _, _ := strings.Cut(q.ID, "-")
	parts := numbered.FindStringSubmatch(q.ID)
	switch {
	case prefix == "MQTT" && q.Suite == "mqtt311":
		return mqttLink("mqtt/mqtt/v3.1.1/os/mqtt-v3.1.1-os.html", q, parts)
	case prefix == "MQTT" && q.Suite == "mqtt5":
		return mqttLink("mqtt/mqtt/v5.0/os/mqtt-v5.0-os.html", q, parts)
	case parts != nil && strings.HasPrefix(prefix, "RFC"):
		return "https://www.rfc-editor.org/rfc/" + strings.ToLower(prefix) + "#section-" + parts[2]
	case parts != nil && documents[prefix] != "":
		return documents[prefix] + page(prefix, parts[2])
	case q.Suite == "amqp091":
		return amqp091Link(q.ID)
	case q.Suite == "sparkplug":
		return "https://sparkplug.eclipse.org/specification/version/3.0/documents/sparkplug-specification-3.0.0.pdf#search=" + strings.ReplaceAll(q.ID, " ", "")
	case prefix == "STOMP" && plain.MatchString(q.Section):
		return stompLink(q)
	}
	return documents[prefix]
}

// mqttLink has the browser find the statement's number, as the page has no anchor for it.
func mqttLink(path string, q reports.Requirement, numbered []string) string {
	if numbered == nil {
		return oasis + path
	}
	return oasis + path + "#:~:text=" + strings.ReplaceAll(q.ID, "-", "%2D")
}

func amqp091Link(id string) string {
	switch kind, _, _ := strings.Cut(id, "."); kind {
	case "errata":
		return amqp091 + "amqp-0-9-1-errata"
	case "extension", "practice":
		return amqp091 + "docs/extensions"
	}
	link := "https://github.com/rabbitmq/amqp-0.9.1-spec/blob/main/docs/amqp-0-9-1-reference.md"
	if name := method.FindStringSubmatch(id); name != nil {
		link += "#" + name[1]
	}
	return link
}

func stompLink(q reports.Requirement) string {
	switch q.Suite {
	case "stomp10":
		if q.Section == strings.ToUpper(q.Section) {
			return stomp + "1.0.html#frame-" + strings.ReplaceAll(q.Section, " ", "_")
		}
		return stomp + "1.0.html#" + strings.ReplaceAll(q.Section, " ", "_")
	case "stomp11":
		return stomp + "1.1.html#" + strings.ReplaceAll(q.Section, " ", "_")
	}
	return stomp + "1.2.html#" + strings.ReplaceAll(q.Section, " ", "_")
}

var headings = sync.OnceValue(func() map[string][]string {
	all := map[string][]string{}
	for line := range strings.Lines(pageTable) {
		fields := strings.Fields(line)
		all[fields[0]] = append(all[fields[0]], fields[1:]...)
	}
	return all
})

// page returns the fragment that opens a PDF at a section.
func page(prefix, section string) (fragment string) {
	for _, heading := range headings()[prefix] {
		first, number, _ := strings.Cut(heading, "=")
		if words.Naturally(first, section) > 0 && first != section+".1" {
			break
		}
		if words.Naturally(first, section) <= 0 || !strings.Contains(section, ".") { // a chapter starts on the page of its first section
			fragment = "#page=" + number
		}
	}
	return fragment
}
