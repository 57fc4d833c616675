package link

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"unicode"

	dshmcp "dsh-mcp"
	"dsh-mcp/cordis/patch"
	"dsh-mcp/sidecar/internal/base/process"
	"dsh-mcp/sidecar/internal/endpoint"
)

const startAdvice = "start the Harness, or run `dsh-mcp doctor`"

// Locator finds the endpoint. Each value that is not given comes from the endpoint file.
type Locator struct {
	URL, Token string
	// File is the one endpoint file to read. Without it, Home and Profile lead to one.
	File          string
	Home, Profile string
	// Selfcheck picks the token of the Harness's own models, whatever Token is.
	Selfcheck bool

	harness Sighting
}

// Locate returns the endpoint as it is now.
func (l *Locator) Locate() (Target, error) {
	target := Target{URL: l.URL}
	if !l.Selfcheck {
		target.Token, target.FixedToken = l.Token, l.Token != ""
	}
	if target.URL == "" || target.Token == "" {
		file, path, err := l.Find()
		if err != nil {
			return Target{}, err
		}
		if l.Selfcheck {
			file.Token = file.SelfcheckToken
		}
		target.URL, target.Token = cmp.Or(target.URL, file.URL), cmp.Or(target.Token, file.Token)
		if target.URL == "" || target.Token == "" {
			return Target{}, linkErrorf(NotRunning, 0, "%s lacks a URL or a token", path).
				advise("restart the Harness to have it written again")
		}
	}
	return target, target.check()
}

func (t Target) check() error {
	if address, err := url.Parse(t.URL); err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https") {
		return errors.New("the endpoint's URL must look like http://127.0.0.1:PORT/mcp")
	} else if address.User != nil || address.Query().Has("token") {
		return errors.New("a token in the URL is not accepted; set DSH_MCP_TOKEN instead")
	}
	if strings.ContainsFunc(t.Token, unicode.IsControl) {
		return errors.New("the token holds a line break or another control character")
	}
	return nil
}

// Find returns the endpoint file of a Harness that is running, and its path.
func (l *Locator) Find() (file endpoint.File, path string, err error) {
	file, path, err = l.find()
	if err == nil {
		l.harness.Saw(file.PID)
	}
	if failure, ok := errors.AsType[*Error](err); ok {
		failure.Patience = l.harness.Patience(failure.Patience)
	}
	return file, path, err
}

func (l *Locator) find() (endpoint.File, string, error) {
	if l.File != "" {
		return readLive(l.File)
	}
	if l.Profile != "" {
		return l.findProfile()
	}
	file, path, sharedErr := readLive(endpoint.DefaultPath(l.Home))
	// With one profile, or none that can be told, the shared file is the whole truth.
	profiles, _ := patch.ProfilesWith(l.Home, dshmcp.Name())
	if sharedErr == nil && len(profiles) < 2 {
		return file, path, nil
	}
	var running []string
	for _, profile := range profiles {
		if own, ownPath, err := readLive(endpoint.ProfilePath(l.Home, profile)); err == nil {
			// Keeping to one Harness matters more than following the newest.
			if own.PID == l.harness.last() {
				return own, ownPath, nil
			}
			running = append(running, profile)
			if sharedErr != nil {
				file, path = own, ownPath
			}
		}
	}
	switch {
	case sharedErr == nil || len(running) == 1:
		return file, path, nil
	case len(running) == 0:
		return file, path, sharedErr
	default:
		return file, path, fmt.Errorf("the profiles %s are all running; choose one with --profile", strings.Join(running, ", "))
	}
}

func (l *Locator) findProfile() (endpoint.File, string, error) {
	file, path, err := readLive(endpoint.ProfilePath(l.Home, l.Profile))
	if err != nil {
		if profiles, _ := patch.ProfilesWith(l.Home, dshmcp.Name()); len(profiles) > 0 && !slices.Contains(profiles, l.Profile) {
			err = linkErrorf(NotRunning, 0, "the bundle is not in profile %q, but in %s", l.Profile, strings.Join(profiles, ", ")).
				advise("correct --profile, or leave it out")
		}
	}
	return file, path, err
}

func readLive(path string) (endpoint.File, string, error) {
	file, err := endpoint.Read(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		err = linkErrorf(NotRunning, absentPatience, "the Harness is not running with this bundle (no endpoint file at %s)", path).advise(startAdvice)
	case err != nil:
		err = linkErrorf(NotRunning, 0, "%v", err)
	case process.Gone(file.PID):
		// Anybody may have its port by now, and must not get the token.
		err = linkErrorf(NotRunning, 0, "the Harness is not running (process %d, which wrote %s, has ended)", file.PID, path).advise(startAdvice)
	}
	return file, path, err
}
