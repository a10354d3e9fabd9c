package jt808

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/jt808"
)

// parameters are a terminal's, of the type DWORD.
type parameters map[jt808.ParameterID]uint32

func (v parameters) ids() []jt808.ParameterID { return slices.Sorted(maps.Keys(v)) }

func (v parameters) seconds(id jt808.ParameterID) time.Duration {
	return time.Duration(min(v[id], 1<<20)) * time.Second
}

func (v parameters) setting() *jt808.SetParameters {
	set := &jt808.SetParameters{}
	for _, id := range v.ids() {
		set.Parameters = append(set.Parameters, jt808.DWord(id, v[id]))
	}
	return set
}

// parseParameters reads parameters as a profile states them: "0x0001=30 0x0029=20".
func parseParameters(text string) (parameters, error) {
	stated := parameters{}
	for word := range strings.FieldsSeq(text) {
		name, number, _ := strings.Cut(word, "=")
		digits, isHex := strings.CutPrefix(name, "0x")
		id, idErr := strconv.ParseUint(digits, 16, 32)
		value, valueErr := strconv.ParseUint(number, 10, 32)
		if !isHex || idErr != nil || valueErr != nil {
			return nil, errors.New("parameters such as 0x0001=30, with spaces between them")
		}
		stated[jt808.ParameterID(id)] = uint32(value)
	}
	return stated, nil
}

// tryCommand is [peer.request] for a command that a spec can do without. A terminal that has ignored one is sent no other.
func (p *peer) tryCommand(body jt808.Body) (answer message, ok bool) {
	if p.s.ignoresCommands {
		return answer, false
	}
	answer, ok = p.request(p.compose(body))
	if !ok {
		p.excuseGarbled()
		p.s.Assume(!p.Ended(), "an answer to "+body.ID().String(), "%s", p.Silence())
		p.s.Step("the terminal ignores our commands, so it is judged on what it sends by itself")
		p.s.ignoresCommands = true
	}
	return answer, ok
}

// read returns those of some parameters that the terminal has. If it does not answer, the profile has to state them.
func (p *peer) read(ids ...jt808.ParameterID) parameters {
	answer, answered := p.tryCommand(&jt808.QueryParameters{IDs: ids})
	if !answered {
		stated, _ := parseParameters(p.s.Need(statedParameters)) // checked when the profile was read
		maps.DeleteFunc(stated, func(id jt808.ParameterID, _ uint32) bool { return !slices.Contains(ids, id) })
		return stated
	}
	found := parameters{}
	answer = p.beyondReceipt(answer, jt808.IDParametersResponse)
	if r, ok := answer.Body.(*jt808.ParametersResponse); ok {
		for _, item := range r.Parameters {
			if slices.Contains(ids, item.ID) {
				found[item.ID] = item.Number()
			}
		}
	}
	return found
}

// tune returns some parameters as they were and as they are, after setting them if
// the profile permits. The terminal must have those that are needed.
func (p *peer) tune(wishes parameters, needed ...jt808.ParameterID) (before, now parameters) {
	before = p.read(wishes.ids()...)
	for _, id := range needed {
		_, has := before[id]
		p.s.Assume(has, fmt.Sprintf("the terminal's parameter 0x%04x", id), "it does not report it")
	}
	if !p.s.Values.On(configure) || p.s.ignoresCommands {
		return before, before
	}
	maps.DeleteFunc(wishes, func(id jt808.ParameterID, _ uint32) bool { _, has := before[id]; return !has })
	p.s.restoreLater(before)
	p.prepare(wishes.setting())
	return before, p.read(wishes.ids()...)
}

func (s *session) restoreLater(before parameters) {
	s.Defer(func() {
		if !s.Target.Physical() && !s.Target.Reference {
			return // the command that was the terminal has ended
		}
		p := s.latest
		for range 3 { // the terminal may have left this connection, and over UDP the next too
			if p.tryRestore(before) {
				return
			}
			p = s.device()
		}
		s.Inconclusive("the terminal did not take back its parameters %v", before)
	})
}

// tryRestore reports whether the terminal has its old parameters again. One that declines settings has never lost them.
func (p *peer) tryRestore(before parameters) bool {
	p.holds = nil
	if !p.online || p.Ended() {
		return false
	}
	answer, ok := p.request(p.compose(before.setting()))
	return ok && (succeeded(answer) || maps.Equal(p.read(before.ids()...), before))
}

// skipIfTooLong skips a spec that the terminal's own timers would make too long.
func (s *session) skipIfTooLong(d time.Duration) {
	if d > longestWait {
		s.Need(configure)
		s.Skip("shorten the terminal's timers, which it does not let us set: the spec would take %v", d)
	}
}

const longestWait = 5 * time.Minute

// timerError is the error allowed in a period that a terminal counts in whole seconds.
func (s *session) timerError(period time.Duration) time.Duration {
	return s.Slack() + time.Second + period/20
}

// expectPeriodic requires three messages, at most a period apart. The first may still follow the old period.
func (p *peer) expectPeriodic(what string, old, period time.Duration, wanted match) {
	s := p.s
	if period == 0 {
		s.Skip("give the terminal an interval other than 0 for a %s", what)
	}
	s.skipIfTooLong(3 * period)
	p.drain()
	for i, wait := range []time.Duration{min(old, longestWait) + period, period, period} {
		wait += s.timerError(wait)
		if len(p.collect(i+1, wait, wanted)) > i || len(p.collect(i+1, s.Slack(), wanted)) > i {
			continue
		}
		p.excuseGarbled()
		s.Assume(!p.Ended() && (i > 0 || old <= longestWait), "a "+what, "%s", p.Silence())
		s.Fail("a "+what+" each "+period.String(), "none in %v", wait)
	}
}

// expectPeriodicReports sees three reports come in time, and returns their period.
// Which interval applies depends on the vehicle's state, so the longest counts.
func (p *peer) expectPeriodicReports() time.Duration {
	intervals := []jt808.ParameterID{jt808.ReportInterval, jt808.NoDriverInterval, jt808.AsleepInterval, jt808.AlarmInterval}
	wishes := parameters{jt808.ReportStrategy: 0}
	for _, id := range intervals {
		wishes[id] = 5
	}
	before, now := p.tune(wishes, jt808.ReportInterval)
	if now[jt808.ReportStrategy] == 1 {
		p.s.Skip("have the terminal report by time (parameter 0x0020), or set fixtures.configure_terminal")
	}
	var old, period time.Duration
	for _, id := range intervals {
		old, period = max(old, before.seconds(id)), max(period, now.seconds(id))
	}
	p.expectPeriodic("location report", old, period, is(jt808.IDLocation, jt808.IDLocationBatch))
	return period
}
