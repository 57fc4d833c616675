package relayfiles

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"time"

	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/base/isotime"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/endpoint"
)

const (
	embedded  = "embedded"
	tokenName = "relay-token"
	// lastPortName is the file that names the directory whose token was published last.
	lastPortName = "relay-last-port"
)

// Publisher writes the files of one activation.
type Publisher struct {
	Settings      *config.Relay
	Home, Profile string
	// WebURL is the Harness's loopback address, with no trailing slash.
	WebURL           string
	Port, HarnessPID int
	StartedAt        time.Time

	tokenPath string
	published Status
}

func (p *Publisher) root() string { return Root(p.Home, p.Profile) }

func (p *Publisher) descriptorPath() string {
	return cmp.Or(p.Settings.EndpointDescriptor, DescriptorPath(cmp.Or(p.Settings.StateDirectory, p.root())))
}

// ofEachPort returns the files of that name that Relay kept, a directory for each port.
func (p *Publisher) ofEachPort(name string) []string {
	dirs, _ := os.ReadDir(p.root()) // Without the directory there are none.
	var paths []string
	for _, dir := range dirs {
		path := filepath.Join(p.root(), dir.Name(), name)
		if _, err := os.Stat(path); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// StateFiles returns the places where Relay may have left state for this profile.
func (p *Publisher) StateFiles() []string {
	paths := p.ofEachPort(stateName)
	if p.Settings.StateDirectory != "" {
		paths = append(paths, filepath.Join(p.Settings.StateDirectory, stateName))
	}
	return paths
}

// Token returns the route's token, having made sure that a file holds it. A token that no setting
// or file gives is the one last used on any port, or else fresh. An error that comes with a token
// means only that it is not saved yet: call again with that token.
func (p *Publisher) Token(fresh string) (string, error) {
	dir := cmp.Or(p.Settings.StateDirectory, filepath.Join(p.root(), shortHash(hostIdentity(p.Port))))
	// A configured token has a file of its own, so that it ends with its setting.
	fixedPath := filepath.Join(cmp.Or(p.Settings.StateDirectory, p.root()), tokenName+"-configured")
	if p.Settings.Token != "" {
		p.tokenPath = fixedPath
		return p.Settings.Token, file.Write(fixedPath, []byte(p.Settings.Token+"\n"))
	}
	_ = os.Remove(fixedPath)

	p.tokenPath = cmp.Or(p.Settings.TokenFile, filepath.Join(dir, tokenName))
	if p.Settings.TokenFile == "" && p.Settings.StateDirectory == "" {
		return p.carryToken(fresh)
	}
	return p.tokenOr(fresh)
}

// tokenOr returns the token in the token file, which it first makes if there is none.
func (p *Publisher) tokenOr(fallback string) (string, error) {
	if token, err := ReadToken(p.tokenPath); !errors.Is(err, os.ErrNotExist) {
		return token, err
	}
	if err := file.Create(p.tokenPath, []byte(fallback+"\n")); err != nil && !errors.Is(err, os.ErrExist) {
		return fallback, err
	}
	return ReadToken(p.tokenPath)
}

// carryToken brings the token that was published last to this port. If its file has been deleted,
// the token is revoked, and no copy that Relay keeps for another port may bring it back.
func (p *Publisher) carryToken(fresh string) (string, error) {
	earlierPath := p.lastTokenPath()
	token, err := ReadToken(earlierPath)
	if errors.Is(err, os.ErrNotExist) {
		token, err = fresh, nil
	}
	if err == nil && earlierPath == p.tokenPath {
		token, err = p.tokenOr(token)
	} else if err == nil {
		err = file.Write(p.tokenPath, []byte(token+"\n"))
	}
	if err == nil {
		err = file.Write(filepath.Join(p.root(), lastPortName), []byte(filepath.Base(filepath.Dir(p.tokenPath))+"\n"))
	}
	if err != nil {
		return token, err
	}
	// A directory with more than the token in it is Relay's, and stays as it is.
	if others, _ := os.ReadDir(filepath.Dir(earlierPath)); earlierPath != p.tokenPath && len(others) == 1 {
		_ = os.Remove(earlierPath)
		_ = os.Remove(filepath.Dir(earlierPath))
	}
	return token, nil
}

// lastTokenPath returns the file that was published last or, at the first start, Relay's: this
// port's, else its newest.
func (p *Publisher) lastTokenPath() string {
	if dir, err := file.ReadText(filepath.Join(p.root(), lastPortName)); err == nil {
		return filepath.Join(p.root(), filepath.Base(string(dir)), tokenName)
	}
	path := p.tokenPath
	if _, err := os.Stat(path); err == nil {
		return path
	}
	var latest time.Time
	for _, candidate := range p.ofEachPort(tokenName) {
		_, err := ReadToken(candidate)
		if info, statErr := os.Stat(candidate); err == nil && statErr == nil && info.ModTime().After(latest) {
			path, latest = candidate, info.ModTime()
		}
	}
	return path
}

// Ready announces the route, after [Publisher.Token].
func (p *Publisher) Ready() error {
	status := p.status(Ready)
	err := file.WriteJSON(p.descriptorPath(), Descriptor{
		SchemaVersion: 1, AuthorityID: status.AuthorityID, Mode: embedded, MCPURL: p.WebURL + p.Settings.Route,
		TokenFilePath: p.tokenPath, HostWebURL: p.WebURL + "/", OwnerEpoch: *status.OwnerEpoch, UpdatedAt: status.UpdatedAt,
	})
	if err != nil {
		return err
	}
	return p.write(status)
}

// Fail says why the route is closed.
func (p *Publisher) Fail(failure Failure) error {
	status := p.status(Failed)
	status.LastError = &failure
	return errors.Join(p.removeDescriptor(), p.write(status))
}

// Stop withdraws the route, unless another activation has written the files since.
func (p *Publisher) Stop() error {
	current, err := ReadStatus(StatusPath(p.descriptorPath()))
	if err != nil || current.UpdatedAt != p.published.UpdatedAt || current.AuthorityID != p.published.AuthorityID {
		return nil
	}
	status := p.status(Stopped)
	status.OwnerPID, status.ProcessStartedAt, status.OwnerEpoch = nil, nil, nil
	return errors.Join(p.removeDescriptor(), p.write(status))
}

func (p *Publisher) removeDescriptor() error {
	if err := os.Remove(p.descriptorPath()); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

func (p *Publisher) write(status Status) error {
	p.published = status
	return file.WriteJSON(StatusPath(p.descriptorPath()), status)
}

func (p *Publisher) status(state string) Status {
	identity := hostIdentity(p.Port)
	authority := embedded + "-" + shortHash(embedded+"\x00"+identity)
	// The epoch counts the Harnesses that took this port over from one that did not stop cleanly.
	epoch := 1
	if last, err := ReadStatus(StatusPath(p.descriptorPath())); err == nil && last.AuthorityID == authority && last.OwnerEpoch != nil {
		epoch = max(*last.OwnerEpoch, 1)
		if last.OwnerPID == nil || *last.OwnerPID != p.HarnessPID {
			epoch++
		}
	}
	return Status{
		SchemaVersion: 1, State: state, AuthorityID: authority, Mode: embedded, InstanceID: authority,
		OwnerPID: &p.HarnessPID, ProcessStartedAt: new(isotime.FromMs(p.StartedAt.UnixMilli())), OwnerEpoch: &epoch,
		HostIdentity: identity, Profile: cmp.Or(p.Profile, endpoint.DefaultProfile), DSHHome: p.Home, UpdatedAt: isotime.Now(),
	}
}
