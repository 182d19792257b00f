package image

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const maxIndexDepth = 4

// platformError says that an image runs only on other platforms.
type platformError struct {
	arch string
	have []string
}

func (e *platformError) Error() string {
	return fmt.Sprintf("it is for %s, and this machine needs linux/%s; use an image built for that (`--platform linux/%[2]s` in Docker)",
		strings.Join(e.have, ", "), e.arch)
}

// checkPlatform gives an image that does not say the benefit of the doubt.
func checkPlatform(imageOS, imageArch, arch string) error {
	switch have := cmp.Or(imageOS, "linux") + "/" + cmp.Or(imageArch, arch); have {
	case "linux/" + arch:
		return nil
	case "unknown/unknown": // how Docker marks attestations
		return errNotImage
	default:
		return &platformError{arch, []string{have}}
	}
}

// matching opens each item and returns those that are images for this machine.
// If none is, the error lists the platforms on offer.
func matching[Item, Result any](items []Item, open func(Item) (Result, error)) ([]Result, error) {
	var results []Result
	var others platformError
	for _, item := range items {
		result, err := open(item)
		if other, ok := errors.AsType[*platformError](err); ok {
			others = platformError{other.arch, append(others.have, other.have...)}
		} else if err == nil {
			results = append(results, result)
		} else if !errors.Is(err, errNotImage) {
			return nil, err
		}
	}
	switch {
	case len(results) > 0:
		return results, nil
	case len(others.have) == 0:
		return nil, errNotImage
	}
	slices.Sort(others.have)
	others.have = slices.Compact(others.have)
	return nil, &others
}

// resolver finds the image for linux/arch in a source.
type resolver struct {
	src   source
	arch  string
	depth int
}

// resolve takes a manifest or an index.
func (r resolver) resolve(ctx context.Context, raw []byte) (*document, error) {
	entries, err := indexEntries(raw)
	if err != nil {
		return nil, err
	}
	if len(entries) > 0 {
		docs, err := r.resolveEach(ctx, entries)
		if err != nil {
			return nil, err
		}
		return docs[0], nil
	}
	doc, err := parseDocument(raw, func(config v1.Hash) ([]byte, error) { return fetchJSON(ctx, r.src.blob, config) })
	if err != nil {
		return nil, err
	}
	return doc, checkPlatform(doc.config.OS, doc.config.Architecture, r.arch)
}

// resolveEach returns at least one image, or an error.
func (r resolver) resolveEach(ctx context.Context, entries []v1.Descriptor) ([]*document, error) {
	if r.depth++; r.depth > maxIndexDepth {
		return nil, errors.New("bad index: nested too deeply")
	}
	return matching(entries, func(entry v1.Descriptor) (*document, error) {
		if p := entry.Platform; p != nil {
			if err := checkPlatform(p.OS, p.Architecture, r.arch); err != nil {
				return nil, err
			}
		}
		raw, err := fetchJSON(ctx, r.src.manifest, entry.Digest)
		if err != nil {
			return nil, err
		}
		return r.resolve(ctx, raw)
	})
}

// indexEntries returns nothing for a manifest. The lowest variant, which runs
// on the most processors, comes first.
func indexEntries(raw []byte) ([]v1.Descriptor, error) {
	var index v1.IndexManifest
	if err := json.Unmarshal(raw, &index); err != nil {
		return nil, fmt.Errorf("bad manifest: %w", err)
	}
	variant := func(d v1.Descriptor) string { return cmp.Or(d.Platform, &v1.Platform{}).Variant }
	slices.SortStableFunc(index.Manifests, func(a, b v1.Descriptor) int { return cmp.Compare(variant(a), variant(b)) })
	return index.Manifests, nil
}
