package application

import (
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/specs"
)

// Trial is one run of a spec or a history. It keeps account of what each side owes the other.
type Trial[S Server] struct {
	*specs.Session
	protocol *Protocol[S]
	server   S

	subscribed bool
	due        []due
	payloads   int // how many have been made up

	calls     []*publishCall
	arrived   []*publishCall // those whose messages have come
	published []Publication  // without the copies that the client sent again
	// withholds leaves the client's messages unanswered until a step answers them.
	withholds bool
}

// accept takes the client's connection.
func (t *Trial[S]) accept() { t.server = t.protocol.Accept(t.Session) }

// awaitOwed waits while something is owed under a requirement. The client's messages are served meanwhile.
func (t *Trial[S]) awaitOwed(requirement string, left func() int) {
	id := within(t.Target.Suite, requirement)[0]
	t.AwaitOwed(func() (string, int) {
		t.serve()
		n := left()
		if n <= 0 || t.Exited() {
			return "", 0
		}
		return id, -n
	})
}

// GetSuccess waits until the application has been told that a call has succeeded.
func GetSuccess(s *specs.Session, call *adapter.Call) {
	s.Await(func() bool { return call.Answered() || s.Exited() })
	if call.Failed {
		s.Idle("carried out its application's %s", call.Do)
	}
	s.Assume(call.Done, "the application to be told that its "+call.Do+" has succeeded", "it was told %s", told(call))
}

// told words what became of a call.
func told(call *adapter.Call) string {
	switch {
	case call.Done:
		return "that it had succeeded"
	case call.Failed:
		return "that it had failed"
	}
	return "nothing"
}

// Connect returns an action's commands: a connect with these options, and then the others.
func Connect(options adapter.Connection, then ...adapter.Command) []adapter.Command {
	return append([]adapter.Command{{Do: adapter.Connect, Connection: &options}}, then...)
}

// Command returns a call about a topic. Only a publish has a payload.
func Command(do, topic string, qos uint8, payload string) adapter.Command {
	return adapter.Command{Do: do, Message: &adapter.Message{Topic: topic, QoS: qos, Payload: []byte(payload)}}
}
