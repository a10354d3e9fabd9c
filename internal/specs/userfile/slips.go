package userfile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mqdrill/mqdrill/codec"
)

// slips finds the text that YAML takes for its own syntax, and so drops or changes in silence:
// most often a password without quotes. No error quotes that text.
type slips struct {
	lines   [][]rune
	aliased map[*yaml.Node]bool
}

func findSlips(text string, root *yaml.Node) error {
	s := slips{aliased: map[*yaml.Node]bool{}}
	for line := range strings.Lines(text) {
		s.lines = append(s.lines, []rune(line))
	}
	s.noteAliases(root)
	return s.check(root, false)
}

func (s slips) noteAliases(node *yaml.Node) {
	s.aliased[node.Alias] = true
	for _, child := range node.Content {
		s.noteAliases(child)
	}
}

var standardTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!binary", "!!timestamp", "!!map", "!!seq", "!!merge"}

func startsWith(line int, sign string) error {
	return fmt.Errorf("line %d: a value that starts with %s must be in quotes", line, sign)
}

// check goes through a node. A secret one is the value of a key that is named like a secret.
func (s slips) check(node *yaml.Node, secret bool) error {
	switch {
	case node.Style&yaml.TaggedStyle != 0 && !slices.Contains(standardTags, node.Tag),
		secret && strings.HasPrefix(s.textAt(node, 0)+" ", "! "):
		return startsWith(node.Line, "!")
	case node.Anchor != "" && !s.aliased[node] && (secret && node.Kind == yaml.ScalarNode || blank(node)):
		return startsWith(node.Line, "&")
	}
	for i, child := range node.Content {
		holdsSecret := false
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			key := node.Content[i-1]
			holdsSecret = secret || key.Value == "users" || codec.NamesSecret([]byte(key.Value))
			if err := s.checkEntry(key, child, holdsSecret); err != nil {
				return err
			}
		}
		if err := s.check(child, holdsSecret); err != nil {
			return err
		}
	}
	return nil
}

var commentAsValue = regexp.MustCompile(`^: +#[^\s#]`)

func (s slips) checkEntry(key, value *yaml.Node, secret bool) error {
	if !blank(value) || key.Kind != yaml.ScalarNode || key.Style != 0 || key.Anchor != "" {
		return nil
	}
	switch rest := strings.TrimLeft(s.textAt(key, len([]rune(key.Value))), " \t"); {
	case rest != "" && rest[0] != ':':
		return fmt.Errorf("line %d: an entry has no value; write `key: value` with a space after the colon, and put a value with a comma in quotes", key.Line)
	case secret && commentAsValue.MatchString(rest):
		return startsWith(key.Line, "#")
	}
	return nil
}

func blank(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Tag == "!!null" && node.Value == ""
}

// textAt returns a little of the file, from some characters after a node's start.
func (s slips) textAt(node *yaml.Node, skip int) string {
	const most = 40
	if node.Line < 1 || node.Line > len(s.lines) {
		return ""
	}
	line := s.lines[node.Line-1]
	start := min(node.Column-1+skip, len(line))
	return strings.ReplaceAll(string(line[start:min(start+most, len(line))]), "\n", " ")
}

var (
	unknownAlias = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
	errorLine    = regexp.MustCompile(`^yaml: line (\d+):`)
	signedValue  = regexp.MustCompile("(?m)^[^#\n]*?: +([*&!%@`]|[|>][^-+0-9\\s])")
	// quotedValue is how the parser's messages show a value.
	quotedValue = regexp.MustCompile("(?s)(!!\\w+) `.*`|(anchor) '.*'|(invalid map key): .*")
)

// explainSign returns the error for a value whose first character has broken the syntax, or nil.
func explainSign(text string, err error) error {
	lineAt := func(offset int) int { return strings.Count(text[:offset], "\n") + 1 }
	if alias := unknownAlias.FindStringSubmatch(err.Error()); alias != nil {
		return startsWith(lineAt(max(strings.Index(text, "*"+alias[1]), 0)), "*")
	}
	line, offset := 1, 0
	named := errorLine.FindStringSubmatch(err.Error())
	for _, at := range signedValue.FindAllStringSubmatchIndex(text, -1) {
		line += strings.Count(text[offset:at[0]], "\n")
		offset = at[0]
		if named == nil && line == 1 && strings.HasPrefix(err.Error(), "yaml: ") || named != nil && named[1] == fmt.Sprint(line) {
			return startsWith(line, text[at[2]:at[2]+1])
		}
	}
	return nil
}
