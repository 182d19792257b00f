// Package picture makes a picture small enough for any MCP client to take.
package picture

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	_ "image/gif" // decoded only
	"image/jpeg"
	_ "image/png" // decoded only
	"sync"

	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // decoded only
)

const (
	maxBytes = 700 << 10 // under 1 MB as base64
	maxSide  = 2000      // models refuse or shrink more
	// What is decoded is bounded, since a small file can claim any size.
	maxSourcePixels = 64e6
	maxSourceSide   = 60000
	// A scan of a progressive JPEG takes a dozen bytes, and a pass over every pixel. Encoders write about ten.
	maxScans = 256
)

// decoding keeps to one picture in memory at a time.
var decoding sync.Mutex

// Picture is an encoded picture.
type Picture struct {
	Data     []byte
	MIMEType string
	Size     image.Point
	Original image.Point
}

func (p *Picture) String() string {
	text := fmt.Sprintf("a picture of %dx%d pixels", p.Original.X, p.Original.Y)
	if p.Size != p.Original {
		text += fmt.Sprintf(", shown at %dx%d", p.Size.X, p.Size.Y)
	}
	return text
}

// Fit returns data as it is if that is small enough, and else as a smaller JPEG.
func Fit(data []byte) (*Picture, error) {
	header, format, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	size := image.Pt(header.Width, header.Height)
	if max(size.X, size.Y) > maxSourceSide || size.X*size.Y > maxSourcePixels {
		return nil, fmt.Errorf("it has %dx%d pixels, over the limit of 64 million or %d a side; shrink it in the sandbox", size.X, size.Y, maxSourceSide)
	}
	if size.X <= 0 || size.Y <= 0 {
		return nil, errors.New("it has no pixels")
	}
	encoded := data
	if format == "jpeg" {
		encoded = firstScans(data)
	}
	decoding.Lock()
	defer decoding.Unlock()
	source, _, err := image.Decode(bytes.NewReader(encoded)) // a damaged one would fail the model's whole request
	if err != nil && len(encoded) < len(data) {
		return nil, fmt.Errorf("it is damaged, or has over %d scans, which is the limit; save it again in the sandbox", maxScans)
	} else if err != nil {
		return nil, err
	}
	p := &Picture{Data: data, MIMEType: "image/" + format, Size: size, Original: size}
	longest := max(size.X, size.Y)
	for side := min(longest, maxSide); len(p.Data) > maxBytes || max(p.Size.X, p.Size.Y) > maxSide; side = side * 3 / 4 {
		p.Size = image.Pt(max(1, size.X*side/longest), max(1, size.Y*side/longest))
		scaled := image.NewRGBA(image.Rectangle{Max: p.Size})
		draw.Draw(scaled, scaled.Rect, image.White, image.Point{}, draw.Src) // JPEG has no transparency
		draw.ApproxBiLinear.Scale(scaled, scaled.Rect, source, source.Bounds(), draw.Over, nil)
		var smaller bytes.Buffer
		if err := jpeg.Encode(&smaller, scaled, &jpeg.Options{Quality: 85}); err != nil {
			return nil, err
		}
		p.Data, p.MIMEType = smaller.Bytes(), "image/jpeg"
	}
	return p, nil
}

// firstScans cuts a JPEG at the first marker of a scan beyond the limit. The
// same two bytes in what follows the picture, such as a video, do no harm.
func firstScans(data []byte) []byte {
	const startOfScan = "\xff\xda"
	pieces := bytes.SplitN(data, []byte(startOfScan), maxScans+2)
	if len(pieces) < maxScans+2 {
		return data
	}
	return data[:len(data)-len(pieces[maxScans+1])-len(startOfScan)]
}
