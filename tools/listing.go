package tools

import (
	"context"
	"fmt"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/transfer"
)

// listing is a result's lists of paths, in text and as fields.
type listing struct {
	Reasons map[string]string `json:"reasons,omitempty"` // by path
	lines   string
	room    int
}

// list adds as many of the items as fit in a result, and returns their paths.
func (l *listing) list(ctx context.Context, title string, items transfer.Items) []string {
	paths := []string{}
	if items.Count > 0 {
		l.lines += "\n" + title + ":"
	}
	for _, item := range items.First {
		if l.room -= len(item.Path) + len(item.Reason); l.room < 0 && len(paths) > 0 {
			break
		}
		paths, l.Reasons[item.Path] = append(paths, item.Path), item.Reason
		l.lines += fmt.Sprintf("\n  %s (%s)", item.Path, item.Reason)
	}
	if len(paths) < items.Count {
		notes.Addf(ctx, "%s: only %d of %d are listed.", title, len(paths), items.Count)
	}
	return paths
}

// newListing leaves room for the paths to appear twice.
func (s *Service) newListing() listing {
	return listing{Reasons: map[string]string{}, room: s.Config.MaxOutput / 3}
}
