package tools

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/sandbox"
)

func TestAPanicIsAnErrorAndTheNextCallWorks(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.DiscardHandler))
	settings := &config.Config{ReplyWithin: time.Minute, Paths: config.Paths{State: t.TempDir()}}
	s := &Service{Project: sandbox.NewManager(settings).Project("/project")}
	divide := Declare(Tool{Name: "divide"}, func(ctx context.Context, _ *Service, in sampleInput) (batchWriteOutput, error) {
		notes.Addf(ctx, "Dividing.")
		return batchWriteOutput{10 / in.Count}, nil
	})
	res := s.Call(t.Context(), divide, []byte(`{"count": 0}`), nil)
	if !res.IsError || !strings.Contains(res.Text, "divide by zero") || res.Structured != nil {
		t.Errorf("a panic gave %+v", res)
	}
	res = s.Call(t.Context(), divide, nil, nil)
	if res.IsError || !strings.HasSuffix(res.Text, "\nNote: Dividing.") || string(res.Structured) != `{"count":2,"notes":["Dividing."]}` {
		t.Errorf("the next call gave %q and %s", res.Text, res.Structured)
	}
}
