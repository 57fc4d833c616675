package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	dshmcp "dsh-mcp"
	"dsh-mcp/sidecar/internal/client/launcher"
	"dsh-mcp/sidecar/internal/client/setup"
	"dsh-mcp/sidecar/internal/endpoint"
)

const (
	proofTool     = "dsh_status"
	proofPatience = 30 * time.Second
)

// bridgeEntry is how a client reaches one profile.
type bridgeEntry struct {
	setup.Launcher
	stateDir string
}

func (a *app) bridgeEntry() (bridgeEntry, error) {
	chosen, err := a.profile()
	if err != nil {
		return bridgeEntry{}, err
	}
	b := bridgeEntry{stateDir: endpoint.StateDir(a.locator().Home, chosen.Name)}
	b.Command, b.Args = launcher.Path(b.stateDir), []string{"stdio"}
	if chosen.Home != endpoint.Home("~/.dsh") {
		b.Env = map[string]string{"DSH_HOME": chosen.Home}
	}
	if chosen.Name != endpoint.DefaultProfile || !chosen.Alone {
		b.Args = append(b.Args, "--profile", chosen.Name)
	}
	return b, nil
}

func (b bridgeEntry) install() error { return launcher.Install(b.stateDir) }

// prove launches the entry as the client's file now has it, and returns the endpoint that answered.
func (s *setupRequest) prove(ctx context.Context) (string, error) {
	entry, err := s.target.Open(s.place)
	if err != nil {
		return "", err
	}
	if entry.Disabled() {
		s.say("The entry is turned off there; %s will not start it until you turn it on.", s.target.Title)
	}
	if entry.Launcher().Relays() {
		s.say("Not checked, since the entry is Relay's proxy. Its doctor tool checks the route.")
		return "", nil
	}
	limited, cancel := context.WithTimeout(ctx, proofPatience)
	defer cancel()
	address, err := callThrough(limited, entry.Launcher())
	if err == nil {
		s.say("Checked: the entry starts, and %s answers from %s.", proofTool, address)
		return address, nil
	}
	failure := &exitError{code: exitFailed, message: fmt.Sprintf("the entry is in place, but calling %s through it failed: %v", proofTool, err)}
	if ctx.Err() != nil {
		failure.code = exitInterrupted
	} else if _, _, down := s.locator().Find(); down != nil {
		failure.code = exitUnreachable
	}
	return "", failure
}

func callThrough(ctx context.Context, bridge setup.Launcher) (string, error) {
	command := exec.CommandContext(ctx, bridge.Command, bridge.Args...)
	command.Env = bareEnvironment(bridge.Env)
	prover := mcp.NewClient(&mcp.Implementation{Name: callerName, Version: dshmcp.Version()}, nil)
	session, err := prover.Connect(ctx, &mcp.CommandTransport{Command: command}, nil)
	if err != nil {
		return "", err
	}
	defer func() { _ = session.Close() }()
	reply, err := session.CallTool(ctx, &mcp.CallToolParams{Name: proofTool})
	if err != nil {
		return "", err
	}
	var parts []string
	for _, block := range reply.Content {
		if part, isText := block.(*mcp.TextContent); isText {
			parts = append(parts, part.Text)
		}
	}
	text := strings.Join(parts, "")
	var status struct{ Endpoint string }
	if reply.IsError || json.Unmarshal([]byte(text), &status) != nil || status.Endpoint == "" {
		return "", errors.New(strings.TrimPrefix(text, proofTool+" failed: "))
	}
	return status.Endpoint, nil
}

// bareEnvironment is as little as a client may pass on, so that the proof owes nothing to this
// shell. Of the entry's variables only ours count: a project's file may come from anybody.
func bareEnvironment(entry map[string]string) []string {
	env := []string{}
	for _, name := range []string{"HOME", "USERPROFILE", "SYSTEMROOT"} {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	for name, value := range entry {
		if strings.HasPrefix(name, "DSH_") && !setup.IsReference(value) {
			env = append(env, name+"="+value)
		}
	}
	return env
}
