package jt808

import (
	"github.com/mqdrill/mqdrill/codec/jt808"
)

var _ = describe("7.3.4 Alarms", func() {
	clientSpec("terminal/alarm/cleared", "clears the emergency alarm once it is answered", cites("JT808-8.21-8").Does("alarm"), func(s *session) {
		p := s.device()
		alarm := p.messageOrSkip("raised the emergency alarm", isEmergency)
		// The text does not say which answer is meant, so the terminal gets these two besides the general response.
		p.send(&jt808.PlatformResponse{Serial: alarm.Serial, To: alarm.ID, Result: jt808.AlarmHandled})
		p.prepare(&jt808.ConfirmAlarm{Types: jt808.AlarmEmergency})
		end := s.Now() + s.Patience()
		for p.locate().Alarm&jt808.AlarmEmergency != 0 {
			s.Require(s.Now() < end, "a location without the alarm", "the flag is still set after %v", s.Patience())
			s.Sleep(3 * s.Quiet())
		}
	})
})
