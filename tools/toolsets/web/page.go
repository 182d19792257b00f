package web

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/tools"
)

// placeholderSize is more than a page says while it waits for its scripts.
const placeholderSize = 80

type pageInput struct {
	URL    string `arg:"url"`
	Page   int    `arg:"page" default:"1"`
	Render bool   `arg:"render" default:"" about:"Run its scripts first, in the sandbox's Chromium"`
	tools.Target
}

type pageOutput struct {
	URL     string `json:"url"` // after redirects
	Title   string `json:"title"`
	Content string `json:"content"`
	Page    int    `json:"page"`
	Pages   int    `json:"pages"`
}

func (o pageOutput) Text() string {
	return strings.TrimSpace(fmt.Sprintf("%s\n%s (page %d of %d)\n\n%s", o.Title, o.URL, o.Page, o.Pages, o.Content))
}

func fetchWebpage(ctx context.Context, s *tools.Service, in pageInput) (out pageOutput, _ error) {
	url := strings.TrimSpace(in.URL)
	if !strings.Contains(url, "://") {
		url = "https://" + url
	}
	get := fetch
	if in.Render {
		get = render
	}
	page, err := get(ctx, s, in.Target, url)
	var doc document
	if err == nil {
		doc, err = read(ctx, page)
	}
	if err != nil {
		return out, fmt.Errorf("fetch %.200q: %w", url, err)
	}
	if !in.Render && len(doc.markdown) < placeholderSize && bytes.Contains(page.Body, []byte("<script")) {
		notes.Addf(ctx, "The page has scripts and little text. If they write its content, call again with render=true.")
	}
	pages := paginate(tools.SecretsOf(ctx).Mask(doc.markdown), s.Config.MaxOutput) // first, so that no page break hides a secret
	out = pageOutput{URL: line(page.URL), Title: line(doc.title), Page: max(in.Page, 1), Pages: len(pages)}
	if out.Page > out.Pages {
		return out, fmt.Errorf("there is no page %d; the last is %d", out.Page, out.Pages)
	}
	if out.Content = pages[out.Page-1]; out.Page < out.Pages {
		notes.Addf(ctx, "There is more: call again with page=%d.", out.Page+1)
	}
	return out, nil
}

// paginate cuts text into at least one page of about size bytes: between
// paragraphs if it can, else between lines, words or characters.
func paginate(text string, size int) (pages []string) {
	size = max(size, utf8.UTFMax)
	for len(text) > size {
		end := size
		for !utf8.RuneStart(text[end]) {
			end--
		}
		for _, gap := range []string{"\n\n", "\n", " "} {
			if at := strings.LastIndex(text[:end], gap); at > size/2 {
				end = at + len(gap)
				break
			}
		}
		pages, text = append(pages, text[:end]), text[end:]
	}
	return append(pages, text)
}

// line makes a server's text one short line.
func line(text string) string {
	return fmt.Sprintf("%.500s", strings.Join(strings.Fields(text), " "))
}
