package tools

import (
	"context"
	"errors"
)

// Question asks a person to approve one action.
type Question struct {
	Action string // identifies it exactly; an answer holds for no other
	Text   string
	Once   string // how long the answer "once" lasts, if not until the sandbox stops
}

// Answer is a person's decision.
type Answer string

// The answers.
const (
	Declined Answer = ""
	Once     Answer = "once"
	Always   Answer = "always"
)

// Person is whoever is behind a client that can ask.
type Person func(context.Context, Question) (Answer, error)

// ErrAsking is what a Person returns when the question travels in this call's
// reply. The client then makes the call again, with the answer.
var ErrAsking = errors.New("waiting for a person's answer")

type personKey struct{}

// WithPerson lets the tools that are called with ctx ask for approval.
func WithPerson(ctx context.Context, person Person) context.Context {
	return context.WithValue(ctx, personKey{}, person)
}

var errCannotAsk = errors.New("this client cannot ask a person")

// Ask puts a question to the person behind the call. Return ErrAsking as it is; any other error means that nobody can be asked.
func Ask(ctx context.Context, q Question) (Answer, error) {
	person, ok := ctx.Value(personKey{}).(Person)
	if !ok {
		return Declined, errCannotAsk
	}
	return person(ctx, q)
}
