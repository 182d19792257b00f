package web

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
)

const maxBody = 32 << 20 // as much as a message on stdio

// readBody returns a request's JSON, whatever type it claims: curl's default is a form's.
func readBody(w http.ResponseWriter, r *http.Request, limit int64) (json.RawMessage, error) {
	tooLarge := func() error {
		return refuse(http.StatusRequestEntityTooLarge, "the body is over the limit of %d bytes; send it in parts", limit)
	}
	if r.ContentLength > limit {
		return nil, tooLarge()
	}
	body := bytes.NewBuffer(make([]byte, 0, r.ContentLength+1+bytes.MinRead))
	_, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge()
	} else if err != nil {
		return nil, refuse(http.StatusBadRequest, "read the body: %w", err)
	}
	return bytes.TrimSpace(bytes.TrimPrefix(body.Bytes(), []byte("\ufeff"))), nil
}

// decodeBody reads a small object.
func decodeBody[T any](w http.ResponseWriter, r *http.Request) (value T, _ error) {
	body, err := readBody(w, r, 4<<10)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(body, &value); err != nil {
		return value, refuse(http.StatusBadRequest, "the body must be a JSON object: %w", err)
	}
	return value, nil
}

func writeBody(w http.ResponseWriter, status int, mediaType string, body []byte) {
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // a caller that has gone needs no answer
}

func jsonLine[T any](value T) []byte {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // plain data
	return line.Bytes()
}

func writeJSON[T any](w http.ResponseWriter, value T) error {
	writeBody(w, http.StatusOK, "application/json", jsonLine(value))
	return nil
}

// problem is the body of every refusal.
type problem struct {
	Error string `json:"error"`
}

func writeError(w http.ResponseWriter, err error) {
	status := http.StatusInternalServerError
	if known, ok := errors.AsType[statusError](err); ok {
		status = known.status
	}
	writeBody(w, status, "application/json", jsonLine(problem{err.Error()}))
}

// stream is a response sent in pieces, by goroutines that may outlive its handler.
type stream struct {
	mediaType string

	mu    sync.Mutex
	w     http.ResponseWriter // nil once ended
	begun bool
}

// send writes the headers if they are still to come, and piece.
func (s *stream) send(piece []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.w == nil {
		return io.ErrClosedPipe
	}
	if !s.begun {
		s.begun = true
		s.w.Header().Set("Content-Type", s.mediaType)
	}
	if _, err := s.w.Write(piece); err != nil {
		return err
	}
	return http.NewResponseController(s.w).Flush()
}

// end gives the response back to the handler, and says whether any of it was sent.
func (s *stream) end() (begun bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.w = nil
	return s.begun
}
