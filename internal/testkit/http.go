package testkit

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"
)

// HTTPServer is a running `serve --http`.
type HTTPServer struct {
	*Server
	URL       string
	TokenFile string `json:"token_file"`
	Token     string // the file's; empty if the environment gave it
}

// ListenHTTP starts `serve --http` on a free port of loopback, and waits until it listens.
func (h *Home) ListenHTTP(flags ...string) (*HTTPServer, error) {
	server, err := start(h.Command(append([]string{"serve", "--http", "0", "--json"}, flags...)...))
	if err != nil {
		return nil, err
	}
	s := &HTTPServer{Server: server}
	if err := s.readStart(); err != nil {
		return nil, errors.Join(fmt.Errorf("serve --http: %w", err), s.Close())
	}
	return s, nil
}

func (s *HTTPServer) readStart() error {
	if err := s.stdout.SetReadDeadline(time.Now().Add(Patience)); err != nil {
		return err
	}
	line, err := bufio.NewReader(s.stdout).ReadBytes('\n')
	if err != nil {
		return err
	}
	if err := json.Unmarshal(line, s); err != nil || s.TokenFile == "" {
		return err
	}
	token, err := os.ReadFile(s.TokenFile)
	s.Token = strings.TrimSpace(string(token))
	return err
}

// Close sends SIGTERM and waits for the server to exit. It may be called again.
func (s *HTTPServer) Close() error {
	_ = s.Process.Signal(syscall.SIGTERM) // it may have ended
	return s.Server.Close()
}
