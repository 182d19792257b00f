package testkit

import (
	"context"
	_ "embed" // for the script
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"sandbox-mcp/internal/hostfs"
)

//go:embed engine.sh
var engineScript string

// Engine is a Podman service with a socket and storage of its own.
type Engine struct {
	Socket string

	dir    string
	cmd    *exec.Cmd
	life   *os.File // its stdin; the service ends when that does
	client http.Client
}

// StartEngine starts one. The caller must Close it.
func StartEngine() (_ *Engine, err error) {
	if err := Need("podman", "runc", "unshare"); err != nil {
		return nil, err
	}
	e := &Engine{}
	if e.dir, err = os.MkdirTemp("", "sandbox-mcp-engine-"); err != nil {
		return nil, err
	}
	e.Socket = filepath.Join(e.dir, "socket")
	e.client.Transport = &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return hostfs.Dial(e.Socket)
	}}
	stdin, life, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	e.life, e.cmd = life, exec.Command("sh", "-c", engineScript, "engine.sh", e.dir, engineScript)
	e.cmd.Stdin, e.cmd.SysProcAttr = stdin, &syscall.SysProcAttr{Setpgid: true}
	if err := e.cmd.Start(); err != nil {
		return nil, err
	}
	if err := Poll(func() error { _, err := e.Containers(); return err }); err != nil {
		log, _ := os.ReadFile(filepath.Join(e.dir, "log"))
		return nil, errors.Join(fmt.Errorf("start podman: %w\n%s", err, log), e.Close())
	}
	return e, nil
}

// Host is the engine's DOCKER_HOST.
func (e *Engine) Host() string { return "unix://" + e.Socket }

// Close ends the engine and its containers, and removes its storage.
func (e *Engine) Close() error {
	return errors.Join(e.life.Close(), e.cmd.Wait(), hostfs.RemoveAll(e.dir))
}

// EngineGet decodes the engine's reply to a GET.
func EngineGet[T any](e *Engine, path string) (reply T, err error) {
	response, err := e.client.Get("http://engine" + path)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("GET %s: %s", path, response.Status)
	}
	return reply, json.NewDecoder(response.Body).Decode(&reply)
}

// Containers names the engine's containers, running or not.
func (e *Engine) Containers() (names []string, _ error) {
	list, err := EngineGet[[]struct{ Names []string }](e, "/containers/json?all=1")
	for _, container := range list {
		names = append(names, strings.TrimPrefix(container.Names[0], "/"))
	}
	return names, err
}

// Volumes names the engine's volumes.
func (e *Engine) Volumes() (names []string, _ error) {
	list, err := EngineGet[struct{ Volumes []struct{ Name string } }](e, "/volumes")
	for _, volume := range list.Volumes {
		names = append(names, volume.Name)
	}
	return names, err
}

// RemoveVolume removes a volume behind the program's back, as a prune would.
func (e *Engine) RemoveVolume(name string) error {
	request, err := http.NewRequest(http.MethodDelete, "http://engine/volumes/"+name, nil)
	if err != nil {
		return err
	}
	response, err := e.client.Do(request)
	if err != nil {
		return err
	}
	if response.Body.Close(); response.StatusCode != http.StatusNoContent {
		return fmt.Errorf("remove the volume %s: %s", name, response.Status)
	}
	return nil
}
