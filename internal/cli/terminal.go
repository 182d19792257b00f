package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"unicode"

	"golang.org/x/term"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/internal/wire"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// makeRaw passes on each key of the terminal on stdin as it is typed, until restore is called.
func makeRaw() (restore func(), _ error) {
	fd := int(os.Stdin.Fd())
	before, err := term.MakeRaw(fd)
	return func() { _ = term.Restore(fd, before) }, err // it fails only if the terminal has gone
}

// windowSize is the size of the terminal on stdin, or the usual one if it does not say.
func windowSize() wire.WindowSize {
	columns, rows, err := term.GetSize(int(os.Stdin.Fd()))
	if err != nil || columns == 0 || rows == 0 {
		columns, rows = 80, 24
	}
	return wire.WindowSize{Rows: uint16(rows), Columns: uint16(columns)}
}

// printable spells out the control characters in text, which may be a guest's, so that a terminal does not obey them.
func printable(text string) string {
	var out strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// oneLine is printable for text that must not be able to pass for further lines.
func oneLine(text string) string { return strings.ReplaceAll(printable(text), "\n", `\n`) }

// printText prints a result. A terminal gets it made safe, and a pipe gets it as it is.
func printText(text string) {
	statusLine.clear()
	if isTerminal(os.Stdout) {
		text = printable(text)
	}
	if text != "" {
		fmt.Println(strings.TrimSuffix(text, "\n"))
	}
}

func printJSON[T any](value T) error {
	encoded, err := json.Marshal(value)
	printText(string(encoded))
	return err
}

func printTable(rows ...[]string) {
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(w, oneLine(strings.Join(row, "\t"))) // to memory
	}
	_ = w.Flush()
	printText(table.String())
}

// printList prints items as a table, or as a JSON array.
func printList[T any](items []T, asJSON bool, header []string, row func(T) []string) error {
	if asJSON {
		return printJSON(append([]T{}, items...))
	}
	rows := [][]string{header}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	printTable(rows...)
	return nil
}

// statusLine shows progress on stderr: in place on a terminal, and elsewhere a line for each step that moves data.
var statusLine progressLine

type progressLine struct {
	mu      sync.Mutex
	step    string
	visible bool
}

func (l *progressLine) show(u progress.Update) {
	l.mu.Lock()
	defer l.mu.Unlock()
	width, _, err := term.GetSize(int(os.Stderr.Fd()))
	if err == nil {
		text := u.String()
		if u.Total > 0 {
			const cells = 20
			filled := int(cells * min(u.Done, u.Total) / u.Total)
			text = "[" + strings.Repeat("#", filled) + strings.Repeat(" ", cells-filled) + "] " + text
		}
		fmt.Fprintf(os.Stderr, "\r\x1b[K%.*s", cmp.Or(width, 80)-1, oneLine(text))
		l.visible = true
	} else if u.Message != l.step && u.Done+u.Total > 0 {
		if u.Total > 0 {
			fmt.Fprintf(os.Stderr, "%s (%v)\n", oneLine(u.Message), config.Size(u.Total))
		} else {
			fmt.Fprintln(os.Stderr, oneLine(u.Message))
		}
		l.step = u.Message
	}
}

func (l *progressLine) clear() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.visible {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
		l.visible = false
	}
}
