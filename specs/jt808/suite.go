// Package jt808 is the conformance suite of JT/T 808, 2013 and 2019. Each spec of a
// platform exists once for each edition; a terminal is judged in the edition that it speaks.
package jt808

import (
	_ "embed" // the catalogue
	"fmt"

	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	reference "github.com/mqdrill/mqdrill/internal/sim/jt808"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
	golden "github.com/mqdrill/mqdrill/internal/vectors/jt808"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/application"
	"github.com/mqdrill/mqdrill/vectors"
)

//go:embed catalogue.tsv
var catalogue string

var (
	editions = []jt808.Edition{jt808.Edition2019, jt808.Edition2013}
	speaks   = map[jt808.Edition]*specs.Setting{
		jt808.Edition2013: specs.Feature("edition_2013", "the platform serves JT/T 808-2013 terminals"),
		jt808.Edition2019: specs.Feature("edition_2019", "the platform serves JT/T 808-2019 terminals"),
	}

	terminalID       = specs.Fixture("terminal_id", "", "the terminal ID to register with; by default, the end of the phone number")
	plate            = specs.Fixture("plate", "", "the plate to register with; by default, one that is made up")
	statedParameters = specs.Fixture("terminal_parameters", "", "the timers of a terminal that answers no query, as in 0x0001=30 0x0029=20").Checked(areParameters)
	upgradePackage   = specs.Fixture("upgrade_package", "", "a file with an upgrade package that the terminal accepts, and that we may have it install")
	upgradeVersion   = specs.Fixture("upgrade_version", "1", "the version number to send with that package")
	commands         = specs.Permission("platform_commands", "the platform, or you at its console, will send our terminal a command once it has authenticated")
	configure        = specs.Permission("configure_terminal", "specs may change the terminal's timers and key alarms, which they restore, and order it back to its usual server")
)

func areParameters(text string) error {
	_, err := parseParameters(text)
	return err
}

// The standard names no port. This one is customary.
const port = 7611

// The schemes.
const (
	overTCP = "jt808"
	overTLS = "jt808s"
	overUDP = "jt808+udp"
)

// Suite is JT/T 808's row of the protocol table.
var Suite = specs.Register(&specs.Suite{
	Name: "jt808", Standard: "JT/T 808", Catalogue: specs.MustParseCatalogue(catalogue),
	Schemes: []specs.Scheme{
		{Name: overTCP, Port: port}, {Name: overTLS, Secure: true, Port: port}, {Name: overUDP, Transport: netem.UDP, Port: port},
	},
	Params: map[string][]string{"version": {"any", "2019", "2013"}},
	Format: jt808.Format{}, Vectors: vectors.Built(golden.Golden), Generator: golden.Generator{},
	Reference: reference.Reference, ReferenceProfile: "fixtures: {platform_commands: true, configure_terminal: true, upgrade_package: firmware.bin}",
	Settings: []*specs.Setting{
		speaks[jt808.Edition2013], speaks[jt808.Edition2019], terminalID, plate, commands, configure, statedParameters, upgradePackage, upgradeVersion,
		specs.Fixture(reference.UplinkKey, reference.DefaultUplink, "the topic on which our gateway publishes a terminal's messages"),
		specs.Fixture(reference.DownlinkKey, reference.DefaultDownlink, "the topic from which our gateway takes its commands"),
	},
	Actions: []specs.Action{
		{Name: "connect", Help: "connect", Commands: application.Connect(adapter.Connection{Clean: true, KeepAlive: 30})},
		{Name: "register", Help: "connect without an authentication code, and register"},
		{Name: "alarm", Help: "connect, and raise the emergency alarm some seconds later"},
		{Name: "upload", Help: "connect and send a message in sub-packages, such as a picture"},
		{Name: "logout", Help: "connect and log out", Commands: application.Connect(adapter.Connection{Clean: true, KeepAlive: 30}, adapter.Command{Do: adapter.Disconnect})},
	},
	Hello: hello, OneClient: oneTerminal, Replay: replays.Protocol(newReplayer), Monitor: newMonitor, Watched: watched,
})

var (
	dsl                         = specs.NewDSL(Suite, newSession)
	describe, clientSpec, cites = dsl.Describe, dsl.ClientSpec, specs.Cites
)

// oneTerminal reports whether specs must take turns: they share an identity that the user lends, or an operator at the console.
func oneTerminal(t *specs.Target) bool {
	return t.Username != "" || t.Values.Text(terminalID) != "" || t.Values.Text(plate) != "" || t.Values.On(commands)
}

// editionSpec adds a spec of a platform for one edition.
func editionSpec(e jt808.Edition, slug, title string, traits specs.Traits, body func(*session)) {
	dsl.Spec(fmt.Sprintf("%d/%s", e, slug), title, traits.HoldsIf("jt808 terminal", oneTerminal), func(s *session) {
		s.use(e)
		body(s)
	})
}

// spec adds a spec of a platform for each edition.
func spec(slug, title string, traits specs.Traits, body func(*session)) {
	for _, e := range editions {
		editionSpec(e, slug, title, traits, body)
	}
}

// eitherSideSpec adds a spec of platforms and one of terminals. The body gets a connection that is authenticated.
func eitherSideSpec(slug, title string, traits specs.Traits, body func(*session, *peer)) {
	spec(slug, title, traits, func(s *session) { body(s, s.login()) })
	clientSpec("terminal/"+slug, title, traits, func(s *session) { body(s, s.device()) })
}
