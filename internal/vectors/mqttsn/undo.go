package mqttsn

import (
	"strings"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/vectors"
)

// Undo tidies up after the fuzzer. A clean connection ends a session that would not soon run out.
// A retained message may be on a topic that the case does not own, so none is sent.
func (Generator) Undo(env vectors.Env, packets [][]byte) (steps []vectors.Step, possible bool) {
	const soon = 10 // seconds
	var ids []string
	var lasts bool
	for _, packet := range packets {
		m, _ := sn.Parse(packet)
		if m.Retain && (m.Type == sn.PUBLISH || m.Type == sn.WILLTOPIC || m.Type == sn.WILLTOPICUPD) {
			return nil, false
		}
		if m.Type == sn.CONNECT {
			ids = append(ids, m.ClientID)
			lasts = lasts || !m.CleanSession
		}
		lasts = lasts || (m.Type == sn.CONNECT || m.Sleep) && (m.Duration == 0 || m.Duration > soon)
	}
	if !lasts {
		return nil, true
	}
	for _, id := range ids {
		if !strings.Contains(id, env.Prefix) {
			return nil, false
		}
		clean := sn.Message{Type: sn.CONNECT, CleanSession: true, ProtocolID: sn.ProtocolID, Duration: soon, ClientID: id}
		steps = append(steps, vectors.Step{Data: clean.Encode(), Await: true}, vectors.Step{Data: sn.Message{Type: sn.DISCONNECT}.Encode(), Await: true})
	}
	return steps, true
}
