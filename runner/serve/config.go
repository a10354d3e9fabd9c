// Package serve is `mqdrill serve` as a library: its configuration, which it
// starts on any loop and network, and its HTTP API.
package serve

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mqdrill/mqdrill/internal/sim/gateways"
	"github.com/mqdrill/mqdrill/internal/specs/userfile"
)

// Config is the configuration file. The API takes and gives its parts as JSON.
type Config struct {
	API      API       `yaml:"api"`
	Rules    []Rule    `yaml:"rules"`
	Gateways []Gateway `yaml:"gateways"`

	// Dir is where relative paths start.
	Dir string `yaml:"-"`
}

// API turns the HTTP API on, if it has an address.
type API struct {
	Listen Text   `yaml:"listen"`
	Token  Secret `yaml:"token"`
}

// Rule allows or denies "publish", "subscribe" or "all" on some topics.
type Rule struct {
	Allow  Text   `yaml:"allow"`
	Deny   Text   `yaml:"deny"`
	Topics []Text `yaml:"topics"`
	For    *Match `yaml:"for"`
}

// Match picks clients. All that it names must hold, and in a name * stands for any text.
type Match struct {
	Gateway   Text  `yaml:"gateway" json:"gateway,omitempty"`
	ClientID  Text  `yaml:"clientid" json:"clientid,omitempty"`
	Username  Text  `yaml:"username" json:"username,omitempty"`
	Address   Text  `yaml:"address" json:"address,omitempty"` // an IP address or a network
	Anonymous *bool `yaml:"anonymous" json:"anonymous,omitempty"`
}

// Gateway is one protocol's gateway.
type Gateway struct {
	// Name is by default the protocol's usual URL scheme.
	Name           Text            `yaml:"name" json:"name"`
	Listeners      []Listener      `yaml:"listeners" json:"listeners"`
	Mountpoint     Text            `yaml:"mountpoint" json:"mountpoint,omitempty"`
	Authenticators []Authenticator `yaml:"authenticators" json:"authenticators,omitempty"`
	Limits         Limits          `yaml:"limits" json:"limits"`
	Faults         Faults          `yaml:"faults" json:"faults"`
	// Settings are the protocol's own, by their keys in a profile.
	Settings   map[string]Text `yaml:"settings" json:"settings,omitempty"`
	Standalone bool            `yaml:"standalone" json:"standalone"`
	Stopped    bool            `yaml:"stopped" json:"stopped"`
}

// Listener is an address, whose scheme gives the protocol and the transport.
type Listener struct {
	Name Text `yaml:"name" json:"name"`
	URL  Text `yaml:"url" json:"url"`
	TLS  *TLS `yaml:"tls" json:"tls,omitempty"`
}

// TLS holds a secure listener's keys. With a CA, clients must show a certificate.
type TLS struct {
	Cert        Text   `yaml:"cert" json:"cert,omitempty"`
	Key         Text   `yaml:"key" json:"key,omitempty"`
	CA          Text   `yaml:"ca" json:"ca,omitempty"`
	PSKIdentity Text   `yaml:"psk_identity" json:"psk_identity,omitempty"`
	PSK         Secret `yaml:"psk" json:"psk,omitempty"`
	PSKHex      Secret `yaml:"psk_hex" json:"psk_hex,omitempty"`
}

// Authenticator is one link of a chain, and has one of its fields.
type Authenticator struct {
	Users map[string]Secret `yaml:"users" json:"users,omitempty"`
	Allow *Match            `yaml:"allow" json:"allow,omitempty"`
	Deny  *Match            `yaml:"deny" json:"deny,omitempty"`
}

// Limits are [gateway.Limits] as users write them.
type Limits struct {
	MaxConnections int     `yaml:"max_connections" json:"max_connections,omitempty"`
	ConnectionRate float64 `yaml:"connection_rate" json:"connection_rate,omitempty"`
	PacketRate     float64 `yaml:"packet_rate" json:"packet_rate,omitempty"`
	ByteRate       float64 `yaml:"byte_rate" json:"byte_rate,omitempty"`
	IdleTimeout    Text    `yaml:"idle_timeout" json:"idle_timeout,omitempty"`
}

// Faults are written as --net and --fault take them.
type Faults struct {
	Net   Text   `yaml:"net" json:"net,omitempty"`
	Aimed []Text `yaml:"aimed" json:"aimed,omitempty"`
}

// Text is a value in which a file's ${NAME} is replaced from the environment, unless it is one of [gateways.Placeholders].
type Text string

var placeholders = regexp.MustCompile(`\$?(\$\{(?:` + strings.Join(gateways.Placeholders, "|") + `)\})`)

// UnmarshalYAML implements [yaml.Unmarshaler].
func (t *Text) UnmarshalYAML(node *yaml.Node) error {
	escaped := *node
	escaped.Value = placeholders.ReplaceAllString(node.Value, "$$$1")
	var v userfile.Value
	err := v.UnmarshalYAML(&escaped)
	*t = Text(v.Text)
	return err
}

// Secret is a value that is never given back.
type Secret string

// UnmarshalYAML implements [yaml.Unmarshaler].
func (s *Secret) UnmarshalYAML(node *yaml.Node) error {
	var v userfile.Value
	err := v.UnmarshalYAML(node)
	*s = Secret(v.Text)
	return err
}

// MarshalJSON writes null, which no request takes for a password.
func (Secret) MarshalJSON() ([]byte, error) { return []byte("null"), nil }

// Load reads a configuration file.
func Load(path string) (*Config, error) {
	text, err := userfile.Read(path)
	if err != nil {
		return nil, err
	}
	config, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	config.Dir = filepath.Dir(path)
	return config, nil
}

// parse reads a configuration's text.
func parse(text string) (*Config, error) {
	config := new(Config)
	if err := userfile.DecodeYAML(text, config); err != nil {
		return nil, err
	}
	var document yaml.Node
	if err := cmp.Or(yaml.Unmarshal([]byte(text), &document), checkBlanks(&document, "")); err != nil {
		return nil, err
	}
	if len(config.Gateways) == 0 && config.API.Listen == "" {
		return nil, errors.New("it has no gateways, and no API to add them through")
	}
	return config, nil
}

// checkBlanks refuses the blanks that YAML would pass over, and that would let in more than was meant.
func checkBlanks(node *yaml.Node, key string) error {
	for i, child := range node.Content {
		name, vital := key, node.Kind == yaml.SequenceNode
		if node.Kind == yaml.MappingNode {
			if i%2 == 0 {
				continue
			}
			name = node.Content[i-1].Value
			vital = name == "for" || key == "for" || key == "allow" || key == "deny"
		}
		if vital && child.Kind == yaml.ScalarNode && (child.Tag == "!!null" || child.Value == "") {
			return fmt.Errorf("line %d: %s has a blank value; a # that is not in quotes starts a comment", child.Line, name)
		}
		if err := checkBlanks(child, name); err != nil {
			return err
		}
	}
	return nil
}
