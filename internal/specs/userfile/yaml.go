package userfile

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mqdrill/mqdrill/codec"
)

// LoadYAML reads a file into out. See [DecodeYAML].
func LoadYAML[T any](path string, out *T) error {
	text, err := Read(path)
	if err != nil {
		return err
	}
	if err := DecodeYAML(text, out); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// DecodeYAML reads one document into out. A key that out has no field for is an
// error, which names its line and the nearest key that is known.
func DecodeYAML[T any](text string, out *T) error {
	var document yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return explainSyntax(text, err)
	}
	var second yaml.Node
	if err := decoder.Decode(&second); err != nil && !errors.Is(err, io.EOF) {
		return explainSyntax(text, err)
	} else if err == nil && second.Content[0].Tag != "!!null" {
		return fmt.Errorf("line %d: a second document; the file holds one", second.Line)
	}
	if err := findSlips(text, document.Content[0]); err != nil {
		return err
	}
	if err := check(document.Content[0], reflect.TypeFor[T](), "the file"); err != nil {
		return explainSyntax(text, err)
	}
	return plain(document.Decode(out))
}

// plain words the parser's error without the values in it.
func plain(err error) error {
	if err == nil {
		return nil
	}
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if wrong, ok := errors.AsType[*yaml.TypeError](err); ok {
		message = strings.Join(wrong.Errors, "; ")
	}
	return errors.New(quotedValue.ReplaceAllString(message, "$1$2$3"))
}

// pasted are what editors and web pages leave in a file, and what the parser's own message does not name.
var pasted = []struct {
	pattern *regexp.Regexp
	says    string
}{
	{regexp.MustCompile(`(?m)^ *\t`), "is indented with a tab; YAML needs spaces"},
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence; remove it"},
	{regexp.MustCompile(`(?m)(^[ -]*|:)\x{a0}`), "has a no-break space; YAML needs a plain one"},
}

func explainSyntax(text string, err error) error {
	for _, p := range pasted {
		if at := p.pattern.FindStringIndex(text); at != nil {
			return fmt.Errorf("line %d %s", strings.Count(text[:at[0]], "\n")+1, p.says)
		}
	}
	if strings.Contains(err.Error(), "UTF-8") {
		return errors.New("the file is not UTF-8; save it as UTF-8")
	}
	if explained := explainSign(text, err); explained != nil {
		return explained
	}
	return plain(err)
}

// UnknownKey is the error for a key that is not among the known ones.
func UnknownKey(line int, key string, known []string) error {
	if at := strings.IndexAny(key, ":= "); at > 0 && codec.NamesSecret([]byte(key[:at])) {
		key = key[:at+1] + "…" // the rest is its value
	}
	if len(known) == 0 {
		return fmt.Errorf("line %d: unknown key %q", line, key)
	}
	return fmt.Errorf("line %d: unknown key %q; the nearest known key is %q", line, key, Nearest(key, known))
}

// check holds a node's shape against a type. Its errors never quote a value, which could be a secret.
func check(node *yaml.Node, t reflect.Type, name string) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if node.Kind == yaml.AliasNode || node.Tag == "!!null" || t == reflect.TypeFor[yaml.Node]() ||
		reflect.PointerTo(t).Implements(reflect.TypeFor[yaml.Unmarshaler]()) {
		return nil
	}
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		if node.Kind != yaml.MappingNode {
			return fmt.Errorf("line %d: %s needs keys and values, each written as `key: value`", node.Line, name)
		}
		return checkKeys(node, t)
	case reflect.Slice:
		if node.Kind != yaml.SequenceNode {
			return fmt.Errorf("line %d: %s needs a list, such as [a, b]", node.Line, name)
		}
		for _, item := range node.Content {
			if err := check(item, t.Elem(), name); err != nil {
				return err
			}
		}
	default:
		if node.Kind == yaml.ScalarNode && t.Kind() != reflect.String {
			node.Style, node.Tag = 0, "" // a number in quotes is still a number
		}
		if node.Kind == yaml.MappingNode && t.Kind() != reflect.Interface || node.Decode(reflect.New(t).Interface()) != nil {
			return fmt.Errorf("line %d: %s needs %s", node.Line, name, describe(t))
		}
	}
	return nil
}

func describe(t reflect.Type) string {
	switch {
	case t.String() == "time.Duration":
		return "a duration with its unit, such as 30s"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.String:
		return "one piece of text; put it in quotes"
	case t.Kind() == reflect.Float64:
		return "a number, such as 1.5"
	}
	return "a whole number"
}

func checkKeys(node *yaml.Node, t reflect.Type) error {
	for i := 0; i < len(node.Content); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		var field reflect.Type
		switch {
		case key.Tag == "!!merge":
			continue
		case t.Kind() == reflect.Map:
			field = t.Elem()
		default:
			fields := fieldsOf(t)
			if field = fields[key.Value]; field == nil {
				return UnknownKey(key.Line, key.Value, slices.Sorted(maps.Keys(fields)))
			}
		}
		if err := check(value, field, key.Value); err != nil {
			return err
		}
	}
	if err := checkUnique(node); err != nil {
		return err
	}
	divide(node)
	return nil
}

func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for f := range t.Fields() {
		switch name, options, _ := strings.Cut(f.Tag.Get("yaml"), ","); {
		case options == "inline":
			maps.Copy(fields, fieldsOf(f.Type))
		case name != "" && name != "-":
			fields[name] = f.Type
		}
	}
	return fields
}

// Value is text in which ${NAME} has been replaced from the environment.
type Value struct {
	Text string
	Line int
}

// UnmarshalYAML implements [yaml.Unmarshaler].
func (v *Value) UnmarshalYAML(node *yaml.Node) (err error) {
	if node.Kind != yaml.ScalarNode {
		return fmt.Errorf("line %d: want one piece of text; put it in quotes", node.Line)
	}
	if strings.HasPrefix(node.Value, "“") || strings.HasPrefix(node.Value, "‘") {
		if node.Style == 0 {
			return fmt.Errorf("line %d: the value is in curly quotes; use straight ones", node.Line)
		}
	}
	v.Line = node.Line
	if v.Text, err = Expand(node.Value); err != nil {
		return fmt.Errorf("line %d: %w", node.Line, err)
	}
	return nil
}
