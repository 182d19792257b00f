package web

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/JohannesKaufmann/dom"
	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"
	"golang.org/x/net/html/charset"

	"sandbox-mcp/internal/egress"
)

// document is a page as a model reads it. Its text is valid UTF-8.
type document struct{ title, markdown string }

// read converts HTML, and takes other text as it is.
func read(ctx context.Context, page egress.Page) (doc document, _ error) {
	sniffed := http.DetectContentType(page.Body)
	kind, _, _ := mime.ParseMediaType(cmp.Or(page.ContentType, sniffed))
	if !strings.HasPrefix(sniffed, "text/") && !strings.HasPrefix(kind, "text/") {
		return doc, fmt.Errorf("it is %.80s, not text; download it in the sandbox instead", kind)
	}
	text := page.Body
	if !utf8.Valid(text) {
		encoding, _, _ := charset.DetermineEncoding(text, page.ContentType)
		text, _ = io.ReadAll(encoding.NewDecoder().Reader(bytes.NewReader(text))) // from memory
		text = bytes.ToValidUTF8(text, []byte("\uFFFD"))                          // what starts as UTF-8 is passed through unchecked
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if kind != "text/html" && kind != "application/xhtml+xml" {
		return document{markdown: string(text)}, nil
	}
	root, err := html.Parse(bytes.NewReader(text))
	if err != nil {
		return doc, err
	}
	if title := dom.FindFirstNode(root, named("title")); title != nil {
		doc.title = dom.CollectText(title)
	}
	convert := converter.NewConverter(converter.WithPlugins(
		base.NewBasePlugin(), commonmark.NewCommonmarkPlugin(),
		table.NewTablePlugin(table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal), table.WithNewlineBehavior(table.NewlineBehaviorPreserve)),
	))
	address := baseURL(root, page.URL)
	markdown, err := convert.ConvertNode(mainContent(root), converter.WithContext(ctx), converter.WithDomain(address))
	doc.markdown = string(markdown)
	return doc, err
}

func named(name string) func(*html.Node) bool {
	return func(n *html.Node) bool { return n.Type == html.ElementNode && n.Data == name }
}

func attribute(n *html.Node, name string) string { return dom.GetAttributeOr(n, name, "") }

// baseURL is what the page's links are relative to.
func baseURL(root *html.Node, address string) string {
	own, err := url.Parse(address)
	if element := dom.FindFirstNode(root, named("base")); element != nil && err == nil {
		if other, err := own.Parse(attribute(element, "href")); err == nil {
			return other.String()
		}
	}
	return address
}

// mainContent drops what surrounds a page's content, and returns the element
// that the page marks as its main one, if that holds a fair part of the rest.
func mainContent(root *html.Node) *html.Node {
	prune(root, false)
	whole := textSize(root)
	for _, marks := range []func(*html.Node) bool{isMain, named("article")} {
		if found := dom.FindAllNodes(root, marks); len(found) == 1 && textSize(found[0]) > whole/4 {
			return found[0]
		}
	}
	return root
}

func isMain(n *html.Node) bool { return named("main")(n) || attribute(n, "role") == "main" }

func textSize(n *html.Node) int { return len(strings.Join(strings.Fields(dom.CollectText(n)), "")) }

// prune removes furniture below n. Inside the content, a header or an aside is part of it.
func prune(n *html.Node, inContent bool) {
	for _, child := range slices.Collect(n.ChildNodes()) {
		switch {
		case child.Type != html.ElementNode:
		case isFurniture(child), !inContent && slices.Contains([]string{"header", "footer", "aside"}, child.Data):
			n.RemoveChild(child)
		default:
			prune(child, inContent || isMain(child) || child.Data == "article" || child.Data == "section")
		}
	}
}

func isFurniture(n *html.Node) bool {
	_, hidden := dom.GetAttribute(n, "hidden")
	return hidden && attribute(n, "role") != "tabpanel" || attribute(n, "aria-hidden") == "true" ||
		n.Data == "img" && strings.HasPrefix(attribute(n, "src"), "data:") ||
		slices.Contains([]string{"head", "script", "style", "template", "noscript", "svg", "nav", "dialog", "button", "select"}, n.Data) ||
		slices.Contains([]string{"navigation", "banner", "contentinfo", "search", "dialog"}, attribute(n, "role"))
}
