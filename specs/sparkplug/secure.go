package sparkplug

import "github.com/mqdrill/mqdrill/specs/internal/secure"

var _ = secure.AddCertificateSpecs(Suite)
