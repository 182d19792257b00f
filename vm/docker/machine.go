package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"sandbox-mcp/internal/agentbin"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
)

// machine is a container on an engine. It has the name of its data volume, so the engine lets only one use that.
type machine struct {
	engine  *engine
	name    string
	volumes wire.Volumes
	lock    *os.File
	stream  io.ReadWriteCloser
	console vm.Console
	stop    sync.Once
}

// run creates and starts the container, mending what can be mended on the way.
func (m *machine) run(ctx context.Context, agent agentbin.Agent, request containerRequest) (err error) {
	const attempts = 6
	for range attempts {
		switch err = m.try(ctx, request); {
		case err == nil:
			return nil
		case says(err, "no such image"), says(err, "image not known"):
			if err := m.engine.importAgent(ctx, agent); err != nil {
				return err
			}
		case says(err, "already in use"), request.HostConfig.askForLess(err):
			if err := m.engine.removeContainer(ctx, m.name); err != nil {
				return err
			}
		default:
			return fmt.Errorf("start a container: %w", err)
		}
	}
	return fmt.Errorf("start a container: %w", err)
}

func (m *machine) try(ctx context.Context, request containerRequest) error {
	if err := post(ctx, m.engine, "/containers/create?name="+m.name, request); err != nil {
		return err
	}
	stream, err := m.engine.attach(ctx, m.name, &m.console)
	if err != nil {
		return err
	}
	if err := m.engine.do(ctx, http.MethodPost, "/containers/"+m.name+"/start"); err != nil {
		return errors.Join(err, stream.Close())
	}
	m.stream = stream
	return nil
}

func (m *machine) Connect(context.Context) (io.ReadWriteCloser, error) { return m.stream, nil }
func (m *machine) Volumes() wire.Volumes                               { return m.volumes }
func (m *machine) Console() string                                     { return m.console.String() }

func (m *machine) Stop() {
	m.stop.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		if m.name != "" {
			_ = m.engine.removeContainer(ctx, m.name) // else it ends with its stdin, or at the next start
		}
		if m.stream != nil {
			m.stream.Close()
		}
		m.engine.close()
		m.lock.Close()
	})
}
