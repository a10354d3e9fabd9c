package sparkplug

import (
	"hash/maphash"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

// model is what an edge node's births have declared.
type model struct {
	sources     map[string]*source // by device id; the node's own is under ""
	aliases     map[uint64]bool
	definitions map[string]definition
	// lost are the devices that have died, and folded all the ids, by their lower case.
	lost   map[string]bool
	folded map[string]string
}

// source is the metrics of one birth.
type source struct {
	byName  map[string]*declared
	byAlias map[uint64]*declared
	at      time.Duration
	// shaky is set when two births that a host was sent differ, as its commands may follow either.
	shaky bool
}

type declared struct {
	dataType sp.DataType
	aliased  bool
	last     reading
}

// reading stands for a value, in a fixed size.
type reading struct {
	kind       sp.Kind
	bits, hash uint64
}

// definition is the names of a template's members and parameters.
type definition struct{ members, parameters map[string]bool }

func newModel(earlier *model, metrics []sp.Metric) *model {
	m := &model{
		sources: map[string]*source{}, aliases: map[uint64]bool{}, definitions: map[string]definition{},
		lost: map[string]bool{}, folded: map[string]string{},
	}
	if earlier != nil && len(earlier.lost) < maxKept {
		m.lost = earlier.lost
	}
	for i := range metrics {
		// One whose flag is wrong has been charged with that, and still counts.
		if t := metrics[i].Value.Template; t != nil && (t.IsDefinition.V || !t.Ref.Set) {
			d := definition{map[string]bool{}, map[string]bool{}}
			for _, member := range t.Metrics {
				d.members[strings.Clone(member.Name.V)] = true
			}
			for _, p := range t.Parameters {
				d.parameters[strings.Clone(p.Name.V)] = true
			}
			m.definitions[strings.Clone(metrics[i].Name.V)] = d
		}
	}
	return m
}

// lose notes a device's death, which frees its aliases.
func (m *model) lose(device string) {
	if m.sources[device] != nil && device != "" {
		m.free(device)
		m.lost[strings.Clone(device)] = true
	}
}

func (m *model) free(device string) {
	if old := m.sources[device]; old != nil && !m.lost[device] {
		for alias := range old.byAlias {
			delete(m.aliases, alias)
		}
	}
}

func newSource(metrics []sp.Metric, at time.Duration) *source {
	s := &source{byName: make(map[string]*declared, len(metrics)), byAlias: map[uint64]*declared{}, at: at}
	all := make([]declared, len(metrics))
	for i := range metrics {
		m, d := &metrics[i], &all[i]
		d.dataType, d.aliased = m.Type.V, m.Alias.Set
		d.update(m)
		if m.Name.Set {
			s.byName[strings.Clone(m.Name.V)] = d
		}
		if m.Alias.Set {
			s.byAlias[m.Alias.V] = d
		}
	}
	return s
}

var hashSeed = maphash.MakeSeed()

// update takes a reported value, and says whether it may be news. Whatever is hard to compare is.
func (d *declared) update(m *sp.Metric) bool {
	if m.IsHistorical.V {
		return true
	}
	now, last := reading{kind: m.Value.Kind, bits: m.Value.Bits}, d.last
	if m.Value.Data != "" {
		now.hash = maphash.String(hashSeed, m.Value.Data)
	}
	d.last = now
	return now != last || now.kind > sp.BytesValue || m.Properties != nil || m.MetaData != nil
}

// declare adds a birth to the model.
func (f *flow) declare(m *rules.Message) {
	model, metrics, device := f.model, m.Payload.Metrics, strings.Clone(m.Device)
	if model.sources[device] == nil && !f.keep(1+len(metrics)) {
		return
	}
	if device != "" {
		lower := strings.ToLower(device)
		if other, met := model.folded[lower]; f.Breaks(rules.DistinctIDs, !met || other == device) {
			f.Fail(rules.DistinctIDs, "device id", "there are both %s and %s", codec.Brief(other), codec.Brief(device))
		}
		model.folded[lower] = device
	}
	model.free(device)
	delete(model.lost, device)
	model.sources[device] = newSource(metrics, f.event.At)

	// A birth may hold several values of one metric.
	names, owners := make(map[string]string, len(metrics)), map[uint64]string{}
	for i := range metrics {
		metric := &metrics[i]
		lower := strings.ToLower(metric.Name.V)
		other, met := names[lower]
		f.CheckMetric(rules.DistinctNames, !met || other == metric.Name.V, metric, "another's name differs from it only in case")
		if names[lower] = metric.Name.V; metric.Alias.Set {
			owner, again := owners[metric.Alias.V]
			f.CheckMetric(rules.AliasUnique, !model.aliases[metric.Alias.V] || again && owner == metric.Name.V, metric, "another metric has its alias")
			model.aliases[metric.Alias.V], owners[metric.Alias.V] = true, metric.Name.V
		}
		f.instances(metric, true)
	}
}

// lookUp judges a metric of data or of a command against its birth, and returns its declaration, or nil.
func (f *flow) lookUp(s *source, m *sp.Metric, of *rules.TypeRules) *declared {
	d := s.byAlias[m.Alias.V]
	if !m.Alias.Set {
		d = s.byName[m.Name.V]
	}
	if !m.Alias.Set && !m.Name.Set || !f.CheckMetric(of.Declared, d != nil, m, "the birth does not have it") {
		return nil
	}
	if d.aliased && m.Name.V != sp.Rebirth {
		f.CheckMetric(rules.AliasAlone, m.Alias.Set, m, "it goes by name, and its birth gave it an alias")
	}
	// Data may change only a metric's properties.
	if m.Value.Kind != sp.NoValue || m.Properties == nil && m.MetaData == nil {
		f.CheckValue(of.Values, m, d.dataType)
	}
	return d
}

// instances holds the template instances in a metric to their definitions. One within a definition need not be complete.
func (f *flow) instances(m *sp.Metric, complete bool) {
	t := m.Value.Template
	if t == nil {
		return
	}
	for i := range t.Metrics {
		f.instances(&t.Metrics[i], complete && !t.IsDefinition.V)
	}
	if t.IsDefinition.V || !t.Ref.Set {
		return
	}
	d, defined := f.model.definitions[t.Ref.V]
	if !f.CheckMetric(rules.InstanceDefined, defined, m, "the NBIRTH does not define its template_ref") {
		return
	}
	present := map[string]bool{}
	for i := range t.Metrics {
		if member := &t.Metrics[i]; member.Name.Set && f.CheckMetric(rules.MembersDefined, d.members[member.Name.V], member, "its template's definition lacks it") {
			present[member.Name.V] = true
		}
	}
	if complete && f.Breaks(rules.MembersComplete, len(present) == len(d.members)) {
		f.Fail(rules.MembersComplete, "metric "+m.Label(), "it has %d of the %d members", len(present), len(d.members))
	}
	for _, p := range t.Parameters {
		f.CheckMetric(rules.ParametersDefined, !p.Name.Set || d.parameters[p.Name.V], m, "it has a parameter that its definition lacks")
	}
}
