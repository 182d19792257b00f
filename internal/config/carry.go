package config

import (
	"iter"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
)

// The variables that move Paths.
const (
	HomeVariable  = "SANDBOX_MCP_HOME"
	CacheVariable = "SANDBOX_MCP_CACHE"
)

// Home returns the folder that HomeVariable names, or "" if it is not set.
func (p Paths) Home() string {
	if os.Getenv(HomeVariable) == "" {
		return ""
	}
	return filepath.Dir(p.State)
}

// GivenFlags yields the name of each flag from AddFlags that was used, with one value that has the effect of all its uses.
func GivenFlags(flags *pflag.FlagSet) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		more := true
		flags.VisitAll(func(flag *pflag.Flag) {
			texts := flagTexts(flags, flag.Name)
			if !more || flag.Hidden || len(texts) == 0 {
				return
			}
			if flag.Value.Type() != "list" {
				texts = texts[len(texts)-1:]
			}
			more = yield(flag.Name, strings.Join(texts, ","))
		})
	}
}
