package e2e

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"net/http"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestHTTPPictures(t *testing.T) {
	type picture struct {
		MIMEType string `json:"mime_type"`
		Base64   []byte
	}
	type result struct {
		Stdout   string
		Image    picture
		Pictures []picture
	}
	draw := func(name string, side int) (picture, string) {
		var encoded bytes.Buffer
		testkit.Check(t, png.Encode(&encoded, image.NewGray(image.Rect(0, 0, side, side))))
		return picture{"image/png", encoded.Bytes()}, "echo " + base64.StdEncoding.EncodeToString(encoded.Bytes()) + " | base64 -d >" + name + ";"
	}
	small, writeSmall := draw("a.png", 8)
	large, writeLarge := draw("b.png", 16)
	c, _ := httpServe(t, host.project(t))
	call := func(tool string, a args) result {
		return decode[result](t, c.expect(t, http.StatusOK, "POST /v1/tools/"+tool, httpEncode(t, a)))
	}

	equal(t, "a run", call("run", args{"code": writeSmall + writeLarge + "echo drawn"}), result{Stdout: "drawn\n", Pictures: []picture{small, large}})
	call("exec", args{"command": writeSmall})
	equal(t, "a file", call("read_file", args{"path": "a.png"}), result{Image: small})
}
