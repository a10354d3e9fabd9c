// Package secure holds the specs of TLS and DTLS themselves, written once for every protocol that runs over them.
//
// The virtual network has no cryptography, so they run against real targets only. Their proof is over loopback, in this package's tests.
package secure

import (
	_ "embed"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

var (
	//go:embed dtls.tsv
	dtlsCatalogue string
	//go:embed certificates.tsv
	certificateCatalogue string
)

// Login logs in to the session's server, or lets its device log in. It returns the connection, and a function that sends a packet
// which the target answers each time that it gets it, and that waits for nothing. A device has answered once by then.
type Login func(*specs.Session) (conn netem.Port, ask func())

// AddCertificateSpecs gives a suite the specs of how a client checks its server, and returns the suite.
func AddCertificateSpecs(suite *specs.Suite) *specs.Suite {
	suite.Catalogue = suite.Catalogue.With(specs.MustParseCatalogue(certificateCatalogue))
	suite.Settings = slices.Concat(suite.Settings, []*specs.Setting{expiredCertificate, misnamedCertificate})
	dsl := specs.NewDSL(suite, func(s *specs.Session) *session { return &session{Session: s} })
	dsl.Describe("RFC 7925, 4.4 Certificates", func() { describeCertificates(dsl) })
	return suite
}

// AddDTLSSpecs gives a suite the specs of DTLS, and returns the suite.
func AddDTLSSpecs(suite *specs.Suite, login Login) *specs.Suite {
	suite.Catalogue = suite.Catalogue.With(specs.MustParseCatalogue(dtlsCatalogue))
	suite.Settings = slices.Concat(suite.Settings, []*specs.Setting{resumption, connectionIDs})
	dsl := specs.NewDSL(suite, func(s *specs.Session) *session { return &session{Session: s, logIn: login} })
	dsl.Describe("RFC 6347, 4.1.2 Record payload protection", func() { describeRecords(dsl) })
	dsl.Describe("RFC 6347, 4.2 The handshake", func() {
		describeCookies(dsl)
		describeFlights(dsl, codec.Server)
		describeFlights(dsl, codec.Client)
		describeTimer(dsl)
		describeOldAddresses(dsl)
	})
	dsl.Describe("RFC 7925, 7 Session resumption", func() { describeResumption(dsl) })
	dsl.Describe("RFC 9146 Connection ids", func() { describeConnectionIDs(dsl) })
	return suite
}

type session struct {
	*specs.Session
	logIn  Login
	server netem.Endpoint // behind the relay, without DTLS
}

// label is what the transcript calls the client.
func (s *session) label() string {
	if s.Target.Side == codec.Client {
		return "device"
	}
	return "client"
}

// declare adds a spec.
type declare func(slug, title string, traits specs.Traits, body func(*session))

// forSide declares specs of a target on one side.
func forSide(dsl *specs.DSL[*session], target codec.Side) declare {
	if target == codec.Server {
		return dsl.Spec
	}
	return func(slug, title string, traits specs.Traits, body func(*session)) {
		dsl.ClientSpec("client/"+slug, title, traits, body)
	}
}

// forBothSides declares a spec of servers and its mirror for clients, which have one body.
func forBothSides(dsl *specs.DSL[*session]) declare {
	return func(slug, title string, traits specs.Traits, body func(*session)) {
		forSide(dsl, codec.Server)(slug, title, traits, body)
		forSide(dsl, codec.Client)(slug, title, traits, body)
	}
}

// secureSchemes returns the names of a suite's schemes with TLS or DTLS that fit.
func secureSchemes(suite *specs.Suite, fits func(specs.Scheme) bool) (names []string) {
	for _, scheme := range suite.Schemes {
		if scheme.Secure && fits(scheme) {
			names = append(names, scheme.Name)
		}
	}
	return names
}

// overDTLS returns how a suite's DTLS specs cite. They bring their own faults, so --net stays away.
func overDTLS(suite *specs.Suite) func(ids ...string) specs.Traits {
	schemes := secureSchemes(suite, func(s specs.Scheme) bool { return s.Transport == netem.UDP })
	return func(ids ...string) specs.Traits { return specs.Cites(ids...).OverSecure(schemes...).CleanLink() }
}
