// Command raced is sandbox-mcp for building with the race detector.
//
// Servers and keepers write their reports where GORACE says. A warden does not
// inherit that variable, and its standard error, which its agent shares, is kept
// only in memory. So here it goes to the file $HOME/race.wardens.
package main

import (
	"log"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/cli"
)

func main() {
	if os.Args[0] == "sandbox-warden" {
		reports, err := os.OpenFile(filepath.Join(os.Getenv("HOME"), "race.wardens"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err == nil {
			err = unix.Dup2(int(reports.Fd()), unix.Stderr)
			reports.Close()
		}
		if err != nil {
			log.Fatal(err)
		}
	}
	os.Exit(cli.Main("raced", os.Args[1:]))
}
