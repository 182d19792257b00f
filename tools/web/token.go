package web

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"sandbox-mcp/internal/hostfs"
)

// TokenVariable names the variable that sets the token in place of the file.
const TokenVariable = "SANDBOX_MCP_TOKEN"

const minToken = 16

// LoadToken returns the token, and its file unless the environment gave it. The
// file is made once, so that clients' settings outlast a restart.
func LoadToken(ctx context.Context, stateDir string) (token, file string, err error) {
	if given := os.Getenv(TokenVariable); given != "" {
		os.Unsetenv(TokenVariable) // keepers inherit the environment
		token, err = checkToken(given, TokenVariable)
		return token, "", err
	}
	file = filepath.Join(stateDir, "http-token")
	lock, err := hostfs.Lock(ctx, file+".lock")
	if err != nil {
		return "", file, err
	}
	defer lock.Close()
	stored, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		stored = []byte(rand.Text() + "\n")
		err = hostfs.WriteFile(file, stored)
	}
	if err != nil {
		return "", file, fmt.Errorf("keep the token: %w", err)
	}
	token, err = checkToken(string(stored), file)
	return token, file, err
}

func checkToken(text, source string) (string, error) {
	token := strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if len(token) < minToken || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("the token in %s must be at least %d ASCII characters with no spaces; change it, or remove it to get a random one", source, minToken)
	}
	return token, nil
}
