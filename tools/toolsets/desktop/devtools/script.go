package devtools

import (
	"cmp"
	"context"
	_ "embed" // for the scripts
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// MaxText bounds, in characters, what is read of a page.
const MaxText = 5 << 20

var (
	//go:embed elements.js
	elementsScript string
	//go:embed show.js
	showScript string
)

// remoteObject is a value in the page.
type remoteObject struct {
	Type, Subtype, Description, ObjectID string
	Value                                json.RawMessage
}

// String gives a primitive's value, and an object's description.
func (o remoteObject) String() string {
	var text string
	if o.Type == "string" && json.Unmarshal(o.Value, &text) == nil {
		return text
	}
	return cmp.Or(o.Description, string(o.Value), o.Type)
}

type scriptError struct {
	Text, URL                      string
	LineNumber, ExecutionContextID int
	Exception                      *remoteObject
}

func (e *scriptError) Error() string {
	if e.Exception == nil {
		return fmt.Sprintf("%.2000s", e.Text)
	}
	return fmt.Sprintf("%.2000s", e.Exception.String())
}

func (p *Page) run(ctx context.Context, method string, arguments params) (remoteObject, error) {
	res, err := call[struct {
		Result           remoteObject
		ExceptionDetails *scriptError
	}](ctx, p.Session, method, arguments)
	if err == nil && res.ExceptionDetails != nil {
		err = res.ExceptionDetails
	}
	return res.Result, err
}

func evaluate[T any](ctx context.Context, p *Page, expression string) (out T, _ error) {
	result, err := p.run(ctx, "Runtime.evaluate", params{"expression": expression, "awaitPromise": true, "returnByValue": true})
	if err == nil && result.Value != nil && json.Unmarshal(result.Value, &out) != nil {
		err = errors.New("the page gave a value of the wrong kind")
	}
	return out, err
}

// expand describes the plain objects among values as JSON, until they fill size bytes.
// They must be of one frame. It takes one round trip, however many they are.
func (p *Page) expand(ctx context.Context, size int, values ...*remoteObject) error {
	values = slices.DeleteFunc(values, func(o *remoteObject) bool { return o.ObjectID == "" || o.Type != "object" || o.Subtype == "error" })
	if len(values) == 0 {
		return nil
	}
	arguments := []params{{"value": size}}
	for _, o := range values {
		arguments = append(arguments, params{"objectId": o.ObjectID})
	}
	result, err := p.run(ctx, "Runtime.callFunctionOn",
		params{"objectId": values[0].ObjectID, "functionDeclaration": showScript, "arguments": arguments, "returnByValue": true})
	var texts []string
	_ = json.Unmarshal(result.Value, &texts) // without them, the browser's descriptions stand
	for i, text := range texts[:min(len(texts), len(values))] {
		values[i].Description = cmp.Or(text, values[i].Description)
	}
	return err
}

// Evaluate runs JavaScript as the DevTools console does, and returns the value of its last expression.
func (p *Page) Evaluate(ctx context.Context, script string) (string, error) {
	arguments := params{"expression": script, "replMode": true, "awaitPromise": true, "userGesture": true}
	if deadline, ok := ctx.Deadline(); ok {
		arguments["timeout"] = max(1, time.Until(deadline).Milliseconds()) // so that a loop does not outlive the call
	}
	result, err := p.run(ctx, "Runtime.evaluate", arguments)
	if err == nil && result.Subtype == "promise" {
		result, err = p.run(ctx, "Runtime.callFunctionOn",
			params{"objectId": result.ObjectID, "functionDeclaration": "function () { return this }", "awaitPromise": true})
	}
	if err == nil {
		err = p.expand(ctx, MaxText, &result)
	}
	return result.String(), err
}

// outcome is what a function of elements.js returns.
type outcome struct {
	Problem string
	Final   bool // waiting will not solve the problem
	Text    string
	X, Y    float64
	Insert  bool // the field is ready for its text
}

// onElement calls a function of elements.js, again and again for a while if the element is not ready.
func (p *Page) onElement(ctx context.Context, function, selector, value string) (outcome, error) {
	const patience, pause = 5 * time.Second, 100 * time.Millisecond
	arguments, _ := json.Marshal([]string{function, selector, value}) // strings
	for start := time.Now(); ; {
		res, err := evaluate[outcome](ctx, p, fmt.Sprintf("(%s)(%d, ...%s)", elementsScript, MaxText, arguments))
		if err != nil || res.Problem == "" {
			return res, err
		}
		deadline, limited := ctx.Deadline()
		if res.Final || time.Since(start) > patience || limited && time.Until(deadline) < 5*pause {
			return res, fmt.Errorf("%.4000s", res.Problem)
		}
		time.Sleep(pause)
	}
}

// Text returns what an element shows, or the whole page for an empty selector.
func (p *Page) Text(ctx context.Context, selector string) (string, error) {
	res, err := p.onElement(ctx, "text", selector, "")
	return strings.TrimSpace(res.Text), err
}

// HTML returns the document as its scripts have left it.
func (p *Page) HTML(ctx context.Context) (string, error) {
	res, err := p.onElement(ctx, "html", "", "")
	return res.Text, err
}

// Click clicks an element with the mouse.
func (p *Page) Click(ctx context.Context, selector string) error {
	res, err := p.onElement(ctx, "click", selector, "")
	if err != nil {
		return err
	}
	p.post("Input.dispatchMouseEvent", params{"type": "mouseMoved", "x": res.X, "y": res.Y})
	for _, kind := range []string{"mousePressed", "mouseReleased"} {
		if err := do(ctx, p.Session, "Input.dispatchMouseEvent", params{"type": kind, "x": res.X, "y": res.Y, "button": "left", "clickCount": 1}); err != nil {
			return err
		}
	}
	return nil
}

// Fill replaces a field's text, chooses an option of a list, or sets a checkbox to "true" or "false".
func (p *Page) Fill(ctx context.Context, selector, value string) error {
	res, err := p.onElement(ctx, "fill", selector, value)
	if err != nil || !res.Insert {
		return err
	}
	return do(ctx, p.Session, "Input.insertText", params{"text": value})
}
