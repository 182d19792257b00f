package drivers

import (
	"context"
	"strings"
	"sync"
	"time"

	"sandbox-mcp/internal/config"
)

// Finding is what this host can do for one isolation.
type Finding struct {
	Isolation config.Isolation `json:"isolation"`
	Available bool             `json:"available"`
	Detail    string           `json:"detail,omitempty"` // what is wrong or missing, with the fix
}

// Survey looks at every isolation but none. It fetches a kernel and boots it
// only if the configured isolation would. scratch is an empty folder to try things in.
func (o Options) Survey(ctx context.Context, configured config.Isolation, scratch string) []Finding {
	const enginePatience = 3 * time.Second
	findings := []Finding{{Isolation: config.VM}, {Isolation: config.Container}, {Isolation: config.Docker}, {Isolation: config.Process}}
	var all sync.WaitGroup
	for i := range findings {
		f := &findings[i]
		all.Go(func() {
			var err error
			switch {
			case f.Isolation == config.VM:
				f.Detail, err = o.surveyVM(ctx, configured == config.VM || configured == config.Auto)
			case f.Isolation == config.Container:
				err = o.surveyContainer(ctx, scratch)
			case f.Isolation == config.Docker && configured != config.Docker:
				brief, cancel := context.WithTimeout(ctx, enginePatience)
				defer cancel()
				err = o.prepare(brief, Docker)
			default:
				err = o.prepare(ctx, Name(f.Isolation))
			}
			if f.Available = err == nil; err != nil {
				f.Detail = strings.TrimSpace(err.Error())
			}
		})
	}
	all.Wait()
	return findings
}

func (o Options) prepare(ctx context.Context, name Name) error {
	driver, err := o.Open(name)
	if err == nil {
		_, err = driver.Prepare(ctx)
	}
	return err
}
