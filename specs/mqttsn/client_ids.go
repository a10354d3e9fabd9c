package mqttsn

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/specs"
)

// A gateway may have room for only a few client ids, and never forget one. So the specs and hellos of a run take turns with a pool of them.
const (
	idsPerSpec    = 3
	idsForHellos  = 4 // which specs leave free, as a run asks for hellos beside them
	longIDs       = 2 // outside the pool, of 23 characters
	longestPrefix = 16
	smallestPool  = idsPerSpec + idsForHellos
)

// pool is the client ids that we use on one gateway.
type pool struct {
	prefix     string
	introduced atomic.Bool
	turns      sync.Map // what a history has that only one can at a time

	mu              sync.Mutex
	size            int // how many may be in use at once
	reserved        int
	reservedBySpecs int
	ids             []pooledID
	lastAnswer      time.Time // to any CONNECT
}

type pooledID struct {
	name                       string
	forHellos, inUse, answered bool
}

var pools = struct {
	sync.Mutex
	byGateway map[string]*pool
}{byGateway: map[string]*pool{}}

func poolSize(values specs.Values) int { return int(values.Number(clientIDCount)) - longIDs }

// mostSpecs is how many specs the pool has room for at once.
func mostSpecs(t *specs.Target) int { return (poolSize(t.Values) - idsForHellos) / idsPerSpec }

func (s *session) pool() *pool {
	prefix, size := s.Values.Text(clientIDPrefix), poolSize(s.Values)
	fresh := &pool{prefix: cmp.Or(prefix, s.Name("")), size: size}
	for i := range size {
		fresh.ids = append(fresh.ids, pooledID{name: fmt.Sprint(fresh.prefix, "c", i), forHellos: i < idsForHellos})
	}
	if s.Target.Reference { // each spec has a gateway of its own
		return fresh
	}
	pools.Lock()
	defer pools.Unlock()
	gateway := fmt.Sprintf("%s %s %d", s.Target.URL, prefix, size)
	pools.byGateway[gateway] = cmp.Or(pools.byGateway[gateway], fresh)
	return pools.byGateway[gateway]
}

// longID returns an id of 23 characters that ends in last.
func (p *pool) longID(last string) string {
	return (p.prefix + strings.Repeat("0", sn.MaxClientID))[:sn.MaxClientID-1] + last
}

// pause is how long a session waits before it asks the pool again.
const pause = 20 * time.Millisecond

// takeTurn waits a while until no other session has something, and reports whether that came about.
// It is given back after the clean-up that is arranged from now on.
func (s *session) takeTurn(thing string) bool {
	turns := &s.pool().turns
	for start := s.Now(); s.Now()-start < s.brief(); s.Sleep(pause) {
		if _, taken := turns.LoadOrStore(thing, true); !taken {
			s.Defer(func() { turns.Delete(thing) })
			return true
		}
	}
	return false
}

// reservation is a session's share of the pool. It is made whole before the first id is taken, so no two sessions wait for each other.
type reservation struct {
	*pool
	s     *session
	count int
	taken []int
}

// reserveClientIDs waits until the pool has ids to spare, and gives them back after the session's other clean-up.
func (s *session) reserveClientIDs(count int) {
	r := &reservation{pool: s.pool(), s: s, count: count}
	for start := s.Now(); !r.reserve(); {
		if r.bySpec() == 0 && s.Now()-start > s.Patience() { // a hello has to end promptly
			s.Inconclusive("all of our client ids are in use")
		}
		s.Sleep(pause)
	}
	s.clientIDs = r
	s.Defer(r.release)
}

func (s *session) takeClientID() string {
	if len(s.Target.Profile.Limits.ClientIDPool) > 0 {
		s.clients++
		return s.ClientID(fmt.Sprint(s.clients))
	}
	if s.clientIDs == nil {
		s.reserveClientIDs(idsPerSpec)
	}
	return s.clientIDs.take()
}

// bySpec is how much of the reservation counts against the share of specs. A hello reserves one id.
func (r *reservation) bySpec() int {
	if r.count == 1 {
		return 0
	}
	return r.count
}

func (r *reservation) reserve() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reserved+r.count > r.size || r.bySpec() > 0 && r.reservedBySpecs+r.count > r.size-idsForHellos {
		return false
	}
	r.reserved += r.count
	r.reservedBySpecs += r.bySpec()
	return true
}

// take prefers an id that the gateway knows. A spec takes one of the hellos' only if there is no other.
func (r *reservation) take() string {
	if len(r.taken) == r.count {
		panic("mqttsn: a spec takes more client ids than it has reserved")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	free := func(id pooledID) bool { return !id.inUse }
	fitting := func(id pooledID) bool { return free(id) && (!id.forHellos || r.bySpec() == 0) }
	known := func(id pooledID) bool { return fitting(id) && id.answered }
	i := -1
	for _, wanted := range []func(pooledID) bool{known, fitting, free} {
		if i < 0 {
			i = slices.IndexFunc(r.ids, wanted)
		}
	}
	r.ids[i].inUse, r.taken = true, append(r.taken, i)
	return r.ids[i].name
}

// introduceHelloIDs connects once with each id of the hellos, before specs can fill
// the gateway's table. A run would take a hello that is ignored for an outage.
func (s *session) introduceHelloIDs() {
	r := s.clientIDs
	if s.Target.Reference || r.introduced.Swap(true) {
		return
	}
	for i := range idsForHellos {
		if slices.Contains(r.taken, i) {
			continue
		}
		p := s.dial("hello")
		p.clientID = r.ids[i].name
		if _, ok := p.requestWithin(s.Quiet(), p.cleanConnect()); ok {
			r.learn(p.clientID, true)
			p.requestWithin(s.Quiet(), disconnect)
		}
	}
}

func (r *reservation) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, i := range r.taken {
		r.ids[i].inUse = false
	}
	r.reserved -= r.count
	r.reservedBySpecs -= r.bySpec()
}

// learn notes whether a CONNECT was answered. If the gateway ignores a new id while it answers
// those that it knows, its table is full: the pool shrinks to fit, and the spec is tried again.
func (r *reservation) learn(clientID string, answered bool) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.ids, func(id pooledID) bool { return id.name == clientID })
	switch {
	case i < 0:
	case answered:
		r.ids[i].answered, r.lastAnswer = true, r.s.Time()
	case !r.ids[i].answered && r.s.Time().Sub(r.lastAnswer) < r.s.Patience()/2:
		known := len(slices.DeleteFunc(slices.Clone(r.ids), func(id pooledID) bool { return !id.answered }))
		r.size = min(r.size, max(known, smallestPool))
		r.s.Busy("it ignores the CONNECT of a new client id after %d of ours; %s", known, fullTableAdvice)
	}
}

const fullTableAdvice = "if it remembers only so many client ids, restart it, and set fixtures.client_id_prefix so that every run uses the same ones"
