# Works with GNU make 3.81, which macOS ships.

GOOS    := $(shell go env GOOS)
GOARCH  ?= $(shell go env GOARCH)
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PREFIX  ?= $(HOME)/.local
# Not every shell expands the ~ in PREFIX=~/opt.
BINDIR  := $(DESTDIR)$(if $(filter ~%,$(firstword $(PREFIX))),$(HOME)$(subst ~,,$(PREFIX)),$(PREFIX))/bin
DIST    := dist
OUTPUT  := bin/sandbox-mcp
AGENT   := internal/agentbin/built/agent-$(GOARCH)
BUILD   := go build -trimpath -buildvcs=false
PROGRAM := $(BUILD) -tags prebuilt -ldflags '-s -w -X main.version=$(VERSION)'
# With the build's flags, so that they share its compiled packages.
TEST    := CGO_ENABLED=0 go test -trimpath -count=1
KILLS   ?= 2000
SEED    ?= $(shell date +%s)
export RAPID_SEED ?= 1

# A tool's folder is named for its version, so raising the version installs it again.
GOLANGCI_LINT := bin/tools/github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0/golangci-lint
ACTIONLINT    := bin/tools/github.com/rhysd/actionlint/cmd/actionlint@v1.7.12/actionlint

.PHONY: build agent install dist test test-slow soak test-vz bench lint lint-workflows check-macos pin

build: agent
ifeq ($(GOOS),darwin)
# macOS remembers a file's signature, and kills a program that was rewritten in place.
	rm -f $(OUTPUT).new
	CGO_ENABLED=1 $(PROGRAM) -o $(OUTPUT).new .
	codesign --force --sign - --identifier sandbox-mcp --entitlements vm/vz/entitlements.plist $(OUTPUT).new
	mv -f $(OUTPUT).new $(OUTPUT)
else
	CGO_ENABLED=0 $(PROGRAM) -o $(OUTPUT) .
endif

# The binary embeds the whole folder, so another architecture's agent must go.
agent:
	@rm -f $(filter-out $(AGENT)%,$(wildcard $(dir $(AGENT))agent-*))
	CGO_ENABLED=0 GOOS=linux GOARCH=$(GOARCH) $(BUILD) -ldflags '-s -w' -o $(AGENT) ./guestagent/cmd/agent
	go tool buildid $(AGENT) | sed 's|.*/||' > $(AGENT).id

# By rename, so that a server that is running keeps its own file.
install: build
	mkdir -p "$(BINDIR)"
	install -m 755 $(OUTPUT) "$(BINDIR)/.sandbox-mcp.new"
	mv -f "$(BINDIR)/.sandbox-mcp.new" "$(BINDIR)/sandbox-mcp"
	@echo 'Installed. Next: $(BINDIR)/sandbox-mcp setup CLIENT'
	@case ":$$PATH:" in *":$(BINDIR):"*) ;; *) echo '$(BINDIR) is not on your PATH; clients do not need it to be.' ;; esac

dist:
	$(MAKE) build OUTPUT=bin/release/sandbox-mcp
	GOARCH= go run ./scripts/dist -program bin/release/sandbox-mcp -version '$(VERSION)' -os $(GOOS) -arch $(GOARCH) -to '$(DIST)'

test: build
	scripts/install-packages test
	$(TEST) -timeout 20m ./...

# On a Mac. VMTEST_FILES names a folder that holds busybox.tar; see docs/development.md.
test-vz: agent
	rm -f bin/vz.test
	CGO_ENABLED=1 go test -c -o bin/vz.test ./vm/vz
	codesign --force --sign - --entitlements vm/vz/entitlements.plist bin/vz.test
	cd vm/vz && ../../bin/vz.test -test.v -test.timeout 20m

# The arm64 guest that a Mac boots, KVM and vsock inside an emulated VM, and installs under emulation.
test-slow: build
	scripts/install-packages test-slow
	$(TEST) -timeout 45m -tags slow -run '^TestSlow' -v ./e2e ./vm/process ./vm/qemu

# The slow suite's test of crashes, forty times as long and with a new seed.
soak: build
	scripts/install-packages test
	$(TEST) -timeout 0 -tags slow -run '^TestSlowCrashes$$' -v ./e2e -kills $(KILLS) -seed $(SEED)

# Each decoder's fuzz test in turn, for FUZZTIME. `make test` runs only their seeds.
.PHONY: fuzz load
FUZZTIME ?= 20s
fuzz: agent
	git grep -o '^func Fuzz[A-Za-z0-9]*' -- '*_test.go' | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) "./$$(dirname $$file)" || exit; done

# Hundreds of sandboxes and 100,000 calls, on the binary and on one with the race detector, which takes a C compiler.
# Also the limits that take long to reach. LOAD is a regular expression for the tests, and PERCENT shrinks the numbers.
LOAD    ?= ^TestLoad
PERCENT ?= 100
load: build
	scripts/install-packages test
	CGO_ENABLED=1 $(BUILD) -race -tags prebuilt -o bin/sandbox-mcp-race ./e2e/internal/raced
	$(TEST) -timeout 90m -tags load -run '$(value LOAD)' -v ./e2e -percent $(PERCENT)

# BENCH is a regular expression for the rows to measure.
bench: build
	scripts/install-packages bench
	go run ./bench -run '$(value BENCH)'

lint: $(GOLANGCI_LINT)
	$(GOLANGCI_LINT) run ./...

lint-workflows: $(ACTIONLINT)
	$(ACTIONLINT)

check-macos:
	go run ./scripts/checkmacos
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 $(BUILD) -o /dev/null .
	CGO_ENABLED=0 GOOS=darwin GOARCH=amd64 $(BUILD) -o /dev/null .

pin:
	go run ./vm/kernel/internal/repin vm/kernel/pins.go

$(GOLANGCI_LINT) $(ACTIONLINT):
	GOBIN='$(CURDIR)/$(@D)' go install $(patsubst bin/tools/%,%,$(@D))
