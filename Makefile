# Tools that the machine lacks are installed into the ignored .cache; see docs/development.md.
export PATH := $(CURDIR)/.cache/bin:$(PATH)

.PHONY: build setup test lint

build:
	@command -v node >/dev/null || go run ./e2e/cmd/setup
	@env node scripts/build.mjs

setup:
	@go run ./e2e/cmd/setup

test: setup
	go test -race -timeout 20m ./...

lint:
	@go run ./e2e/cmd/setup -linters
	env golangci-lint run
	go vet ./...
	GOOS=windows go vet ./...
	GOOS=darwin go vet ./...
	e2e/node_modules/.bin/oxlint --deny-warnings
	e2e/node_modules/.bin/tsc
