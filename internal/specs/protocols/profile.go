package protocols

import (
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
)

// LoadProfile reads a profile that may have the keys of every suite. If path is "", it returns an empty one.
func LoadProfile(path string) (*profiles.Profile, error) { return profiles.Load(path, profileKeys()) }

// ParseProfile is [LoadProfile] for a profile's text.
func ParseProfile(text string) (*profiles.Profile, error) { return profiles.Parse(text, profileKeys()) }

func profileKeys() (keys profiles.Keys) {
	for _, suite := range Table() {
		keys.Settings = append(keys.Settings, profiles.WithGeneral(suite.Settings)...)
		for _, action := range suite.Actions {
			keys.Actions = append(keys.Actions, action.Name)
		}
	}
	return keys
}
