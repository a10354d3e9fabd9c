package userfile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/internal/specs/userfile"
)

type roster struct {
	Base  map[string]userfile.Value `yaml:"base"`
	Users map[string]userfile.Value `yaml:"users"`
}

func users(n int) string {
	var b strings.Builder
	b.WriteString("base: &base {u1: overridden, extra: kept}\nusers:\n  <<: *base\n  blank:\n  007: bond\n")
	for i := range n {
		fmt.Fprintf(&b, "  u%d: p%d\n", i, i)
	}
	return b.String()
}

func TestALargeMappingReadsLikeASmallOne(t *testing.T) {
	for _, n := range []int{3, 1000} {
		var r roster
		if err := userfile.DecodeYAML(users(n), &r); err != nil {
			t.Fatal(err)
		}
		if len(r.Users) != n+3 || r.Users["u1"] != (userfile.Value{Text: "p1", Line: 7}) || r.Users["extra"].Text != "kept" || r.Users["007"].Text != "bond" {
			t.Errorf("of %d users, it read %d, with %v, %v and %v", n+3, len(r.Users), r.Users["u1"], r.Users["extra"], r.Users["007"])
		}
		if err := userfile.DecodeYAML(users(n)+"  u0: again\n", &r); err == nil || !strings.Contains(err.Error(), `"u0" already defined at line 6`) {
			t.Errorf("a repeated key among %d gave %v", n, err)
		}
	}
}

func BenchmarkLargeMapping(b *testing.B) {
	for _, n := range []int{5_000, 50_000} {
		text := users(n)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				if err := userfile.DecodeYAML(text, new(roster)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
