package certify

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

// clusterOnly marks what one node alone does not show.
const clusterOnly = "only across the cluster's nodes: one node alone passes"

// recheckOnOneNode runs the specs that went wrong on a cluster again, on its first node alone.
func (s *scheduler) recheckOnOneNode() {
	for _, t := range s.tasks {
		if t.wrongOnCluster && !t.lost {
			t.wrongOnCluster, t.failedInCompany, t.recheck, t.oneNode, t.alone = false, false, true, true, t.spec.Exclusive
			s.queue = append(s.queue, t)
		}
	}
}

func wrongOnCluster(o *specs.Outcome) bool {
	return len(o.Target.Nodes) > 1 && (o.Verdict == reports.Fail || o.Verdict == reports.Warn || o.Verdict == reports.Inconclusive)
}

func (s *scheduler) reportCluster() {
	var ids []string
	for _, t := range s.tasks {
		if !t.passedOnOneNode || t.result == nil || t.crashed {
			continue
		}
		ids = append(ids, t.spec.ID)
		t.result.Message += " (" + clusterOnly + ")"
		for i := range t.result.Failures {
			t.result.Failures[i].Seen += " (" + clusterOnly + ")"
		}
	}
	if len(ids) > 0 {
		s.note("%s went wrong %s: %s", words.Count(len(ids), "spec"), clusterOnly, someOf(ids))
	}
}

// timeRoutes measures, for each cluster, how long after a subscription on one node a message from the next reaches it.
func (r *run) timeRoutes(ctx context.Context, clusters []*specs.Target) {
	for _, t := range clusters {
		reference := t.Suite.Reference
		if reference.NewDevice == nil || reference.Device.Bridge != nil || t.Datagram() || len(t.Nodes) < 2 {
			continue
		}
		outcomes := make([]*specs.Outcome, len(t.Nodes))
		var all sync.WaitGroup
		for i, to := range t.Nodes {
			from := t.Nodes[(i+1)%len(t.Nodes)]
			spec := &specs.Spec{Suite: t.Suite, ID: "route", Side: t.Side, Body: func(s *specs.Session) { timeRoute(s, from, to) }}
			all.Go(func() { outcomes[i] = specs.Job{Spec: spec, Target: t, Prefix: r.prefix, Try: i}.Run(ctx) })
		}
		all.Wait()
		var slowest time.Duration
		var failed error
		for _, o := range outcomes {
			took, _ := time.ParseDuration(o.Facts[routeFact])
			slowest, failed = max(slowest, took), cmp.Or(failed, o.Err())
		}
		switch settle := t.Values.Duration(profiles.Settle); {
		case ctx.Err() != nil:
		case failed != nil:
			r.note("%s: the time that routes take to spread is not known: %v", t.Suite.Name, failed)
		case slowest == 0:
			r.note("%s: each subscription was in force on the next node as soon as it was granted", t.Suite.Name)
		default:
			r.note("%s: a subscription took up to %v to be in force on the next node, and timing.settle allows %v", t.Suite.Name, slowest, settle)
		}
	}
}

const routeFact = "route"

// timeRoute publishes again and again from the moment that a subscription is granted, and learns when the first message to arrive was sent.
func timeRoute(s *specs.Session, from, to *specs.Target) {
	const pause = 10 * time.Millisecond
	device := func(node *specs.Target, label string, onMessage func(sim.Message)) sim.Device {
		env, up := node.Env(s.Clock, s.Rand), false
		env.Login.ClientID = s.Name(label)
		d := node.Suite.Reference.NewDevice(env, s.EndDialer(node, label, func(*netem.Conn) {}), sim.DeviceConfig{
			OnState: func(down error) { up = up || down == nil }, OnMessage: onMessage,
		})
		s.Defer(func() {
			d.Close()
			s.Sleep(s.Quiet() / 10)
		})
		s.Assume(s.Await(func() bool { return up }), "a login at "+node.URL, "none")
		return d
	}
	topic := strings.TrimSuffix(cmp.Or(s.Target.Profile.Fixtures[profiles.TopicPrefix.Key].Text, profiles.TopicPrefix.Default), "/") + "/" + s.Name("")
	first, granted := -1, false
	publisher := device(from, "pub", nil)
	subscriber := device(to, "sub", func(m sim.Message) {
		if n, err := strconv.Atoi(string(m.Payload)); err == nil && (first < 0 || n < first) {
			first = n
		}
	})
	subscriber.Subscribe(topic, 0, func(err error) { granted = err == nil })
	s.Assume(s.Await(func() bool { return granted }), "a subscription at "+to.URL, "none")
	began, limit := s.Now(), min(s.Patience(), 5*time.Second)+s.Values.Duration(profiles.Settle)
	for sent := time.Duration(0); first < 0; sent = s.Now() - began {
		if sent > limit {
			s.Inconclusive("no message crossed from %s to %s in %v", from.URL, to.URL, limit)
		}
		publisher.Publish(sim.Message{Topic: topic, Payload: fmt.Append(nil, sent.Milliseconds())}, nil)
		s.Wait(pause, func() bool { return first >= 0 })
	}
	s.Learn(routeFact, (time.Duration(first) * time.Millisecond).String())
}
