package mangle

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/mqdrill/mqdrill/codec"
)

// Exercise runs any bytes through every method of a format, and reports a
// breach of the format's contract: an error that names no rule, two decoders
// that disagree, or a packet that changes when it is decoded and encoded again.
func Exercise(f codec.Format, from codec.Side, data []byte) error {
	_, _ = f.Split(data, 0)
	f.Type(from, data)
	f.Recognise(from, data)
	f.Redact(from, bytes.Clone(data))

	_, shownErr := f.Dissect(from, data)
	once, err := f.Recode(from, data)
	if (err == nil) != (shownErr == nil) {
		return fmt.Errorf("dissecting and decoding disagree: %w", errors.Join(shownErr, err))
	}
	if err != nil {
		if codec.RuleOf(err) == "" && !errors.Is(err, codec.ErrLimit) {
			return fmt.Errorf("the error names no rule: %w", err)
		}
		return nil
	}
	twice, err := f.Recode(from, once)
	if err != nil {
		return fmt.Errorf("our own encoding %x is refused: %w", once, err)
	}
	if !bytes.Equal(once, twice) {
		return fmt.Errorf("%x is encoded again as %x", once, twice)
	}
	return nil
}
