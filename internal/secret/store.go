package secret

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"sandbox-mcp/internal/hostfs"
)

// contents is the file. It is a stored format.
type contents struct {
	Salt    string            `json:"salt"` // outlasts the secrets, so that their markers stay known
	Secrets map[string]record `json:"secrets"`
}

type record struct {
	Value       []byte   `json:"value"` // a JSON string would not keep bytes that are not UTF-8
	Hosts       []string `json:"hosts,omitempty"`
	Header      string   `json:"header,omitempty"`
	Placeholder string   `json:"placeholder,omitempty"`
}

// Store is one project's secrets, safe for any number of goroutines and
// processes. They have a file of their own because bbolt would keep removed
// values in its free pages.
type Store struct {
	path string

	mu      sync.Mutex
	version fs.FileInfo // of the file when current was read; nil if there was none
	current *Set
}

// Open returns the store in dir. The file is made at the first Set.
func Open(dir string) *Store { return &Store{path: filepath.Join(dir, "secrets.json")} }

// File is where the secrets are kept.
func (s *Store) File() string { return s.path }

func newSalt() string { return strings.ToLower(rand.Text()[:8]) }

// Set adds or replaces a secret. One that stays bound keeps its placeholder,
// so that running programs go on working when a token is renewed.
func (s *Store) Set(ctx context.Context, secret Secret) error {
	if err := CheckName(secret.Name); err != nil {
		return err
	}
	secret, err := secret.canonical()
	if err != nil {
		return fmt.Errorf("set the secret %s: %w", secret.Name, err)
	}
	return s.change(ctx, func(secrets map[string]record) error {
		r := record{Value: []byte(secret.Value), Hosts: secret.Hosts, Header: secret.Header}
		if len(r.Hosts) > 0 {
			r.Placeholder = cmp.Or(secrets[secret.Name].Placeholder, NewPlaceholder())
		}
		secrets[secret.Name] = r
		return nil
	})
}

// Remove deletes a secret, and fails if there is none of that name.
func (s *Store) Remove(ctx context.Context, name string) error {
	return s.change(ctx, func(secrets map[string]record) error {
		if _, ok := secrets[name]; !ok {
			return fmt.Errorf("this project has no secret named %.80q; `sandbox-mcp secret ls` lists them", name)
		}
		delete(secrets, name)
		return nil
	})
}

func (s *Store) change(ctx context.Context, edit func(map[string]record) error) error {
	lock, err := hostfs.Lock(ctx, s.path+".lock")
	if err != nil {
		return fmt.Errorf("open the secrets: %w", err)
	}
	defer lock.Close()
	c, err := s.read()
	if err != nil {
		return err
	}
	if c.Secrets == nil {
		c.Secrets = map[string]record{}
	}
	if err := edit(c.Secrets); err != nil {
		return err
	}
	c.Salt = cmp.Or(c.Salt, newSalt())
	data, _ := json.MarshalIndent(c, "", "  ") // plain data
	if err := hostfs.WriteFile(s.path, append(data, '\n')); err != nil {
		return fmt.Errorf("write the secrets: %w", err)
	}
	// Inodes are reused and the kernel's own stamps are coarse, so Current could take two versions for one.
	return os.Chtimes(s.path, time.Time{}, time.Now())
}

func (s *Store) read() (c contents, _ error) {
	data, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	} else if err != nil {
		return c, fmt.Errorf("read the secrets: %w", err)
	}
	if json.Unmarshal(data, &c) != nil { // whose error may quote the file
		return c, fmt.Errorf("%s is damaged; delete it and set the secrets again", s.path)
	}
	return c, nil
}

// Current returns the secrets as they are now. While the file is unchanged
// that takes one stat and gives the same pointer.
func (s *Store) Current() (*Set, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	version, err := os.Stat(s.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the secrets: %w", err)
	}
	if s.current != nil && sameVersion(version, s.version) {
		return s.current, nil
	}
	c, err := s.read() // if this is newer than version, the next call reads it again
	if err != nil {
		return nil, err
	}
	var secrets []Secret
	for name, r := range c.Secrets {
		secrets = append(secrets, Secret{Name: name, Value: string(r.Value), Hosts: r.Hosts, Header: r.Header, Placeholder: r.Placeholder})
	}
	s.version, s.current = version, newSet(c.Salt, secrets, nil)
	return s.current, nil
}

func sameVersion(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
