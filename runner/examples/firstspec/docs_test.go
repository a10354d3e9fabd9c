package firstspec

import (
	"os"
	"strings"
	"testing"
)

func TestTheManualShowsThisCode(t *testing.T) {
	code, err := os.ReadFile("alarm_test.go")
	if err != nil {
		t.Fatal(err)
	}
	manual, err := os.ReadFile("../../../docs/extending.md")
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(string(manual), "```go\n"+string(code)+"```") {
		t.Error("docs/extending.md does not show alarm_test.go as it is")
	}
}
