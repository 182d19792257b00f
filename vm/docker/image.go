package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"sandbox-mcp/internal/agentbin"
)

// The engine's only image is the agent, at agentPath. A sandbox's image is a volume, which the agent unpacks.
const (
	agentRepository = "localhost/sandbox-mcp-agent"
	agentPath       = "/sandbox-agent"
)

func agentImage(agent agentbin.Agent) string {
	sum := sha256.Sum256([]byte(agent.ID))
	return fmt.Sprintf("%s:%x", agentRepository, sum[:8])
}

// importAgent sends the agent to the engine as an image, and drops those of other versions.
func (e *engine) importAgent(ctx context.Context, agent agentbin.Agent) error {
	program, err := agent.Bytes()
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	err = w.WriteHeader(&tar.Header{Name: agentPath[1:], Mode: 0o555, Size: int64(len(program))})
	if err == nil {
		_, err = w.Write(program)
	}
	if err = errors.Join(err, w.Close()); err != nil {
		return err
	}
	name := agentImage(agent)
	steps, err := e.send(ctx, http.MethodPost, "/images/create?fromSrc=-&repo="+url.QueryEscape(name), "application/x-tar", archive.Bytes())
	for decoder := json.NewDecoder(bytes.NewReader(steps)); err == nil && decoder.More(); {
		var step struct{ Error string }
		if err = decoder.Decode(&step); step.Error != "" {
			err = errors.New(printable(step.Error))
		}
	}
	if err != nil {
		return fmt.Errorf("send the agent to the engine: %w", err)
	}
	e.removeAgentsBut(ctx, name)
	return nil
}

// removeAgentsBut only tidies, and the engine refuses for an image that is in use.
func (e *engine) removeAgentsBut(ctx context.Context, keep string) {
	filter := url.QueryEscape(`{"reference":["` + agentRepository + `"]}`)
	images, _ := get[[]struct{ RepoTags []string }](ctx, e, "/images/json?filters="+filter)
	for _, image := range images {
		if !slices.Contains(image.RepoTags, keep) && len(image.RepoTags) == 1 && strings.HasPrefix(image.RepoTags[0], agentRepository+":") {
			_ = e.remove(ctx, "/images/"+image.RepoTags[0])
		}
	}
}
