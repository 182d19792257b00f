package picture

import (
	"bytes"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"strings"
	"testing"
)

func sample(t testing.TB, encode func(io.Writer, image.Image) error) []byte {
	var data bytes.Buffer
	if err := encode(&data, image.NewGray(image.Rect(0, 0, maxSide+1, 1))); err != nil {
		t.Fatal(err)
	}
	return data.Bytes()
}

func asJPEG(w io.Writer, m image.Image) error { return jpeg.Encode(w, m, nil) }

func TestScansAreBounded(t *testing.T) {
	whole := sample(t, asJPEG)
	start, end := bytes.Index(whole, []byte("\xff\xda")), len(whole)-2
	withScans := func(count int) []byte {
		return bytes.Join([][]byte{whole[:start], bytes.Repeat(whole[start:end], count), whole[end:]}, nil)
	}
	if _, err := Fit(append(withScans(maxScans), strings.Repeat("\xff\xda", 1000)...)); err != nil {
		t.Errorf("at the limit, with more after the picture: %v", err)
	}
	if _, err := Fit(withScans(maxScans + 1)); err == nil || !strings.Contains(err.Error(), "256 scans") {
		t.Errorf("past the limit: %v", err)
	}
}

func FuzzFit(f *testing.F) {
	f.Add(sample(f, png.Encode))
	f.Add(sample(f, asJPEG))
	f.Add(sample(f, func(w io.Writer, m image.Image) error { return gif.Encode(w, m, nil) }))
	f.Add([]byte("RIFF\x1a\x00\x00\x00WEBPVP8L\x0d\x00\x00\x00\x2f\x00\x00\x00\x10\x07\x10\x11\x11\x88\x88\xfe\x07\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if header, _, err := image.DecodeConfig(bytes.NewReader(data)); err == nil && header.Width*header.Height > 1e6 {
			return // slow, and no different
		}
		p, err := Fit(data)
		if err == nil && (len(p.Data) > maxBytes || max(p.Size.X, p.Size.Y) > maxSide || min(p.Size.X, p.Size.Y) < 1) {
			t.Errorf("%v, in %d bytes", p, len(p.Data))
		}
	})
}
