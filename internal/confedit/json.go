package confedit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// jsonDocument keeps comments and spacing in its tree.
type jsonDocument struct {
	root            hujson.Value
	newline, indent string
}

const blanks = " \t\r\n"

func parseJSON(text []byte, newline string) (*jsonDocument, error) {
	if lastLine := text[bytes.LastIndexByte(text, '\n')+1:]; bytes.Contains(lastLine, []byte("//")) {
		text = slices.Concat(text, []byte(newline)) // the parser wants a line comment ended
	}
	root, err := hujson.Parse(text)
	if err != nil {
		var notEmpty error
		if root, notEmpty = hujson.Parse(slices.Concat(text, []byte("{}"+newline))); notEmpty != nil {
			return nil, errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
		}
	}
	object, ok := root.Value.(*hujson.Object)
	if !ok {
		return nil, errors.New("it is not a JSON object")
	}
	d := &jsonDocument{root: root, newline: newline}
	if len(object.Members) > 0 {
		_, space := splitExtra(object.Members[0].Name.BeforeExtra)
		if i := strings.LastIndexByte(space, '\n'); i >= 0 {
			d.indent = space[i+1:]
		}
	}
	d.indent = cmp.Or(d.indent, "  ")
	return d, nil
}

func (d *jsonDocument) text() []byte { return d.root.Pack() }

// splitExtra parts comments from the space after them.
func splitExtra(extra hujson.Extra) (comments, space string) {
	comments = strings.TrimRight(string(extra), blanks)
	return comments, string(extra[len(comments):])
}

// lastMember returns the index of the member that counts if a name is repeated, or -1.
func lastMember(object *hujson.Object, name string) int {
	for i, member := range slices.Backward(object.Members) {
		if member.Name.Value.(hujson.Literal).String() == name {
			return i
		}
	}
	return -1
}

// find returns nil if nothing is at path.
func (d *jsonDocument) find(path []string) *hujson.Value {
	value := &d.root
	for _, name := range path {
		object, ok := value.Value.(*hujson.Object)
		if !ok || lastMember(object, name) < 0 {
			return nil
		}
		value = &object.Members[lastMember(object, name)].Value
	}
	return value
}

func (d *jsonDocument) get(path []string) (json.RawMessage, error) {
	value := d.find(path)
	if value == nil {
		return nil, nil
	}
	plain := value.Clone()
	plain.Minimize()
	return plain.Pack(), nil
}

func (d *jsonDocument) set(path []string, literal json.RawMessage) error {
	value := &d.root
	for depth, name := range path {
		if value.Value.Kind() == 'n' {
			value.Value = &hujson.Object{}
		}
		object, ok := value.Value.(*hujson.Object)
		if !ok {
			return fmt.Errorf("%s is not an object", strings.Join(path[:depth], "."))
		}
		if lastMember(object, name) < 0 {
			d.addMember(object, name, depth)
		}
		value = &object.Members[lastMember(object, name)].Value
	}
	parsed, err := hujson.Parse(literal)
	value.Value = parsed.Value
	return err
}

// addMember appends a null, after the comments that end the object.
func (d *jsonDocument) addMember(object *hujson.Object, name string, depth int) {
	comments, space := splitExtra(object.AfterExtra)
	lineStart := d.newline + strings.Repeat(d.indent, depth)
	member := hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: hujson.Extra(comments + lineStart + d.indent), Value: hujson.String(name)},
		Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: hujson.Literal("null")},
	}
	if endsInComma(object) {
		member.Value.AfterExtra = hujson.Extra{}
	}
	if !strings.Contains(space, "\n") {
		space = lineStart
	}
	object.Members, object.AfterExtra = append(object.Members, member), hujson.Extra(space)
}

func endsInComma(object *hujson.Object) bool {
	return len(object.Members) > 0 && object.Members[len(object.Members)-1].Value.AfterExtra != nil
}

// remove keeps the comments before a member, which may be about the one above.
func (d *jsonDocument) remove(path []string) error {
	object := d.find(path[:len(path)-1]).Value.(*hujson.Object)
	i, comma := lastMember(object, path[len(path)-1]), endsInComma(object)
	comments, space := splitExtra(object.Members[i].Name.BeforeExtra)
	object.Members = slices.Delete(object.Members, i, i+1)
	next := &object.AfterExtra
	if i < len(object.Members) {
		next = &object.Members[i].Name.BeforeExtra
	}
	if comments != "" && !bytes.HasPrefix(*next, []byte(d.newline)) {
		comments += space // a line comment needs its end
	}
	*next = append(hujson.Extra(comments), *next...)
	if i == len(object.Members) && i > 0 { // the new last member ends as the old one did
		last := &object.Members[i-1].Value
		object.AfterExtra, last.AfterExtra = slices.Concat(last.AfterExtra, object.AfterExtra), nil
		if comma {
			last.AfterExtra = hujson.Extra{}
		}
	}
	return nil
}
