package coap

import (
	"cmp"
	"math/bits"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Number identifies an option. Its low bits say how to treat it when it is unknown (RFC 7252, 5.4.6).
type Number uint16

// The options of requests and responses.
const (
	IfMatch       Number = 1
	URIHost       Number = 3
	ETag          Number = 4
	IfNoneMatch   Number = 5
	Observe       Number = 6
	URIPort       Number = 7
	LocationPath  Number = 8
	URIPath       Number = 11
	ContentFormat Number = 12
	MaxAge        Number = 14
	URIQuery      Number = 15
	Accept        Number = 17
	LocationQuery Number = 20
	Block2        Number = 23
	Block1        Number = 27
	Size2         Number = 28
	ProxyURI      Number = 35
	ProxyScheme   Number = 39
	Size1         Number = 60
	NoResponse    Number = 258 // RFC 7967
)

// The options of signals. Each code numbers its own (RFC 8323, 5.2).
const (
	MaxMessageSize     Number = 2 // in CSM
	BlockWiseTransfer  Number = 4 // in CSM
	Custody            Number = 2 // in Ping and Pong
	AlternativeAddress Number = 2 // in Release
	HoldOff            Number = 4 // in Release
	BadCSMOption       Number = 2 // in Abort
)

// The values of the Observe option in a request.
const (
	Register   = 0
	Deregister = 1
)

// Some values of the Content-Format and Accept options.
const (
	TextPlain   = 0
	LinkFormat  = 40
	XML         = 41
	OctetStream = 42
	JSON        = 50
	CBOR        = 60
)

// DefaultMaxAge is for how many seconds a response without Max-Age is fresh.
const DefaultMaxAge = 60

// BaseMessageSize is the largest message that a peer can be assumed to take, in bytes.
const BaseMessageSize = 1152

// Critical reports whether a recipient that does not know the option must refuse the message.
func (n Number) Critical() bool { return n&1 != 0 }

// Unsafe reports whether a proxy that does not know the option must not forward it.
func (n Number) Unsafe() bool { return n&2 != 0 }

// NoCacheKey reports whether a cache leaves the option out when it compares requests.
func (n Number) NoCacheKey() bool { return n&0x1e == 0x1c }

func (n Number) String() string { return n.Name(GET) }

// Name returns the option's name in a message with this code.
func (n Number) Name(in Code) string {
	if d := Define(in, n); d != nil {
		return d.Name
	}
	return "Option-" + strconv.Itoa(int(n))
}

// Option is one instance of an option.
type Option struct {
	Number Number
	Value  []byte
}

// Uint returns the option with an integer value, in as few bytes as it needs.
func (n Number) Uint(v uint32) Option {
	value := []byte{byte(v >> 24), byte(v >> 16), byte(v >> 8), byte(v)}
	return Option{n, value[bits.LeadingZeros32(v)/8:]}
}

// Text returns the option with a string value.
func (n Number) Text(v string) Option { return Option{n, []byte(v)} }

// Bytes returns the option with an opaque value, or with none.
func (n Number) Bytes(v []byte) Option { return Option{n, v} }

// Each returns one instance of the option for each string.
func (n Number) Each(values ...string) Options {
	options := make(Options, len(values))
	for i, v := range values {
		options[i] = n.Text(v)
	}
	return options
}

// Uint reads the value as an integer.
func (o Option) Uint() (v uint32) {
	for _, b := range o.Value {
		v = v<<8 | uint32(b)
	}
	return v
}

// Options are a message's options. Methods that change them return a new list.
type Options []Option

// Get returns the first value of an option.
func (os Options) Get(n Number) ([]byte, bool) {
	for i := range os {
		if os[i].Number == n {
			return os[i].Value, true
		}
	}
	return nil, false
}

// Has reports whether an option is present.
func (os Options) Has(n Number) bool {
	_, ok := os.Get(n)
	return ok
}

// Uint returns the first value of an option as an integer.
func (os Options) Uint(n Number) (uint32, bool) {
	v, ok := os.Get(n)
	return Option{Value: v}.Uint(), ok
}

// Is reports whether an option is present with this integer value.
func (os Options) Is(n Number, v uint32) bool {
	got, ok := os.Uint(n)
	return ok && got == v
}

// Strings returns every value of an option.
func (os Options) Strings(n Number) []string {
	var values []string
	for _, o := range os {
		if o.Number == n {
			values = append(values, string(o.Value))
		}
	}
	return values
}

// Add returns the options with more of them, in order.
func (os Options) Add(more ...Option) Options {
	all := slices.Concat(os, more)
	slices.SortStableFunc(all, byNumber)
	return all
}

// Set returns the options with these in place of any that have the same numbers.
func (os Options) Set(options ...Option) Options {
	return os.Filter(func(o Option) bool { return !Options(options).Has(o.Number) }).Add(options...)
}

// Without returns the options that have none of these numbers.
func (os Options) Without(numbers ...Number) Options {
	return os.Filter(func(o Option) bool { return !slices.Contains(numbers, o.Number) })
}

// Only returns the options that have one of these numbers.
func (os Options) Only(numbers ...Number) Options {
	return os.Filter(func(o Option) bool { return slices.Contains(numbers, o.Number) })
}

// Filter returns the options to keep.
func (os Options) Filter(keep func(Option) bool) Options {
	var kept Options
	for _, o := range os {
		if keep(o) {
			kept = append(kept, o)
		}
	}
	return kept
}

// Key returns a string that is equal for equal lists of options.
func (os Options) Key() string { return string(appendOptions(nil, os)) }

// Path returns the Uri-Path options as a percent-encoded path: "/a/b", or "/" if there are none.
func (os Options) Path() string { return os.reference(URIPath, 0) }

// Target returns the Uri-Path and Uri-Query options as a reference: "/a/b?c=d".
func (os Options) Target() string { return os.reference(URIPath, URIQuery) }

// Location returns the Location-Path and Location-Query options as a reference.
func (os Options) Location() string { return os.reference(LocationPath, LocationQuery) }

// reference follows steps 6 to 8 of RFC 7252, 6.5.
func (os Options) reference(path, query Number) string {
	out := make([]byte, 0, 64)
	for _, o := range os {
		if o.Number == path {
			out = appendEscaped(append(out, '/'), o.Value, "&")
		}
	}
	if len(out) == 0 {
		out = append(out, '/')
	}
	separator := byte('?')
	for _, o := range os {
		if o.Number == query && query != 0 {
			out = appendEscaped(append(out, separator), o.Value, "/?")
			separator = '&'
		}
	}
	return string(out)
}

func appendEscaped(dst, value []byte, alsoPlain string) []byte {
	const digits = "0123456789ABCDEF"
	for _, c := range value {
		if isAlphanumeric(c) || strings.IndexByte("-._~!$'()*+,;=:@", c) >= 0 || strings.IndexByte(alsoPlain, c) >= 0 {
			dst = append(dst, c)
		} else {
			dst = append(dst, '%', digits[c>>4], digits[c&15])
		}
	}
	return dst
}

func isAlphanumeric(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' || c >= '0' && c <= '9' }

// URI splits a reference such as "/a/b?c=d" into Uri-Path and Uri-Query options
// (RFC 7252, 6.4). A percent sign that starts no escape stands for itself.
func URI(reference string) Options {
	var options Options
	add := func(n Number, list, separator string) {
		for part := range strings.SplitSeq(list, separator) {
			if plain, err := url.PathUnescape(part); err == nil {
				part = plain
			}
			options = append(options, n.Text(part))
		}
	}
	path, query, _ := strings.Cut(reference, "?")
	path = strings.TrimPrefix(path, "/")
	if path != "" {
		add(URIPath, path, "/")
	}
	if query != "" {
		add(URIQuery, query, "&")
	}
	return options
}

// Request returns a Confirmable request for a reference, with no ID and no token yet.
func Request(method Code, reference string, options ...Option) Message {
	return Message{Code: method, Options: URI(reference).Add(options...)}
}

func byNumber(a, b Option) int { return cmp.Compare(a.Number, b.Number) }
