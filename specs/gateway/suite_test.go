package gateway_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/internal/specs/evidence"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/checktest"
	"github.com/mqdrill/mqdrill/runner/drilltest"
	"github.com/mqdrill/mqdrill/specs"
	_ "github.com/mqdrill/mqdrill/specs/all" // every protocol
	"github.com/mqdrill/mqdrill/specs/gateway"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

func TestSpecs(t *testing.T) { drilltest.Run(t, drilltest.Config{}, gateway.Suite) }

func TestProof(t *testing.T) {
	if judged := spectest.Prove(t, gateway.Suite); len(judged) != len(gateway.Suite.Catalogue.Entries) {
		t.Errorf("only %v are judged", judged)
	}
}

func spanning(profile string) ([]*specs.Target, error) {
	p, err := protocols.ParseProfile(profile)
	if err != nil {
		return nil, err
	}
	return protocols.Spanning(p)
}

// run returns the outcomes, by spec id, of a profile's claims against the built-in gateway.
func run(t *testing.T, profile string, quirks ...string) map[string]*specs.Outcome {
	t.Helper()
	targets, err := spanning(profile)
	if err != nil {
		t.Fatal(err)
	}
	target, outcomes := targets[0], map[string]*specs.Outcome{}
	target.Reference, target.Pacer = true, nil
	for _, spec := range target.Specs() {
		outcomes[spec.ID] = specs.Job{Spec: spec, Target: target, Seed: 1, Quirks: quirks}.Run(t.Context())
	}
	return outcomes
}

func TestEveryProtocolOfTheTableCrosses(t *testing.T) {
	for _, suite := range protocols.Table() {
		if !gateway.Fits(suite) {
			continue
		}
		t.Run(suite.Name, func(t *testing.T) {
			url := suite.Schemes[0].Name + "://127.0.0.2"
			if suite.Version != "" {
				url += "?version=" + suite.Version
			}
			traits, mountpoint := suite.Reference.Device, "it/"
			if traits.ClientIDs {
				mountpoint += "${clientid}/"
			}
			outcomes := run(t, fmt.Sprintf(`gateway:
  endpoints: {hub: {url: "mqtt://127.0.0.1", qos: [0, 1]}, it: {url: %q, mountpoint: %q}}
  binary_payloads: true
  empty_payloads: true
  max_payload: 1000
  separate_client_ids: %t`, url, mountpoint, traits.ClientIDs && traits.Bridge == nil))
			if len(outcomes) < 6 {
				t.Errorf("only %d specs", len(outcomes))
			}
			for _, o := range outcomes {
				if o.Verdict != reports.Pass {
					t.Error(spectest.Explain(o))
				}
			}
		})
	}
}

const twoUsers = `
targets: ["mqtt://ann:first-word@127.0.0.1", "stomp://127.0.0.1"]
gateway:
  endpoints:
    mqtt:
    stomp: {username: bob, password: second-word}
`

func TestWhatIsNotClaimedCannotFail(t *testing.T) {
	outcomes := run(t, twoUsers, "crosses-as-c-string", "crosses-no-empty-payload", "crosses-one-buffer", "crosses-at-qos1",
		"ignores-mountpoints", "pools-client-ids", "pools-credentials")
	for id, o := range outcomes {
		want := reports.NA
		if strings.HasSuffix(id, "/topic") || strings.HasSuffix(id, "/text") {
			want = reports.Pass
		}
		if o.Verdict != want {
			t.Error(spectest.Explain(o))
		}
	}
	if len(outcomes) != 14 {
		t.Errorf("%d specs", len(outcomes))
	}
}

func TestEachFlowIsRecordedInItsOwnFormat(t *testing.T) {
	// Passwords this short are masked only where their format knows their place.
	profile := strings.NewReplacer("first-word", "q~z", "second-word", "z~q").Replace(twoUsers) + "  separate_credentials: true"
	o := run(t, profile)["gateway/mqtt-to-stomp/credentials"]
	var capture bytes.Buffer
	if err := evidence.WriteCapture(o, &capture); err != nil {
		t.Fatal(err)
	}
	transcript := fmt.Sprint(evidence.Report(o).Transcript)
	if !strings.Contains(transcript, "CONNACK") || !strings.Contains(transcript, "CONNECTED") || strings.Contains(transcript, "illegal") {
		t.Errorf("the transcript is %s", transcript)
	}
	for _, password := range []string{"q~z", "z~q"} {
		if strings.Contains(transcript+capture.String(), password) {
			t.Errorf("%s was recorded", password)
		}
	}
	r := checktest.Check(t, &capture)
	if flows := fmt.Sprint(r.Flows); len(r.Findings) > 0 || !strings.Contains(flows, ":1883") || !strings.Contains(flows, ":61613") {
		t.Errorf("check found %v in %s", r.Findings, flows)
	}
}

func TestAWrongSectionIsExplained(t *testing.T) {
	const other = `b: {url: "stomp://h"}`
	for section, want := range map[string]string{
		`{}`:                                                               "from 2 to 16 endpoints",
		`{endpoint: {}}`:                                                   `nearest known key is "endpoints"`,
		`{endpoints: [mqtt, stomp]}`:                                       "needs keys and values",
		`{endpoints: {amqp: {}, B}}`:                                       "starts with amqp://",
		`{endpoints: {MQTT: {}, B}}`:                                       "lower-case",
		`{endpoints: {a: {url: "x://h"}, B}}`:                              "unknown scheme",
		`{endpoints: {mqtt: {qos: 1}, B}}`:                                 "needs a list",
		`{endpoints: {mqtt: {qos: [3]}, B}}`:                               "from 0 to 2",
		`{endpoints: {mqtt: {password: x}, B}}`:                            "needs a username",
		`{endpoints: {mqtt: {mountpoint: x}, B}}`:                          "must end with /",
		`{endpoints: {mqtt: {mountpoint: "${username}/"}, B}}`:             "needs a username",
		`{endpoints: {mqtt: {settings: {colour: red}}, B}}`:                "unknown setting",
		`{endpoints: {a: {url: "stomp://h", qos: [0, 1, 2]}, B}}`:          "2 ways of sending",
		`{endpoints: {mqtt: {}, B}, max_payload: 999999999}`:               "up to 8388608",
		`{endpoints: {mqtt: {}, B}, separate_credentials: true}`:           "different user names",
		`{endpoints: {a: {url: "amqp://h"}, B}, separate_client_ids: yes}`: "have client identifiers",
	} {
		_, err := spanning("target: mqtt://h\ngateway: " + strings.Replace(section, " B}", " "+other+"}", 1))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", section, err, want)
		}
	}
}
