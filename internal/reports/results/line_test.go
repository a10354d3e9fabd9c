package results_test

import (
	"fmt"
	"testing"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
)

func ExampleLine_String() {
	fmt.Println("|", results.Line{AtMS: 2, Kind: results.LinePacket, Flow: 1, Label: "publisher", From: "client", Text: "PUBLISH qos=2 id=1"})
	fmt.Println("|", results.Line{AtMS: 3, Kind: results.LineFault, Flow: 1, Label: "publisher", From: "server", Text: "cut before PUBREC"})
	fmt.Println("|", results.Line{AtMS: 1250, Kind: results.LinePacket, Flow: 2, From: "server", Text: "PINGRESP", Frame: 9, Breaks: []string{"MQTT-2.2.2-2"}})
	// Output:
	// |    0.002s  #1 publisher   ->  PUBLISH qos=2 id=1
	// |    0.003s  #1 publisher   <!  cut before PUBREC
	// |    1.250s  #2             <-  PINGRESP  [frame 9]  [breaks MQTT-2.2.2-2]
}

func TestPrintable(t *testing.T) {
	for in, want := range map[string]string{
		`a "b" \n`: `a "b" \n`, "温度 °C \ufffd": "温度 °C \ufffd", "a\r\nb\t": `a\r\nb\t`, "\x1b[2J\x7f": `\x1b[2J\x7f`,
		"a ##[group] ##vso[x] ## [": `a #\x23[group] #\x23vso[x] ## [`,
		"\xff\xc3":                  `\xff\xc3`, "\u202e\u009b\u2028": `\u202e\u009b\u2028`,
	} {
		if got := words.Printable(in); got != want || words.Printable(got) != got {
			t.Errorf("words.Printable(%q) = %q, want %q", in, got, want)
		}
	}
}
