package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

const marker = "[masked:TOKEN:salt]"

func setOf(value string) *Set { return newSet("salt", []Secret{{Name: "TOKEN", Value: value}}, nil) }

var (
	values = rapid.StringMatching(`[A-Z0-9]{8}[A-Z0-9 /+&"é\\]{0,24}[A-Z]`)
	// filler shares no character with a value, so it never holds one.
	filler = rapid.StringMatching(`[a-z,\n]{0,40}`)
)

func TestEveryEncodingOfASecretIsMasked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value, before, after := values.Draw(t, "value"), filler.Draw(t, "before"), filler.Draw(t, "after")
		set := setOf(value)
		quoted, _ := json.Marshal(value)
		for _, form := range []string{value, url.QueryEscape(value), url.PathEscape(value), string(quoted[1 : len(quoted)-1])} {
			if got, want := set.Mask(before+form+after), before+marker+after; got != want {
				t.Fatalf("%q became %q, want %q", form, got, want)
			}
		}
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding} {
			if got := set.Mask(encoding.EncodeToString([]byte(before + value + after))); !strings.Contains(got, marker) {
				t.Fatalf("base64 stayed %q", got)
			}
		}
		if got := set.Mask(before + after); got != before+after {
			t.Fatalf("text with no secret became %q", got)
		}
	})
}

func TestMaskingDoesNotDependOnHowTextIsSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := values.Draw(t, "value")
		set := setOf(value)
		parts := rapid.OneOf(filler, rapid.SampledFrom([]string{value, value[:5], marker, base64.StdEncoding.EncodeToString([]byte(value))}))
		text := strings.Join(rapid.SliceOf(parts).Draw(t, "parts"), "")
		want := set.Mask(text)
		if strings.Contains(want, value) {
			t.Fatalf("the value is still in %q", want)
		}
		var written bytes.Buffer
		w := set.Writer(&written)
		for rest := text; rest != ""; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "piece")
			_, _ = io.WriteString(w, rest[:n]) // to memory
			rest = rest[n:]
		}
		w.Close()
		read, _ := io.ReadAll(set.forward().Reader(iotest.OneByteReader(strings.NewReader(text))))
		if written.String() != want || string(read) != want {
			t.Fatalf("written %q, read %q, want %q", &written, read, want)
		}
	})
}

func TestMaskedJSONStaysValid(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value, before := values.Draw(t, "value"), filler.Draw(t, "before")
		data, _ := json.Marshal([]string{before + value, `"\`})
		var got []string
		if err := json.Unmarshal(setOf(value).MaskJSON(data), &got); err != nil || got[0] != before+marker || got[1] != `"\` {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestASecretThatWasCutIsMasked(t *testing.T) {
	set := setOf("0123456789")
	if got := string(set.MaskEnd([]byte("head 012345"))); got != "head "+marker {
		t.Errorf("cut at its end: %q", got)
	}
	if got := string(set.MaskStart([]byte("456789 tail"))); got != marker+" tail" {
		t.Errorf("cut at its start: %q", got)
	}
}

func TestOnlyThisProjectsMarkersAreRefused(t *testing.T) {
	set := setOf("0123456789")
	if err := set.CheckWrite([]byte("key = " + marker)); err == nil || !strings.Contains(err.Error(), "$TOKEN") {
		t.Errorf("got %v", err)
	}
	if err := set.CheckWrite([]byte("[masked:TOKEN:other] [masked:NAME:…]")); err != nil {
		t.Error(err)
	}
}

func TestAValueGoesOnlyIntoItsOwnHeader(t *testing.T) {
	basic := func(password string) string {
		return "Basic " + base64.StdEncoding.EncodeToString([]byte("me:"+password))
	}
	h := http.Header{"Authorization": {"Bearer stand-in", basic("stand-in")}, "Referer": {"stand-in"}}
	Inject(h, []Secret{{Value: "the-value", Placeholder: "stand-in"}})
	if got := h["Authorization"]; got[0] != "Bearer the-value" || got[1] != basic("the-value") || h.Get("Referer") != "stand-in" {
		t.Errorf("got %v", h)
	}
}
