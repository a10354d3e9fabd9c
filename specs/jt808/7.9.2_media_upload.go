package jt808

import (
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/jt808"
)

var _ = describe("7.9.2 Media upload", func() {
	spec("media/confirmed", "confirms a media upload", cites("JT808-7.9.2-1", "JT808-8.52-1"), func(s *session) {
		p := s.login()
		s.Judging("JT808-7.9.2-1")
		upload, mediaID := p.picture()
		answer := p.expectAnswer(upload)
		if answer.General() != nil && succeeded(answer) { // it may confirm each sub-package first
			answer = p.Expect("a media response, besides any general responses", p.concludes(upload))
		}
		s.naIfUploadDeclined(answer)
		s.Expect(answer).To(confirmMedia(mediaID))
	})

	spec("loss/media-package", "asks for the missing sub-package of a media upload", cites("JT808-7.9.2-1").CleanLink().Takes(5*time.Second), func(s *session) {
		p := s.login()
		upload, _ := p.picture()
		p.transmitWithoutSecond(upload)
		request := p.Expect("a request for sub-package 2", func(m message) bool { return asksForPackages(m) || p.concludes(upload)(m) })
		s.naIfUploadDeclined(request)
		s.Expect(request).To(askForSecondOf(upload))
		p.Expect("a confirmation, now that the upload is whole", isMediaConfirmation)
	})
})

// picture returns a media upload in three sub-packages.
func (p *peer) picture() (upload frames, mediaID uint32) {
	jpeg := slices.Concat([]byte{0xff, 0xd8}, make([]byte, 1200), []byte{0xff, 0xd9})
	mediaID = 1 + p.s.Rand.Uint32N(1<<30)
	return p.composeIn(512, &jt808.MediaUpload{Media: mediaID, Event: 1, Channel: 1, Position: p.s.location().Position, Data: jpeg}), mediaID
}

func isMediaConfirmation(m message) bool { return m.ID == jt808.IDMediaResponse && !asksForPackages(m) }

// concludes picks the platform's last word on an upload: its confirmation, or a refusal.
func (p *peer) concludes(upload frames) match {
	return func(m message) bool { return isMediaConfirmation(m) || p.answers(upload)(m) && !succeeded(m) }
}

func (s *session) naIfUploadDeclined(answer message) {
	if hasResult(answer, jt808.Unsupported, jt808.Failure) {
		s.NA("the platform does not take the upload: %s", answer)
	}
}

func confirmMedia(id uint32) matcher {
	return matcher{Acceptable: fmt.Sprint("a confirmation of the media ID ", id), Test: func(m message) (bool, string) {
		if r, ok := m.Body.(*jt808.MediaResponse); ok {
			return r.Media == id, fmt.Sprint("one of ", r.Media)
		}
		return false, m.String()
	}}
}
