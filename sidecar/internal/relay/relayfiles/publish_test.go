package relayfiles

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/config"
)

var tokenA, tokenB = strings.Repeat("a", 43), strings.Repeat("b", 43)

func publish(t *testing.T, p *Publisher, fresh string) (Descriptor, string) {
	t.Helper()
	token, err := p.Token(fresh)
	if err := errors.Join(err, p.Ready()); err != nil {
		t.Fatal(err)
	}
	descriptor, err := ReadDescriptor(p.descriptorPath())
	if err != nil {
		t.Fatal(err)
	}
	if stored, err := ReadToken(descriptor.TokenFilePath); err != nil || stored != token {
		t.Fatalf("the file does not hold the token: %v", err)
	}
	return descriptor, token
}

func TestFilesAcrossPortsCrashesAndStops(t *testing.T) {
	home := t.TempDir()
	on := func(port, pid int) *Publisher {
		return &Publisher{Settings: &config.Relay{}, Home: home, WebURL: "http://127.0.0.1", Port: port, HarnessPID: pid}
	}
	first := on(39301, 1)
	descriptor, _ := publish(t, first, tokenA)
	if descriptor.AuthorityID != "embedded-c17d7ad49cf78f0b43215088" || descriptor.OwnerEpoch != 1 ||
		descriptor.TokenFilePath != filepath.Join(home, "plugins/dsh-relay/web/28d661e9e5e75dd6af555d80/relay-token") {
		t.Errorf("%+v", descriptor)
	}
	if descriptor, _ = publish(t, on(39301, 2), tokenB); descriptor.OwnerEpoch != 2 {
		t.Errorf("after a crash: %+v", descriptor)
	}

	fixed := on(5, 3)
	fixed.Settings.Token = tokenB
	if _, token := publish(t, fixed, ""); token != tokenB {
		t.Error("the configured token is not in use")
	}
	last := on(6, 4)
	if _, token := publish(t, last, tokenB); token != tokenA || len(last.ofEachPort(tokenName)) != 1 {
		t.Errorf("on a new port the token is %.3s, in %v", token, last.ofEachPort(tokenName))
	}

	for _, p := range []*Publisher{first, last} {
		if err := p.Stop(); err != nil {
			t.Fatal(err)
		}
		_, err := ReadDescriptor(p.descriptorPath())
		status, _ := ReadStatus(StatusPath(p.descriptorPath()))
		if stopped := p == last; errors.Is(err, os.ErrNotExist) != stopped || (status.State == Stopped) != stopped {
			t.Errorf("after the stop on port %d: %v, %s", p.Port, err, status.State)
		}
	}
}

func TestATokenFileAsPeopleSaveIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	for content, want := range map[string]error{"\ufeff" + tokenA + "\r\n": nil, "short": ErrInvalid} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		p := &Publisher{Settings: &config.Relay{TokenFile: path}, Home: t.TempDir()}
		if token, err := p.Token(tokenB); !errors.Is(err, want) || (token == tokenA) != (want == nil) {
			t.Errorf("%q gives %q, %v", content, token, err)
		}
	}
}

func TestDeletingTheTokenFileRevokesTheTokenOnEveryPort(t *testing.T) {
	const relaysPort = 1
	for _, next := range []int{relaysPort, 2, 3} {
		home := t.TempDir()
		on := func(port int) *Publisher {
			return &Publisher{Settings: &config.Relay{}, Home: home, WebURL: "http://127.0.0.1", Port: port}
		}
		relays := filepath.Join(Root(home, ""), shortHash(hostIdentity(relaysPort)))
		if err := errors.Join(file.Write(filepath.Join(relays, tokenName), []byte(tokenA)), file.Write(filepath.Join(relays, stateName), nil)); err != nil {
			t.Fatal(err)
		}
		descriptor, token := publish(t, on(2), tokenB)
		if err := os.Remove(descriptor.TokenFilePath); err != nil || token != tokenA {
			t.Fatalf("Relay's token became %.3s, %v", token, err)
		}
		if _, token := publish(t, on(next), tokenB); token != tokenB {
			t.Errorf("the token is back on port %d", next)
		}
		if _, token := publish(t, on(relaysPort), ""); token != tokenB {
			t.Errorf("after port %d, the token is back on Relay's", next)
		}
	}
}

func TestATokenThatCannotBeSavedYetIsSavedLater(t *testing.T) {
	p := &Publisher{Settings: &config.Relay{}, Home: t.TempDir(), WebURL: "http://127.0.0.1", Port: 1, HarnessPID: 1}
	obstacle := filepath.Join(p.root(), lastPortName)
	if err := os.MkdirAll(obstacle, 0o700); err != nil {
		t.Fatal(err)
	}
	if token, err := p.Token(tokenA); token != tokenA || err == nil {
		t.Fatalf("token %.3s, %v", token, err)
	}
	if err := os.Remove(obstacle); err != nil {
		t.Fatal(err)
	}
	if _, token := publish(t, p, tokenA); token != tokenA {
		t.Errorf("the token became %.3s", token)
	}
}
