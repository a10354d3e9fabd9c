package amqp10_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs/amqp10"
	"github.com/mqdrill/mqdrill/specs/internal/historytest"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

func TestNothingIsOwedToTheLinkThatFoundItUndeliverable(t *testing.T) {
	o := spectest.Run(historytest.Parse(t, amqp10.Suite, `ann connects prefetch=1; ann withholds; ann subscribes; ann publishes; ann rejects discard modified=undeliverable;
		bob connects; bob withholds; bob subscribes; bob waits seconds=1; bob is-cut`))
	if o.Verdict != reports.Pass {
		t.Error(spectest.Explain(o))
	}
}

// Each history passes against the sound reference, and names the right rule under a defect.
func TestHistoriesNameTheRule(t *testing.T) {
	const holding = "connects resumable; withholds; subscribes; publishes count=3; "
	for _, c := range []struct{ defect, rule, steps string }{
		{"requires-sasl-silently", "2.2-11", "connects open=after-other-layer"},
		{"denies-extended-header", "5.3.1-4", "connects encoding=sasl-extended"},
		{"drops-pipelined", "2.4.2-1", "connects open=pipelined"},
		{"no-decimals", "1.2-3", "connects encoding=typed"},
		{"no-close", "2.4.3-1", "connects; disconnects closing=awaited"},
		{"objects-to-close-channel", "2.4.3-4", "connects; disconnects closing=other-channel"},
		{"never-says-closed", "2.6.6-1", "connects; publishes; disconnects closing=links-first"},
		{"never-beats", "2.4.5-2", "connects heart-beats; waits seconds=3"},
		{"beats-late", "2.4.5-9", "connects heart-beats; waits seconds=3"},
		{"one-channel", "2.5.1-1", "connects; subscribes session=own"},
		{"incoming-id-stands-still", "2.5.6-3", "connects; publishes; echoes state=session"},
		{"ignores-echo", "2.7.4-10", "connects; subscribes; publishes stopped"},
		{"echoes-echo", "2.7.4-11", "connects; publishes; echoes state=links"},
		{"ignores-drain", "2.6.7-7", "connects; subscribes; drains"},
		{"names-ignore-direction", "2.6.1-1", "connects shared-names; subscribes; publishes"},
		{"signed-counts", "2.6.7-8", "connects high-numbers; publishes"},
		{"signed-counts", "3.3-3", "connects high-numbers encoding=wide; publishes"},
		{"echoes-source", "2.6.3-4", "connects; subscribes source=filtered"},
		{"never-settles", "2.7.5-9", "connects; publishes"},
		{"always-settles", "2.7.5-10", "connects; publishes second"},
		{"changes-its-outcome", "2.7.5-12", "connects; subscribes second; publishes"},
		{"ignores-last", "2.7.6-3", "connects; withholds; subscribes cumulative; publishes count=3; acknowledges"},
		{"ignores-undeliverable", "3.4.5-2", holding + "rejects discard modified=undeliverable"},
		{"ignores-new-annotations", "3.4.5-3", holding + "rejects failed modified=annotations"},
		{"lists-nothing", "2.6.3-3", holding + "acknowledges count=1 suspended=plain"},
		{"reads-no-map", "2.6.13-3", holding + "acknowledges suspended=plain"},
		{"lists-accepted", "3.4.6-6", holding + "rejects suspended=with-stranger"},
		{"maps-always-complete", "2.7.3-8", holding + "publishes suspended=incomplete"},
		{"ignores-resume", "2.6.13-1", "connects; publishes resumed=unheard"},
		{"maps-never-complete", "2.6.13-2", "connects; publishes resumed=forgotten"},
		{"keeps-aborted-resumes", "3.4.6-7", "connects; publishes resumed=given-up"},
		{"keeps-last-frame", "2.6.14-3", "connects; publishes in-pieces"},
		{"appends-resent-data", "3.4.6-2", "connects; publishes resumed=half-sent"},
		{"copies-again", "3.5.2-2", "connects; browses; publishes count=2"},
		{"hides-dynamic-target", "3.5.4-2", "connects; makes-node as=source; makes-node as=target"},
		{"re-encodes", "3.2-3", "connects; publishes typed=uint"},
		{"accepts-declare", "4.2-4", "connects; begins"},
	} {
		spec := historytest.Parse(t, amqp10.Suite, "ann "+strings.ReplaceAll(c.steps, "; ", "; ann "))
		if o := spectest.Run(spec); o.Verdict != reports.Pass {
			t.Errorf("%s, against the sound reference: %s", c.steps, spectest.Explain(o))
		}
		o := spectest.Run(spec, c.defect)
		if !slices.ContainsFunc(o.Failures, func(f reports.Failure) bool { return f.Requirement == "AMQP10-"+c.rule }) {
			t.Errorf("%s, under %s, want %s: %s", c.steps, c.defect, c.rule, spectest.Explain(o))
		}
	}
}
