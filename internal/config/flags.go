package config

import (
	"iter"
	"strings"

	"github.com/spf13/pflag"
)

// AddFlags adds --config, --project and a flag for each top-level key.
func AddFlags(flags *pflag.FlagSet) {
	flags.Var(&flagValue{placeholder: "path"}, "config", "settings file (default ~/.config/sandbox-mcp/config.toml)")
	flags.Var(&flagValue{placeholder: "path"}, "project", "project directory that the sandboxes belong to")
	for _, k := range topKeys(&Config{}) {
		flag := flags.VarPF(&flagValue{placeholder: k.placeholder, fallback: k.fallback}, k.flag(), "", k.usage)
		if k.placeholder == "bool" {
			flag.NoOptDefVal = "true"
		}
		// A second flag, because cobra does not pass a set's name normaliser
		// on to subcommands.
		if k.name != flag.Name {
			alias := *flag
			alias.Name, alias.Hidden = k.name, true
			flags.AddFlag(&alias)
		}
	}
}

// flagValue records each use of a flag and leaves judging it to Load, so that
// a server given a bad value can still start and report it.
type flagValue struct {
	placeholder, fallback string
	texts                 []string
}

func (f *flagValue) Type() string { return f.placeholder }

func (f *flagValue) String() string {
	if len(f.texts) == 0 {
		return f.fallback
	}
	return strings.Join(f.texts, ",")
}

func (f *flagValue) Set(text string) error {
	f.texts = append(f.texts, text)
	return nil
}

// flagTexts returns each use of a flag from AddFlags. A subcommand's own flag
// of the same name is not a setting.
func flagTexts(flags *pflag.FlagSet, name string) []string {
	if flag := flags.Lookup(name); flag != nil {
		if v, ok := flag.Value.(*flagValue); ok {
			return v.texts
		}
	}
	return nil
}

// flagText returns the last use of a flag, or "".
func flagText(flags *pflag.FlagSet, name string) string {
	if texts := flagTexts(flags, name); len(texts) > 0 {
		return texts[len(texts)-1]
	}
	return ""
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
