package tools

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type sampleInput struct {
	Text  string            `arg:"text" default:""`
	Mode  string            `arg:"mode" default:"" enum:"fast,slow"`
	Count int               `arg:"count" default:"5" max:"100"`
	Wait  seconds           `arg:"wait" default:""`
	Flag  bool              `arg:"flag" default:""`
	List  []string          `arg:"list" default:""`
	Files map[string]string `arg:"files" default:""`
}

func decoded[In any](raw string) (in In, err error) {
	err = decodeArguments(json.RawMessage(raw), argumentsOf(reflect.TypeFor[In]()), reflect.ValueOf(&in).Elem())
	return in, err
}

func TestArgumentsAreCoerced(t *testing.T) {
	for raw, want := range map[string]sampleInput{
		``:                               {Count: 5},
		`null`:                           {Count: 5},
		`{"count": null, "flag": ""}`:    {Count: 5},
		`{"count": ""}`:                  {Count: 5},
		`{"count": 0}`:                   {},
		`"{\"count\": 7}"`:               {Count: 7},
		`{"count": " 7 "}`:               {Count: 7},
		`{"count": 1e2, "wait": "0.5"}`:  {Count: 100, Wait: 0.5},
		`{"flag": "True"}`:               {Count: 5, Flag: true},
		`{"flag": true, "mode": "FAST"}`: {Count: 5, Flag: true, Mode: "fast"},
		`{"text": " \"a\"\n"}`:           {Count: 5, Text: " \"a\"\n"},
		`{"text": "null"}`:               {Count: 5, Text: "null"},
		`{"text": {"a": 1.0}}`:           {Count: 5, Text: `{"a": 1.0}`},
		`{"list": "[\"a\"]"}`:            {Count: 5, List: []string{"a"}},
		`{"files": "{\"a\": \"b\"}"}`:    {Count: 5, Files: map[string]string{"a": "b"}},
	} {
		got, err := decoded[sampleInput](raw)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", raw, err, diff)
		}
	}
}

func TestBadArgumentsSayWhatIsWanted(t *testing.T) {
	for raw, want := range map[string]string{
		`[]`:                "must be an object",
		`{"txt": "a"}`:      `no argument "txt"; it takes: text, mode,`,
		`{"mode": "other"}`: "`mode` must be one of fast, slow",
		`{"count": 101}`:    "`count` must be a whole number from 0 to 100",
		`{"count": 1.5}`:    "a whole number",
		`{"count": -1}`:     "a whole number",
		`{"wait": "NaN"}`:   "`wait` must be a number",
		`{"flag": "maybe"}`: "`flag` must be true or false",
		`{"list": 1}`:       "`list` must be an array of strings",
		`{"files": ["a"]}`:  "`files` must be an object of strings",
	} {
		if _, err := decoded[sampleInput](raw); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", raw, err, want)
		}
	}
}

func TestARequiredArgumentMayBeEmptyButNotMissing(t *testing.T) {
	if got, err := decoded[writeFileInput](`{"path": "a", "content": ""}`); err != nil || got.Sandbox != "default" {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := decoded[writeFileInput](`{"path": "a", "content": null}`); err == nil || !strings.Contains(err.Error(), "`content` is required") {
		t.Errorf("got %v", err)
	}
}
