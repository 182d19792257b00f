package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"sandbox-mcp/tools"
)

type searchInput struct {
	Query string `arg:"query"`
	Limit int    `arg:"limit" default:"10" max:"30"`
	Page  int    `arg:"page" default:"1"`
	tools.Target
}

type result struct {
	Title   string `json:"title"`
	URL     string `json:"url"`
	Content string `json:"content"`
}

// searchOutput is also the part of SearXNG's reply that is read.
type searchOutput struct {
	Results []result `json:"results"`
}

func (o searchOutput) Text() string {
	if len(o.Results) == 0 {
		return "No results."
	}
	var text strings.Builder
	for i, r := range o.Results {
		fmt.Fprintf(&text, "%d. %s\n   %s\n   %s\n", i+1, r.Title, r.URL, r.Content)
	}
	return text.String()
}

func search(ctx context.Context, s *tools.Service, in searchInput) (out searchOutput, _ error) {
	server, err := url.Parse(s.Config.Web.SearXNG)
	if err != nil || server.Host == "" {
		return out, fmt.Errorf("no search server is set; have a person put a SearXNG server's URL in %s, as `searxng` under [web]", s.Config.Paths.File)
	}
	if strings.TrimSpace(in.Query) == "" {
		return out, errors.New("`query` is empty; give the words to search for")
	}
	if !strings.HasSuffix(server.Path, "/search") {
		server = server.JoinPath("search")
	}
	server.RawQuery = url.Values{"q": {in.Query}, "format": {"json"}, "pageno": {strconv.Itoa(max(in.Page, 1))}}.Encode()
	page, err := fetch(ctx, s, in.Target, server.String())
	if errors.Is(err, statusError(http.StatusForbidden)) || err == nil && json.Unmarshal(page.Body, &out) != nil {
		err = errors.New("it gave no JSON; have a person add json to search.formats in SearXNG's settings.yml")
	}
	if err != nil {
		return out, fmt.Errorf("search with %s: %w", server.Host, err)
	}
	found := out.Results
	out.Results = []result{}
	for _, r := range found[:min(len(found), max(in.Limit, 1))] {
		out.Results = append(out.Results, result{line(r.Title), line(r.URL), line(r.Content)})
	}
	return out, nil
}
