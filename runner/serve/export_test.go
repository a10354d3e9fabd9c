package serve

import "github.com/mqdrill/mqdrill/internal/sim/gateways"

// Server lets the tests look into the hub.
func (s *Service) Server() *gateways.Server { return s.server }

var Parse = parse
