package coap

import (
	"fmt"
	"time"
)

// Block is the value of a Block1 or Block2 option (RFC 7959, 2.2).
type Block struct {
	Num  uint32
	More bool
	SZX  uint8 // the block holds 16<<SZX bytes
}

// The size exponents with a meaning of their own.
const (
	MaxSZX = 6 // 1,024 bytes
	BERT   = 7 // on a stream, several blocks of 1,024 bytes (RFC 8323, 6); otherwise reserved
)

// Size returns the block size in bytes.
func (b Block) Size() int { return 16 << min(b.SZX, MaxSZX) }

// Offset returns where in the body the block starts.
func (b Block) Offset() int { return int(b.Num) * b.Size() }

// Filled reports whether n bytes of payload are right for a block that is not the last.
func (b Block) Filled(n int) bool {
	return n == b.Size() || b.SZX == BERT && n > 0 && n%b.Size() == 0
}

// BlockAt returns the block of this size that starts at offset.
func BlockAt(offset int, szx uint8) Block {
	b := Block{SZX: szx}
	b.Num = uint32(offset / b.Size())
	return b
}

// Cut returns the block's part of body, and the block with More set to match.
func (b Block) Cut(body []byte) (Block, []byte) {
	start, end := min(b.Offset(), len(body)), min(b.Offset()+b.Size(), len(body))
	b.More = end < len(body)
	return b, body[start:end]
}

// String writes the block as the standards do: number, more flag and size.
func (b Block) String() string {
	more := 0
	if b.More {
		more = 1
	}
	if b.SZX == BERT {
		return fmt.Sprintf("%d/%d/BERT", b.Num, more)
	}
	return fmt.Sprintf("%d/%d/%d", b.Num, more, b.Size())
}

// Block returns the option with a block as its value.
func (n Number) Block(b Block) Option {
	v := b.Num<<4 | uint32(b.SZX&7)
	if b.More {
		v |= 8
	}
	return n.Uint(v)
}

// Block reads the value as a block.
func (o Option) Block() Block {
	v := o.Uint()
	return Block{Num: v >> 4, More: v&8 != 0, SZX: uint8(v & 7)}
}

// Block returns the first value of an option as a block.
func (os Options) Block(n Number) (Block, bool) {
	v, ok := os.Get(n)
	return Option{Value: v}.Block(), ok
}

// Fresher reports whether a notification numbered next, which arrives some time
// after the one numbered last, was also sent after it (RFC 7641, 3.4).
func Fresher(last, next uint32, after time.Duration) bool {
	const half = 1 << 23
	return last < next && next-last < half || last > next && last-next > half || after > 128*time.Second
}
