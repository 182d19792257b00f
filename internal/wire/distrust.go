package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

// What a guest may answer. An honest agent stays far below each.
const (
	maxReply  = 4 << 20 // besides the output or the file that was asked for
	maxNotes  = 64      // before one reply
	maxValues = 200_000 // in one reply; each takes many times its text once decoded
	// maxLingering bounds the streams that the host has closed and the guest has not.
	maxLingering = 8192
)

var errMisbehaved = errors.New("the sandbox's agent broke the protocol")

func misbehaved(format string, args ...any) error {
	return fmt.Errorf("%w: %s. `reset` starts it afresh and keeps the workspace", errMisbehaved, fmt.Sprintf(format, args...))
}

// checkAnswer judges a guest's frame by its header. request is the payload that it answers.
func checkAnswer(request []byte, size, earlierNotes int) error {
	if earlierNotes > maxNotes {
		return misbehaved("it sent over %d notes", maxNotes)
	}
	if size <= maxReply {
		return nil
	}
	if limit := replyLimit(request); size > limit {
		return misbehaved("its reply of %d bytes is over the limit of %d", size, limit)
	}
	return nil
}

func replyLimit(request []byte) int {
	switch op, body, _ := bytes.Cut(request, []byte{'\n'}); string(op) {
	case string(ReadFile):
		return MaxFrame
	case string(Env): // JSON spells a control character in six bytes
		return 4 * maxReply
	default:
		var asked struct{ MaxOutput int }
		_ = json.Unmarshal(textOf(body), &asked) // most requests ask for no output
		return maxReply + 2*asked.MaxOutput
	}
}

// decodeReply reads the reply to op, which may have come from a guest by way of its keeper.
func decodeReply[Res any](op string, reply []byte) (res Res, _ error) {
	if len(reply) > maxValues && countCommas(textOf(reply)) >= maxValues {
		return res, fmt.Errorf("read the reply to %s: it has over %d values, which is the limit", op, maxValues)
	}
	res, err := decode[Res](reply)
	if err != nil {
		var none Res
		return none, fmt.Errorf("read the reply to %s: %.200s", op, err.Error()) // it may quote the reply
	}
	return res, nil
}

// countCommas counts those between the values of a JSON text, or more if they are few anyway.
func countCommas(text []byte) (commas int) {
	if all := bytes.Count(text, []byte{','}); all < maxValues {
		return all
	}
	inString := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case c == ',' && !inString:
			commas++
		}
	}
	return commas
}
