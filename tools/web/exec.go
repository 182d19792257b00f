package web

import (
	"encoding/base64"
	"io"
	"net/http"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/tools"
)

const linesType = "application/x-ndjson"

// outputLine is a piece of a command's output. The last line is the outcome instead, or a problem.
type outputLine struct {
	Stdout string `json:"stdout,omitempty"`
	Stderr string `json:"stderr,omitempty"`
}

func (s *Server) streamExec(w http.ResponseWriter, r *http.Request) error {
	if _, err := find(s.tools, "exec"); err != nil {
		return err
	}
	query, err := parameters(r, "encoding")
	if err != nil {
		return err
	}
	encoding := query.Get("encoding")
	if encoding != "" && encoding != "utf-8" && encoding != "base64" {
		return refuse(http.StatusBadRequest, "the parameter `encoding` must be utf-8 or base64")
	}
	arguments, err := readBody(w, r, maxBody)
	if err != nil {
		return err
	}
	response := &stream{mediaType: linesType, w: w}
	stdout := &channel{to: response, exact: encoding == "base64"}
	stderr := &channel{to: response, exact: encoding == "base64", stderr: true}
	res := s.call(tools.Patiently(r.Context()), tools.StreamedExec(func() (io.Writer, io.Writer) {
		_ = response.send(nil) // a caller that has gone cancels the call
		return stdout, stderr
	}), arguments, nil)

	last := jsonLine(problem{res.Text})
	if !res.IsError { // so the tool has returned, and writes no more
		_, _ = stdout.send(stdout.held), stderr.send(stderr.held)
		last = jsonLine(res.Structured)
	}
	if !response.end() {
		return failure(res, arguments)
	}
	_, _ = w.Write(last)
	return nil
}

// channel turns one of a command's outputs into lines.
type channel struct {
	to            *stream
	stderr, exact bool
	held          []byte // the start of a character whose end is still to come
}

func (c *channel) Write(p []byte) (int, error) {
	if c.exact {
		return len(p), c.send(base64.StdEncoding.AppendEncode(nil, p))
	}
	c.held = append(c.held, p...)
	whole := clip.TrimEnd(c.held)
	err := c.send(whole)
	c.held = append(c.held[:0], c.held[len(whole):]...)
	return len(p), err
}

func (c *channel) send(text []byte) error {
	switch {
	case len(text) == 0:
		return nil
	case c.stderr:
		return c.to.send(jsonLine(outputLine{Stderr: string(text)}))
	default:
		return c.to.send(jsonLine(outputLine{Stdout: string(text)}))
	}
}
