package lwm2m

import "github.com/mqdrill/mqdrill/specs/internal/secure"

var _ = secure.AddDTLSSpecs(secure.AddCertificateSpecs(Suite), secure.CoAPLogin)
