package profiles

import "github.com/mqdrill/mqdrill/internal/specs/userfile"

// GatewayClaims is a profile's gateway section: what a multi-protocol broker promises between its endpoints.
// To name endpoints is to claim that text crosses between them. Each other field is a further claim.
type GatewayClaims struct {
	Endpoints map[string]GatewayEndpoint `yaml:"endpoints"`

	BinaryPayloads      bool `yaml:"binary_payloads"`
	EmptyPayloads       bool `yaml:"empty_payloads"`
	MaxPayload          int  `yaml:"max_payload"`
	SeparateClientIDs   bool `yaml:"separate_client_ids"`
	SeparateCredentials bool `yaml:"separate_credentials"`
}

// GatewayEndpoint is one way into a multi-protocol broker, and how it maps to the others.
type GatewayEndpoint struct {
	// URL is by default the first of the profile's targets whose scheme is the endpoint's name.
	URL      userfile.Value `yaml:"url"`
	Username userfile.Value `yaml:"username"`
	Password userfile.Value `yaml:"password"`

	// Mountpoint is what the broker puts before this endpoint's topics. Its ${names} are a client's, not the environment's.
	Mountpoint string `yaml:"mountpoint"`
	// Prefix and Separator say how the endpoint spells a topic: a/b may be /topic/a.b.
	Prefix    userfile.Value `yaml:"prefix"`
	Separator userfile.Value `yaml:"separator"`
	// QoS is the QoS that the broker gives a message for each of the protocol's ways of sending, from the least sure.
	QoS []uint8 `yaml:"qos"`
	// MaxPayload takes the place of the section's.
	MaxPayload int `yaml:"max_payload"`
	// Settings are the protocol's own, for this endpoint's clients.
	Settings map[string]string `yaml:"settings"`
}
