GOARCH  ?= $(shell go env GOARCH)
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
AGENT   := internal/agentbin/built/agent-$(GOARCH)
BUILD   := go build -trimpath -buildvcs=false

.PHONY: build agent test bench lint pin

build: agent
	CGO_ENABLED=0 $(BUILD) -ldflags '-s -w -X main.version=$(VERSION)' -o bin/sandbox-mcp .

agent:
	CGO_ENABLED=0 GOOS=linux GOARCH=$(GOARCH) $(BUILD) -ldflags '-s -w' -o $(AGENT) ./guestagent/cmd/agent
	go tool buildid $(AGENT) | sed 's|.*/||' > $(AGENT).id
