package amqp10

import (
	"math"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
)

// Each function here handles one kind of field in all three of the walker's modes.

// next reads the constructor of the next field. It gives null for a field that is left out.
func (w *walker) next(name string) Code {
	w.field = name
	c := CodeNull
	if w.list.left > 0 {
		w.list.left--
		c = w.code()
	}
	w.list.null = c == CodeNull
	return c
}

// spent reports whether the list being read has no more items, so that optional fields can be passed over.
func (w *walker) spent() bool { return w.mode == reading && w.list.left == 0 }

// typed reports whether a field holds a value of type t, and skips any other.
func (w *walker) typed(c Code, t Type) bool {
	if c.Type() == t {
		return true
	}
	if c != CodeNull {
		w.mistyped(c, t.String())
	}
	return false
}

func (d *decoder) mistyped(c Code, want string) {
	d.flag("AMQP10-1.3.4-1", "has type %s, not %s", c.Type(), want)
	d.untyped(c)
}

// put makes way for the next field and returns set. Nulls are written only once a value follows them.
func (w *walker) put(set bool) bool {
	w.list.count++
	if set {
		for w.list.kept++; w.list.kept < w.list.count; w.list.kept++ {
			w.out = append(w.out, byte(CodeNull))
		}
	}
	return set
}

func (w *walker) note(name, value string) {
	w.shown = append(w.shown, codec.Field{Name: name, Value: value})
}

// mandatory refuses a null in the field just read.
func (w *walker) mandatory() {
	if w.mode == reading && w.list.null {
		w.flag("AMQP10-1.4-2", "is mandatory, and null")
	}
}

// refuse records that a field breaks a rule, if the walker is reading.
func (w *walker) refuse(broken bool, rule, field, reason string) {
	if broken && w.mode == reading {
		w.flagField(rule, field, reason)
	}
}

func (d *decoder) flagField(rule, field, reason string) {
	d.field = field
	d.flag(rule, "%s", reason)
}

type integer interface {
	~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int64
}

// optional is a number that may be null.
func optional[T integer](w *walker, name string, t Type, p *Opt[T]) {
	switch {
	case w.mode == reading:
		if c := w.next(name); w.typed(c, t) {
			*p = Some(T(w.bits(c)))
		}
	case w.mode == writing:
		if w.put(p.Set) {
			w.out = appendNumber(w.out, t, uint64(p.Value))
		}
	case p.Set:
		w.shown = append(w.shown, codec.Fieldf(name, "%v", p.Value))
	}
}

// number is a mandatory number.
func number[T integer](w *walker, name string, t Type, p *T) {
	o := Some(*p)
	optional(w, name, t, &o)
	if w.mode == reading {
		*p = o.Value
		w.mandatory()
	}
}

// defaulted is a number for which null means zero.
func defaulted[T integer](w *walker, name string, t Type, p *T) {
	o := Opt[T]{*p, *p != 0}
	optional(w, name, t, &o)
	if w.mode == reading {
		*p = o.Value
	}
}

// tristate is a boolean that may be null.
func tristate[T ~bool](w *walker, name string, p *Opt[T]) {
	switch {
	case w.mode == reading:
		if c := w.next(name); w.typed(c, TypeBoolean) {
			*p = Some(T(w.boolean(c)))
		}
	case w.mode == writing:
		if w.put(p.Set) {
			w.out = appendNumber(w.out, TypeBoolean, bit(bool(p.Value)))
		}
	case p.Set:
		w.shown = append(w.shown, codec.Fieldf(name, "%v", p.Value))
	}
}

// toggle is a boolean for which null means false.
func (w *walker) toggle(name string, p *bool) {
	o := Opt[bool]{*p, *p}
	tristate(w, name, &o)
	if w.mode == reading {
		*p = o.Value
	}
}

func (w *walker) role(p *Role) {
	o := Some(*p)
	tristate(w, "role", &o)
	if w.mode == reading {
		*p = o.Value
		w.mandatory()
	}
}

// text is a string or a symbol. Unless it is mandatory, the empty one stands for null.
func text[T ~string](w *walker, name string, short Code, mandatory bool, p *T) {
	switch set := mandatory || *p != ""; {
	case w.mode == reading:
		if c := w.next(name); w.typed(c, short.Type()) {
			*p = T(w.text(c))
		} else if mandatory {
			w.mandatory()
		}
	case w.mode == writing:
		if w.put(set) {
			w.out = appendVariable(w.out, short, *p)
		}
	case set:
		w.note(name, codec.Show(*p))
	}
}

func (w *walker) string(name string, p *string) { text(w, name, CodeStr8, false, p) }
func (w *walker) symbol(name string, p *Symbol) { text(w, name, CodeSym8, false, p) }

// binary is a binary, for which nil stands for null.
func (w *walker) binary(name string, p *[]byte) {
	switch {
	case w.mode == reading:
		if c := w.next(name); w.typed(c, TypeBinary) {
			*p = w.variable(c)
		}
	case w.mode == writing:
		if w.put(*p != nil) {
			w.out = appendVariable(w.out, CodeVbin8, *p)
		}
	case *p != nil:
		w.note(name, codec.Show(*p))
	}
}

// symbols is a field with multiple symbols: null, one symbol, or an array (1.4).
func (w *walker) symbols(name string, p *[]Symbol) {
	switch {
	case w.mode == reading:
		var ok bool
		if *p, ok = symbolsOf(w.untyped(w.next(name))); !ok {
			w.flag("AMQP10-1.3.4-1", "is neither a symbol nor an array of symbols")
		}
	case w.mode == writing:
		if w.put(len(*p) > 0) {
			w.out = AppendValue(w.out, Symbols(*p...))
		}
	case len(*p) > 0:
		w.note(name, Show(Symbols(*p...)))
	}
}

// Symbols returns an array of symbols.
func Symbols(symbols ...Symbol) Array {
	a := Array{Code: CodeSym8}
	for _, s := range symbols {
		a.Items = append(a.Items, s)
		if len(s) > math.MaxUint8 {
			a.Code = CodeSym32
		}
	}
	return a
}

func symbolsOf(v Value) (symbols []Symbol, ok bool) {
	switch v := v.(type) {
	case Symbol:
		return []Symbol{v}, true
	case Array:
		if v.Code.Type() != TypeSymbol || v.Descriptors != nil {
			return nil, false
		}
		for _, item := range v.Items {
			symbols = append(symbols, item.(Symbol))
		}
		return symbols, true
	}
	return nil, v == nil
}

// symbolMap is a map with symbols for keys, for which nil stands for null. Other keys break rule.
func (w *walker) symbolMap(name, rule string, p *Map) {
	switch {
	case w.mode == reading:
		if c := w.next(name); w.typed(c, TypeMap) {
			*p = w.pairs(c, nil)
			w.refuse(slices.ContainsFunc(*p, func(e Pair) bool { return TypeOf(e.Key) != TypeSymbol }),
				rule, name, "has a key that is not a symbol")
		}
	case w.mode == writing:
		if w.put(*p != nil) {
			w.out = appendMap(w.out, *p)
		}
	case *p != nil:
		w.note(name, Show(*p))
	}
}

// properties is a field of the type that the standard calls fields (2.8.13).
func (w *walker) properties(name string, p *Map) { w.symbolMap(name, "AMQP10-2.8.13-1", p) }

// polymorphic is a field of any of the given types, or of a described type that an extension defines.
func (w *walker) polymorphic(name string, p *Value, types ...Type) {
	switch {
	case w.mode == reading:
		c := w.next(name)
		if c == CodeNull || c == CodeDescribed || slices.Contains(types, c.Type()) {
			*p = w.untyped(c)
		} else {
			w.mistyped(c, "one that this field takes")
		}
	case w.mode == writing:
		if w.put(*p != nil) {
			w.out = AppendValue(w.out, *p)
		}
	case *p != nil:
		w.note(name, Show(*p))
	}
}

// nested is a field that holds a composite, or nil. It returns what it read: a composite
// for which allowed holds, or an [Extension]. Anything else breaks rule.
func (w *walker) nested(name, rule string, c Composite, allowed func(Descriptor) bool) Composite {
	switch {
	case w.mode == reading:
		return w.composite(w.next(name), rule, allowed)
	case w.mode == writing:
		if w.put(c != nil) {
			w.write(c)
		}
	case c != nil:
		w.shown = append(w.shown, showNested(name, c))
	}
	return nil
}

func showNested(name string, c Composite) codec.Field {
	if e, ok := c.(*Extension); ok {
		return codec.Field{Name: name, Value: Show(e.Described)}
	}
	return codec.Field{Name: name, Value: c.Descriptor().String(), Fields: show(c)}
}

func (w *walker) composite(c Code, rule string, allowed func(Descriptor) bool) Composite {
	if c != CodeDescribed {
		if c != CodeNull {
			w.flag(rule, "has type %s, not a described one", c.Type())
			w.untyped(c)
		}
		return nil
	}
	start := w.data
	d := w.descriptor()
	if d != 0 && allowed(d) {
		read := newComposite(d)
		w.read(read)
		return read
	}
	if w.lost {
		return nil
	}
	w.data = start
	described := w.untyped(c).(Described)
	if d == 0 && allowed(0) && !inStandardDomain(described.Descriptor) {
		return &Extension{described}
	}
	w.flag(rule, "does not take a value with the descriptor %s", codec.Brief(Show(described.Descriptor)))
	return nil
}

// inStandardDomain reports whether a descriptor lies where only the standard's authors assign them (1.5).
func inStandardDomain(descriptor Value) bool {
	switch v := descriptor.(type) {
	case Ulong:
		return v>>32 == 0
	case Symbol:
		return strings.HasPrefix(string(v), "amqp:")
	}
	return false
}

// pointer is a composite's pointer as a [Composite], so that nil stays nil.
func pointer[T any, P interface {
	*T
	Composite
}](p P) Composite {
	if p == nil {
		return nil
	}
	return p
}

func (w *walker) error(p **Error) {
	read := w.nested("error", "AMQP10-1.3.4-1", pointer(*p), func(d Descriptor) bool { return d == DescError })
	if e, ok := read.(*Error); ok {
		*p = e
	}
}

func (w *walker) state(name, rule string, p *State, allowed func(Descriptor) bool) {
	if s, ok := w.nested(name, rule, *p, allowed).(State); ok {
		*p = s
	}
}

func newComposite(d Descriptor) Composite {
	switch d {
	case DescOpen:
		return &Open{}
	case DescBegin:
		return &Begin{}
	case DescAttach:
		return &Attach{}
	case DescFlow:
		return &Flow{}
	case DescTransfer:
		return &Transfer{}
	case DescDisposition:
		return &Disposition{}
	case DescDetach:
		return &Detach{}
	case DescEnd:
		return &End{}
	case DescClose:
		return &Close{}
	case DescError:
		return &Error{}
	case DescReceived:
		return &Received{}
	case DescAccepted:
		return &Accepted{}
	case DescRejected:
		return &Rejected{}
	case DescReleased:
		return &Released{}
	case DescModified:
		return &Modified{}
	case DescSource:
		return &Source{}
	case DescTarget:
		return &Target{}
	case DescCoordinator:
		return &Coordinator{}
	case DescDeclare:
		return &Declare{}
	case DescDischarge:
		return &Discharge{}
	case DescDeclared:
		return &Declared{}
	case DescTransactionalState:
		return &TransactionalState{}
	case DescSASLMechanisms:
		return &SASLMechanisms{}
	case DescSASLInit:
		return &SASLInit{}
	case DescSASLChallenge:
		return &SASLChallenge{}
	case DescSASLResponse:
		return &SASLResponse{}
	case DescSASLOutcome:
		return &SASLOutcome{}
	}
	return nil
}
