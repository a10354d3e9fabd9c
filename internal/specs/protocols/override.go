package protocols

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/userfile"
	"github.com/mqdrill/mqdrill/specs"
)

// Override changes settings of one URL's targets, by key, as a profile would.
func Override(targets []*specs.Target, settings map[string]string) error {
	known := map[string]*specs.Setting{}
	for _, t := range targets {
		for _, s := range profiles.WithGeneral(t.Suite.Settings) {
			known[s.Key] = s
		}
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		value, setting := settings[key], known[key]
		if setting == nil {
			return fmt.Errorf("unknown setting %q; the nearest known one is %q", key, userfile.Nearest(key, slices.Sorted(maps.Keys(known))))
		}
		if setting.Parse != nil {
			var want error
			if value, want = setting.Parse(value); want != nil {
				return fmt.Errorf("%s needs %w", key, want)
			}
		}
		for _, t := range targets {
			t.Values[key] = value
		}
	}
	return nil
}
