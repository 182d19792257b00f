package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"sandbox-mcp/tools"
	"sandbox-mcp/tools/toolsets"
)

func everyCommand(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, below := range cmd.Commands() {
		if cmd.Name() != "completion" && !below.Hidden {
			all = append(all, everyCommand(below)...)
		}
	}
	return all
}

func TestEveryCommandHasAnExampleAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, cmd := range everyCommand(rootCommand("test")) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("the help of `%s` has no example of it", cmd.CommandPath())
		}
		if name := strings.TrimPrefix(cmd.CommandPath(), "sandbox-mcp "); !strings.Contains(string(manual), "`"+name) {
			t.Errorf("docs/commands.md lacks `%s`", name)
		}
	}
}

// TestMentionedCommandsExist covers what no test runs: commands within sentences, and the examples in help.
func TestMentionedCommandsExist(t *testing.T) {
	root := rootCommand("test")
	mentions := map[string][][]string{}
	example := regexp.MustCompile(`(?m)(?:^  |\| |\()sandbox-mcp ([^|<>#)\n]*)`)
	for _, cmd := range everyCommand(root) {
		mentions["the help of "+cmd.CommandPath()] = example.FindAllStringSubmatch(cmd.Example, -1)
	}
	pages, _ := filepath.Glob("../../docs/*.md")
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		mentions[page] = regexp.MustCompile("`sandbox-mcp ([^`|<>]*)").FindAllStringSubmatch(string(text), -1)
	}
	for where, found := range mentions {
		for _, mention := range found {
			if err := checkMention(root, strings.Fields(mention[1])); err != nil {
				t.Errorf("%s has %q: %v", where, mention[0], err)
			}
		}
	}
}

// checkMention takes a word in capitals for a placeholder.
func checkMention(root *cobra.Command, words []string) error {
	cmd, rest, err := root.Find(words)
	if err != nil {
		return err
	}
	cmd.InitDefaultHelpFlag()
	cmd.InheritedFlags() // which adds them to Flags
	for i, word := range rest {
		name, _, _ := strings.Cut(strings.Trim(word, "[]'."), "=")
		flag, isFlag := strings.CutPrefix(name, "--")
		switch {
		case word == "--":
			return nil
		case isFlag && cmd.Flags().Lookup(flag) == nil:
			return fmt.Errorf("no flag %s", name)
		case i > 0 || isFlag || name == strings.ToUpper(name):
		case cmd.HasSubCommands():
			return fmt.Errorf("no command %s", name)
		case cmd.Name() == "call":
			if _, err := tools.Find(toolsets.All(), name); err != nil {
				return err
			}
		}
	}
	return nil
}
