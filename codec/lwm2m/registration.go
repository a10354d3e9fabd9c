package lwm2m

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
)

// Version is a version of the LwM2M Enabler. Versions compare as strings.
type Version string

// The versions.
const (
	V10 Version = "1.0"
	V11 Version = "1.1"
	V12 Version = "1.2"
)

// Link is a link to a path, with its attributes.
type Link struct {
	Path Path
	coap.Link
}

// LinkTo returns the link to a path under an alternate path. Each attribute is "name=value".
func LinkTo(root string, p Path, attributes ...string) Link {
	l := Link{p, coap.Link{Target: root + p.String()}}
	for _, a := range attributes {
		name, value, _ := strings.Cut(a, "=")
		plain := strings.Trim(value, `"`)
		l.Params = append(l.Params, coap.Param{Name: name, Value: plain, Quoted: plain != value})
	}
	return l
}

// Directory is the payload of a registration or of a Discover.
type Directory struct {
	// Root is the alternate path, or "".
	Root string
	// Enabler is the version that a Bootstrap-Discover reports.
	Enabler Version
	// Formats are those that the root link announces.
	Formats []MediaType
	// Links are those to LwM2M's paths. A device may list others, which are dropped.
	Links []Link
}

// ParseDirectory reads links. As the standard's examples do, they may have a
// space after a comma, and may follow a version that is no link (5.2.7.3).
func ParseDirectory(payload []byte) (d Directory, err error) {
	if rest, ok := bytes.CutPrefix(payload, []byte("lwm2m=")); ok {
		var version []byte
		version, payload, _ = bytes.Cut(rest, []byte(","))
		d.Enabler = Version(bytes.Trim(version, `"`))
	}
	links, err := coap.ParseLinks(bytes.ReplaceAll(bytes.TrimSpace(payload), []byte(", <"), []byte(",<")))
	if err != nil {
		return d, codec.Errorf(RuleLinks, "Payload", "%v", err)
	}
	for _, l := range links {
		if l.Matches("rt=oma.lwm2m") {
			d.Root = strings.TrimSuffix(l.Target, "/")
			if _, numbered := cutRoot("/" + strings.TrimPrefix(d.Root, "/")); len(numbered) > 1 {
				err = codec.Errorf(RuleAlternatePath, "alternate path", "%s has a number for a segment", codec.Brief(d.Root))
			}
		}
	}
	for _, l := range links {
		_, rest := cutRoot(strings.TrimPrefix(l.Target, d.Root))
		switch p, unreadable := ParsePath(rest); {
		case unreadable != nil:
		case p.Level > RootLevel:
			d.Links = append(d.Links, Link{p, l})
		default:
			version, _ := l.Get("lwm2m")
			formats, _ := l.Get("ct")
			d.Enabler = cmp.Or(d.Enabler, Version(version))
			for _, text := range strings.Fields(formats) {
				n, _ := strconv.ParseUint(text, 10, 16)
				d.Formats = append(d.Formats, MediaType(n))
			}
		}
	}
	return d, err
}

// Encode writes the links, after a root link if there is something to say in one.
func (d Directory) Encode() []byte {
	var prefix []byte
	root := coap.Link{Target: cmp.Or(d.Root, "/")}
	if d.Root != "" {
		root.Params = append(root.Params, coap.Param{Name: "rt", Value: "oma.lwm2m", Quoted: true})
	}
	if d.Enabler == V10 {
		prefix = []byte(`lwm2m="1.0",`)
	} else if d.Enabler != "" {
		root.Params = append(root.Params, coap.Param{Name: "lwm2m", Value: string(d.Enabler)})
	}
	var formats []string
	for _, t := range d.Formats {
		formats = append(formats, strconv.Itoa(int(t)))
	}
	if formats != nil {
		root.Params = append(root.Params, coap.Param{Name: "ct", Value: strings.Join(formats, " "), Quoted: len(formats) > 1})
	}
	var links []coap.Link
	if root.Params != nil {
		links = append(links, root)
	}
	for _, l := range d.Links {
		links = append(links, l.Link)
	}
	return append(prefix, coap.EncodeLinks(links)...)
}

// Find returns the link to a path.
func (d Directory) Find(p Path) (Link, bool) {
	if i := slices.IndexFunc(d.Links, func(l Link) bool { return l.Path == p }); i >= 0 {
		return d.Links[i], true
	}
	return Link{}, false
}

// Has reports whether a link lies at or below a path.
func (d Directory) Has(p Path) bool {
	return slices.ContainsFunc(d.Links, func(l Link) bool { return p.Contains(l.Path) })
}

// Instances returns the Object Instances that are listed within a path.
func (d Directory) Instances(within Path) (paths []Path) {
	for _, l := range d.Links {
		if l.Path.Level == InstanceLevel && within.Contains(l.Path) {
			paths = append(paths, l.Path)
		}
	}
	return paths
}

// Registration is the parameters of a Register, an Update or a Bootstrap-Request. One that is absent is zero.
type Registration struct {
	Endpoint string
	Lifetime *uint32 // in seconds
	Version  Version
	Binding  string
	Queue    bool // the parameter Q; 1.0 has a Q in its Binding
	SMS      string
	Profiles []string
	// Preferred is the format that a Bootstrap-Request asks for.
	Preferred string
	// Unknown are the parameters that no version defines.
	Unknown []string
	Objects *Directory
}

// Queued reports whether the client asks for Queue Mode.
func (r *Registration) Queued() bool { return r.Queue || strings.Contains(r.Binding, "Q") }

var (
	versionPattern = regexp.MustCompile(`^\d\.\d+(\.\d+)?$`)
	bindings10     = []string{"U", "UQ", "S", "SQ", "US", "UQS"}
)

// ParseRegistration reads the parameters and the payload of a request, and holds
// them to the operation's rules. With an error it returns what it could read.
func ParseRegistration(op Operation, m *coap.Message) (r Registration, err error) {
	fault := func(rule, field, format, value string) {
		if err == nil {
			err = codec.Errorf(rule, field, format, codec.Brief(value))
		}
	}
	for _, argument := range m.Options.Strings(coap.URIQuery) {
		switch name, value, _ := strings.Cut(argument, "="); name {
		case "ep":
			r.Endpoint = value
		case "lt":
			n, bad := strconv.ParseUint(value, 10, 64)
			r.Lifetime = new(uint32(min(n, 1<<32-1)))
			if bad != nil {
				fault(RuleLifetime, name, "is %s, not a number of seconds", value)
			}
		case "lwm2m":
			r.Version = Version(value[:min(len(value), 3)])
			if !versionPattern.MatchString(value) {
				fault(RuleVersion, name, "is %s, not a version", value)
			}
		case "b":
			r.Binding = value
		case "Q":
			r.Queue = true
		case "sms":
			r.SMS = value
		case "pid":
			r.Profiles = append(r.Profiles, value)
		case "pct":
			r.Preferred = value
			if n, _ := strconv.Atoi(value); MediaType(n) != TLV && !MediaType(n).Composite() {
				fault(RulePreferred, name, "is %s, not TLV, SenML or LwM2M CBOR", value)
			}
		default:
			r.Unknown = append(r.Unknown, name)
		}
	}
	if r.Binding != "" && !slices.Contains(bindings10, r.Binding) && (r.Version == V10 || strings.Trim(r.Binding, "UMHTSN") != "") {
		fault(RuleBinding, "b", "is %s, which is no binding of its version", r.Binding)
	}
	if op == BootstrapRequest {
		return r, err
	}
	err = cmp.Or(err, r.readObjects(op, m))
	if op == Register {
		err = cmp.Or(err, r.complete(m))
	}
	return r, err
}

func (r *Registration) readObjects(op Operation, m *coap.Message) error {
	if len(m.Payload) == 0 || partial(m) {
		return nil
	}
	d, err := ParseDirectory(m.Payload)
	if codec.RuleOf(err) == RuleLinks {
		return err
	}
	r.Objects = &d
	for _, l := range d.Links {
		switch {
		case l.Path.Credentials() && op == Register:
			return codec.Errorf(RuleNoSecurity, "Payload", "lists %v", l.Path)
		case l.Path.Credentials():
			return codec.Errorf(RuleUpdateSecurity, "Payload", "lists %v", l.Path)
		}
	}
	switch t, labelled := MediaTypeOf(m); {
	case !labelled:
		return codec.Errorf(RuleContentFormat, "Content-Format", "is missing")
	case t != Links:
		return codec.Errorf(RuleLinks, "Content-Format", "is %v, not application/link-format", t)
	}
	return err
}

// complete checks that a Register has what its version requires.
func (r *Registration) complete(m *coap.Message) error {
	switch {
	case r.Version == "":
		return codec.Errorf(RuleVersion, "lwm2m", "is missing")
	case r.Endpoint == "" && r.Version == V10:
		return codec.Errorf(RuleEndpoint, "ep", "is missing")
	case r.Lifetime == nil:
		return codec.Errorf(RuleLifetime, "lt", "is missing")
	case partial(m), r.Version >= V12 && (r.Objects == nil || r.Profiles != nil):
	case r.Objects == nil || !r.Objects.Has(At(ServerObject)) || !r.Objects.Has(At(DeviceObject)):
		return codec.Errorf(RuleMandatory, "Payload", "does not list both the Server and the Device Object")
	}
	return nil
}

// Request returns the POST that carries the parameters to a path: "/rd", "/bs" or a registration's location.
func (r *Registration) Request(path string) coap.Message {
	m := coap.Request(coap.POST, path)
	add := func(name, value string) {
		if value != "" {
			m.Options = append(m.Options, coap.URIQuery.Text(name+value))
		}
	}
	add("ep=", r.Endpoint)
	if r.Lifetime != nil {
		add("lt=", strconv.FormatUint(uint64(*r.Lifetime), 10))
	}
	add("lwm2m=", string(r.Version))
	add("b=", r.Binding)
	if r.Queue {
		add("", "Q")
	}
	add("sms=", r.SMS)
	add("pct=", r.Preferred)
	for _, id := range r.Profiles {
		add("pid=", id)
	}
	for _, argument := range r.Unknown {
		add("", argument)
	}
	if r.Objects != nil {
		m = m.With(Links.ContentFormat())
		m.Payload = r.Objects.Encode()
	}
	return m
}
