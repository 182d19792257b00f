package tools

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	fastjson "github.com/segmentio/encoding/json"
)

// argument is one field of a handler's input. These tags describe it:
//
//	arg      its name
//	default  its value when left out; a field with no such tag is required
//	about    its description
//	enum     the values that it takes, separated by commas
//	max      the greatest number that it takes; the least is always 0
type argument struct {
	name  string
	field reflect.StructField
}

// seconds is a duration as tools take it.
type seconds float64

func (s seconds) duration() time.Duration {
	const year = 365 * 24 * 3600
	return time.Duration(min(float64(s), year) * float64(time.Second))
}

func argumentsOf(t reflect.Type) (arguments []argument) {
	for _, field := range reflect.VisibleFields(t) {
		if name := field.Tag.Get("arg"); name != "" {
			arguments = append(arguments, argument{name, field})
		}
	}
	return arguments
}

func (a argument) enum() []string {
	return strings.FieldsFunc(a.field.Tag.Get("enum"), func(r rune) bool { return r == ',' })
}

func objectSchema(arguments []argument) *jsonschema.Schema {
	object := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}}
	for _, a := range arguments {
		property := schemaOf(a.field.Type)
		property.Description = a.field.Tag.Get("about")
		for _, value := range a.enum() {
			property.Enum = append(property.Enum, value)
		}
		switch preset, optional := a.field.Tag.Lookup("default"); {
		case !optional:
			object.Required = append(object.Required, a.name)
		case preset != "" && property.Type == "string":
			property.Default = json.RawMessage(strconv.Quote(preset))
		case preset != "":
			property.Default = json.RawMessage(preset)
		}
		object.Properties[a.name] = property
		object.PropertyOrder = append(object.PropertyOrder, a.name)
	}
	return object
}

func schemaOf(t reflect.Type) *jsonschema.Schema {
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem())
	case reflect.Slice:
		return &jsonschema.Schema{Type: "array", Items: schemaOf(t.Elem())}
	case reflect.Map:
		return &jsonschema.Schema{Type: "object", AdditionalProperties: schemaOf(t.Elem())}
	case reflect.Struct:
		return objectSchema(argumentsOf(t))
	case reflect.Bool:
		return &jsonschema.Schema{Type: "boolean"}
	case reflect.Int:
		return &jsonschema.Schema{Type: "integer"}
	case reflect.Float64:
		return &jsonschema.Schema{Type: "number"}
	default:
		return &jsonschema.Schema{Type: "string"}
	}
}

func decodeArguments(raw json.RawMessage, arguments []argument, into reflect.Value) error {
	var given map[string]json.RawMessage
	if len(raw) > 0 && fastjson.Unmarshal(unwrapString(raw), &given) != nil {
		return errors.New("the arguments must be an object")
	}
	for name := range given {
		if !slices.ContainsFunc(arguments, func(a argument) bool { return a.name == name }) {
			return fmt.Errorf("there is no argument %.80q; it takes: %s", name, names(arguments))
		}
	}
	for _, a := range arguments {
		value := given[a.name]
		preset, optional := a.field.Tag.Lookup("default")
		if value == nil || string(value) == "null" || optional && string(value) == `""` {
			if !optional {
				return fmt.Errorf("the argument `%s` is required", a.name)
			}
			if preset == "" {
				continue
			}
			value = json.RawMessage(strconv.Quote(preset))
		}
		if field := into.FieldByIndex(a.field.Index); field.Kind() == reflect.Slice && field.Type().Elem().Kind() == reflect.Struct {
			if err := a.decodeObjects(value, field); err != nil {
				return err
			}
		} else if err := a.decode(value, field); err != nil {
			return fmt.Errorf("`%s` must be %w, not %.80s", a.name, err, value)
		}
	}
	return nil
}

// decodeObjects reads a list whose items have arguments of their own.
func (a argument) decodeObjects(value json.RawMessage, list reflect.Value) error {
	members := argumentsOf(list.Type().Elem())
	var items []json.RawMessage
	if fastjson.Unmarshal(unwrapString(value), &items) != nil {
		return fmt.Errorf("`%s` must be an array of objects with %s, not %.80s", a.name, names(members), value)
	}
	for i, item := range items {
		list.Set(reflect.Append(list, reflect.Zero(list.Type().Elem())))
		if err := decodeArguments(item, members, list.Index(i)); err != nil {
			return fmt.Errorf("item %d of `%s`: %w", i+1, a.name, err)
		}
	}
	return nil
}

func names(arguments []argument) string {
	if len(arguments) == 0 {
		return "none"
	}
	list := make([]string, len(arguments))
	for i, a := range arguments {
		list[i] = a.name
	}
	return strings.Join(list, ", ")
}

// unwrapString returns what is inside a JSON string: models often send other values that way.
func unwrapString(value json.RawMessage) json.RawMessage {
	var inner string
	if value[0] == '"' && fastjson.Unmarshal(value, &inner) == nil {
		return bytes.TrimSpace([]byte(inner))
	}
	return value
}

// decode returns an error that says what the value should have been.
func (a argument) decode(value json.RawMessage, field reflect.Value) error {
	switch field.Kind() {
	case reflect.Pointer: // nil tells "left out" from zero
		field.Set(reflect.New(field.Type().Elem()))
		return a.decode(value, field.Elem())
	case reflect.String:
		return a.decodeString(value, field)
	case reflect.Bool:
		b, err := strconv.ParseBool(string(unwrapString(value)))
		if err != nil {
			return errors.New("true or false")
		}
		field.SetBool(b)
	case reflect.Int, reflect.Float64:
		return a.decodeNumber(unwrapString(value), field)
	default:
		inner := unwrapString(value)
		if list, ok := reflect.TypeAssert[*[]string](field.Addr()); ok && value[0] == '"' && !bytes.HasPrefix(inner, []byte("[")) {
			*list = strings.Fields(string(inner))
		} else if fastjson.Unmarshal(inner, field.Addr().Interface()) != nil {
			return fmt.Errorf("an %s of strings", schemaOf(field.Type()).Type)
		}
	}
	return nil
}

func (a argument) decodeString(value json.RawMessage, field reflect.Value) error {
	// Some clients turn a string that happens to be JSON, such as a file's content, into that value.
	text := string(value)
	if value[0] == '"' && fastjson.Unmarshal(value, &text) != nil {
		return errors.New("a string")
	}
	if enum := a.enum(); len(enum) > 0 {
		if text = strings.ToLower(text); !slices.Contains(enum, text) {
			return fmt.Errorf("one of %s", strings.Join(enum, ", "))
		}
	}
	field.SetString(text)
	return nil
}

func (a argument) decodeNumber(value json.RawMessage, field reflect.Value) error {
	limit, err := strconv.Atoi(a.field.Tag.Get("max"))
	if err != nil {
		limit = math.MaxInt32
	}
	n, err := strconv.ParseFloat(string(value), 64)
	valid := err == nil && n >= 0 && n <= float64(limit)
	switch {
	case field.Kind() == reflect.Float64 && valid:
		field.SetFloat(n)
	case field.Kind() == reflect.Float64:
		return fmt.Errorf("a number from 0 to %d", limit)
	case valid && n == math.Trunc(n):
		field.SetInt(int64(n))
	default:
		return fmt.Errorf("a whole number from 0 to %d", limit)
	}
	return nil
}
