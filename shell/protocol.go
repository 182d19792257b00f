package shell

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// The shell's side of the protocol. Names are quoted against aliases. Sourcing
// the command outside any && or || keeps its `set -e` working. A shell reads its
// input a byte at a time, so what is sent for each call is short: __r runs it, and __e ends it,
// or __q if there is nothing to save.
// Its own stderr is /dev/null. Its state is overwritten in place, since truncating a file has ext4 write it out.
const (
	commonSetup = `
__r='\. "$__sb_dir/command" <&2 >"$__sb_dir/out" 2>"$__sb_dir/err"'
__sb_save() {
	\export -p; \printf '\0'; $__sb_defined; \printf '\0'; \trap; \printf '%s\0%s\0%s\0' "$-${__sb_jobs:+${!-}}" "${PWD-}" "$1"
} 1<>"$__sb_dir/state"
__e() {
	__sb_status=$?
	case $-${SHELLOPTS-}${IFS-} in "$__sb_plain") ;; *) \set +aefuvxC; __sb_reset; IFS=$__sb_ifs; esac
	\unset -f eval exec command cd printf trap export set compgen $__sb_dot
	\exec 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-
	$__sb_disown
	__sb_save $1
	\printf '%s %s\n' $1 $__sb_status
}
__q() { \printf '%s %s\n' $1 $?; }
trap '{ \set +eux; __sb_save exit; } 2>/dev/null' EXIT
readonly __r __sb_dir __sb_jobs __sb_dot __sb_disown __sb_defined __sb_ifs="$IFS"
`
	// Without disown, a later `wait` would wait for an earlier call's children.
	bashSetup = `__sb_dot=. __sb_disown='disown -a' __sb_defined='compgen -aA function' __sb_plain=$-$SHELLOPTS$IFS
__sb_reset() { \set +ET +o pipefail +o posix; }` + commonSetup + `readonly -f __e __q __sb_save __sb_reset
`
	// Other shells cannot disown, so __sb_jobs has one with children replaced.
	// They run the EXIT trap on a signal only if that has a trap too.
	posixSetup = `__sb_dot= __sb_disown= __sb_defined= __sb_plain= __sb_jobs=1
__sb_reset() { \command set +o pipefail; }
trap 'exit 143' TERM` + commonSetup
)

// StdinFile is the shell word for the file that holds a command's stdin.
const StdinFile = `"$__sb_dir/in"`

const noncePrefix = "@"

// send has the shell run line and then print the nonce that it returns. The
// marker has a line to itself, since some errors drop the rest of theirs.
func (sh *shell) send(line string) (nonce string) {
	nonce = noncePrefix + rand.Text()[:8]
	end := "__e"
	if sh.plain {
		end = "__q"
	}
	_, _ = sh.input.WriteString(line + "\n" + end + " " + nonce + "\n") // a dead shell shows in await
	return nonce
}

// readMarkers keeps only the newest line that may be a marker: traps can print here too.
func (sh *shell) readMarkers(r *os.File) {
	defer r.Close()
	for lines := bufio.NewReaderSize(r, 512); ; {
		line, err := lines.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
		if !bytes.Contains(line, []byte(noncePrefix)) {
			continue
		}
		select {
		case <-sh.markers:
		default:
		}
		sh.markers <- string(line)
	}
}

// readState takes over what the shell saved after the call with that nonce, or
// as it exited. It returns the shell's options and traps, and which of the two it was.
func (sh *shell) readState(nonce string) (fingerprint, savedBy string) {
	sh.buffer.Reset()
	_, _ = sh.buffer.ReadFrom(io.NewSectionReader(sh.saved, 0, 8<<20)) // what is missing shows below
	// The last part is left from a longer state.
	parts := strings.SplitN(sh.buffer.String(), "\x00", 6)
	if len(parts) != 6 || parts[4] != nonce && parts[4] != "exit" {
		return "", ""
	}
	exports, fingerprint, dir, savedBy := parts[0], parts[2], parts[3], parts[4]
	sh.defined = parts[1]
	if filepath.IsAbs(dir) {
		sh.state.Dir = dir
	}
	if exports != sh.exports && exports != "" {
		sh.exports, sh.state.Env = exports, parseExports(exports)
	}
	return fingerprint, savedBy
}
