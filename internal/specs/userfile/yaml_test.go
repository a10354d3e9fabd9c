package userfile_test

import (
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/internal/specs/userfile"
)

type sample struct {
	Login struct {
		Username userfile.Value `yaml:"username"`
		Password userfile.Value `yaml:"password"`
		Tries    int            `yaml:"tries"`
	} `yaml:"login"`
	Users map[string]userfile.Value `yaml:"users"`
}

func TestASlipIsNamedAndItsTextIsNot(t *testing.T) {
	cases := map[string]string{
		"login: {password:hunter2}":                      "line 1: an entry has no value",
		"login: {password hunter2}":                      "line 1: an entry has no value",
		"login: {password: a,hunter2}":                   "line 1: an entry has no value",
		"users: {ann:hunter2}":                           "line 1: an entry has no value",
		"login:\n  password: {hunter2}":                  "line 2: an entry has no value",
		"login:\n  password:hunter2: x":                  `line 2: unknown key "password:…"`,
		"login:\n  password: &hunter2 more":              "line 2: a value that starts with &",
		"login:\n  password: ! hunter2":                  "line 2: a value that starts with !",
		"login:\n  password: !!hunter2":                  "line 2: a value that starts with !",
		"login:\n  password: &p hunter2\n  tries: *p":    "cannot unmarshal",
		"login:\n  password: &p hunter2\n  <<: {a: *p}x": "line",
	}
	for _, sign := range strings.Fields("* ! & # % @ ` | >") {
		for _, head := range []string{"login:\n  username: u\n  password: ", "users:\r\n  bob: b\r\n  ann: "} {
			cases[head+sign+"hunter2\n"] = "line 3: a value that starts with " + sign + " must be in quotes"
		}
	}
	for text, want := range cases {
		err := userfile.DecodeYAML(text, new(sample))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: %v, want %q", text, err, want)
		}
	}
}

func TestYAMLsOwnFormsAreRead(t *testing.T) {
	for text, want := range map[string]string{
		`login: {password: "!a&*"}`:                     "!a&*",
		"login: {username: , password: a:b}":            "a:b",
		"login: {username: &u abc, password: *u}":       "abc",
		"login: {username: &unused u, password: a}":     "a",
		"login:\n  password: !!str 0123 #the old one":   "0123",
		"login:\n  password:  # none yet\n  username:":  "",
		"login:\n  password: |-\n    a: *b\n  tries: 1": "a: *b",
		`{"login": {"username": null, "password":"é"}}`: "é",
	} {
		var s sample
		if err := userfile.DecodeYAML(text, &s); err != nil || s.Login.Password.Text != want {
			t.Errorf("%q: %q and %v, want %q", text, s.Login.Password.Text, err, want)
		}
	}
}
