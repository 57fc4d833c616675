# Tools that the machine lacks are installed into the ignored .cache; see docs/development.md.
export PATH := $(CURDIR)/.cache/bin:$(PATH)

# TASK is the user's text: neither make nor a shell may expand it.
override TASK := $(value TASK)
export TASK
MAKEOVERRIDES :=

.PHONY: build run dist setup test test-clients soak simulate lint bench

build:
	@command -v node >/dev/null || go run ./e2e/cmd/setup
	@env node scripts/build.mjs

run: build
	@go run ./e2e/cmd/demo

dist:
	@go run ./e2e/cmd/dist $(PLATFORMS)

setup:
	@go run ./e2e/cmd/setup

# Tests wait much of the time, so three at once suit two cores. lint has the vetting.
test: setup
	go test -race -vet=off -p 3 -parallel 3 -timeout 20m $(TESTFLAGS) ./...

# Most of the time goes to one long wait for each client, so they all run at once.
test-clients: setup
	go test -race -vet=off -count=1 -parallel 6 -timeout 20m $(TESTFLAGS) ./e2e/clients -clients

soak: setup
	go test -race -count=1 -timeout 3h -v ./e2e/faults -run TestSeededFaults -faults $(or $(FAULTS),1000) -seed $(or $(SEED),1)

simulate:
	go test -count=1 -timeout 1h -v ./sidecar/internal/simulation -run TestSimulation -faults $(or $(FAULTS),10000) -seed $(or $(SEED),1)

# The linter's shared cache would report findings at the paths of other checkouts.
lint:
	@go run ./e2e/cmd/setup -linters
	env GOLANGCI_LINT_CACHE="$(CURDIR)/.cache/golangci-lint" golangci-lint run
	go vet ./...
	GOOS=windows go vet ./...
	GOOS=darwin go vet ./...
	e2e/node_modules/.bin/oxlint --deny-warnings
	e2e/node_modules/.bin/tsc

bench:
	@go run ./e2e/cmd/bench $(ROWS)
