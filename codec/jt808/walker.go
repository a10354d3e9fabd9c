package jt808

import (
	"fmt"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
)

// walker goes through the fields of a body in order, reading or writing them,
// so that each table of the standard is written down once.
type walker struct {
	edition Edition
	rule    string // the requirement that gives the body's layout

	writing bool
	out     []byte

	in      codec.Reader
	err     error // the first fault
	broken  bool  // the layout is wrong, and not only a value
	showing bool
	fields  []codec.Field
}

// refuse notes an illegal value in a body that is being read.
func (w *walker) refuse(rule, field, format string, args ...any) {
	if !w.writing && w.err == nil && w.in.Short == "" {
		w.err = codec.Errorf(rule, field, format, args...)
	}
}

// finish checks that the fields took exactly the bytes that were there.
func (w *walker) finish(what string) {
	switch {
	case w.broken:
	case w.in.Short != "":
		w.broken, w.err = true, codec.Errorf(w.rule, w.in.Short, "the %s ends before this field does", what)
	case len(w.in.Data) > 0:
		w.broken, w.err = true, codec.Errorf(w.rule, what, "%d bytes follow its last field", len(w.in.Data))
	}
}

func (w *walker) shows() bool { return w.showing && w.in.Short == "" }

func (w *walker) show(name, value string) {
	w.fields = append(w.fields, codec.Field{Name: name, Value: value})
}

// more says whether an optional field is there; present is the writer's answer.
func (w *walker) more(present bool) bool {
	if w.writing {
		return present
	}
	return len(w.in.Data) > 0
}

type unsigned interface{ ~uint8 | ~uint16 | ~uint32 }

// number is a BYTE, WORD or DWORD, of size bytes.
func number[T unsigned](w *walker, name string, size int, v *T) {
	if w.writing {
		for i := size - 1; i >= 0; i-- {
			w.out = append(w.out, byte(uint32(*v)>>(8*i)))
		}
		return
	}
	*v = T(bigEndian(w.in.Bytes(name, size)))
	if w.shows() {
		w.show(name, fmt.Sprint(*v))
	}
}

func bigEndian(b []byte) (n uint32) {
	for _, c := range b {
		n = n<<8 | uint32(c)
	}
	return n
}

// bits is a number that is shown in hex.
func bits[T unsigned](w *walker, name string, size int, v *T) {
	number(w, name, size, v)
	if w.shows() {
		w.fields[len(w.fields)-1].Value = fmt.Sprintf("0x%0*x", 2*size, uint32(*v))
	}
}

// length is a count or a length of size bytes; n is the writer's value.
func (w *walker) length(name string, size, n int) int {
	v := uint32(n)
	number(w, name, size, &v)
	return int(v)
}

// rest, as a size, takes all that is left of the body.
const rest = -1

func (w *walker) take(name string, size int) []byte {
	if size == rest {
		return w.in.Rest()
	}
	return w.in.Bytes(name, size)
}

func (w *walker) bytes(name string, size int, v *Bytes) {
	if w.writing {
		w.out = append(w.out, *v...)
		return
	}
	*v = w.take(name, size)
	if w.shows() {
		w.show(name, fmt.Sprintf("0x%x", []byte(*v)))
	}
}

func (w *walker) text(name string, size int, v *String) {
	if w.writing {
		w.out = append(w.out, *v...)
		return
	}
	*v = String(w.take(name, size))
	w.checkText(name, *v)
	if w.shows() {
		w.show(name, codec.Show(v.String()))
	}
}

func (w *walker) checkText(name string, s String) {
	if fault := s.fault(); fault != "" {
		w.refuse("JT808-4.2-2", name, "%s", fault)
	}
}

// padded is a BYTE[n] of text, filled up with NULs. Leading NULs stay in the value.
func (w *walker) padded(name string, size int, v *String) {
	if w.writing {
		w.out = append(w.out, make([]byte, size)...)
		copy(w.out[len(w.out)-size:], *v)
		return
	}
	*v = String(strings.TrimRight(string(w.in.Bytes(name, size)), "\x00"))
	if w.shows() {
		w.show(name, codec.Show(v.String()))
	}
}

func (w *walker) time(name string, v *Time) {
	if w.writing {
		w.out = append(w.out, v[:]...)
		return
	}
	copy(v[:], w.in.Bytes(name, len(v)))
	if !isBCD(v[:]) {
		w.refuse("JT808-4.2-1", name, "%s is not decimal digits", *v)
	}
	if w.shows() {
		w.show(name, v.String())
	}
}

// list is n items, or as many as are left. It grows only as items are read.
func list[T any](w *walker, name string, n int, items *[]T, each func(*T, *walker)) {
	if w.writing {
		for i := range *items {
			each(&(*items)[i], w)
		}
		return
	}
	for i := 0; w.in.Short == "" && (i < n || n == rest && len(w.in.Data) > 0); i++ {
		var zero T
		*items = append(*items, zero)
		outer := w.fields
		w.fields = nil
		each(&(*items)[i], w)
		if w.showing {
			w.fields = append(outer, codec.Field{Name: name, Fields: w.fields})
		}
	}
}

// sized is a WORD length and the fields that fill it.
func (w *walker) sized(name string, fields func(*walker)) {
	start := len(w.out)
	n := w.length(name+" length", 2, 0)
	if w.writing {
		fields(w)
		n = len(w.out) - start - 2
		w.out[start], w.out[start+1] = byte(n>>8), byte(n)
		return
	}
	inner := w.in.Bytes(name, n)
	if outer := w.in; outer.Short == "" {
		w.in = codec.Reader{Data: inner}
		fields(w)
		w.finish(name)
		w.in = outer
	}
}
