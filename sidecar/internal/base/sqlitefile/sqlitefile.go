// Package sqlitefile opens, sets aside and removes SQLite databases that are private to the user.
package sqlitefile

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"dsh-mcp/sidecar/internal/base/file"
)

// suffixes name the files of one database. The main file is last, so that an interrupted move or
// removal never leaves a journal that a new database would take for its own.
var suffixes = []string{"-wal", "-shm", "-journal", ""}

const busyTimeout = "busy_timeout(5000)"

// Open opens the database at path in WAL mode, creating it and its directory if need be.
// Transactions take the write lock at once unless they are read-only, and wait up to 5 s for it.
// Each pragma, such as "synchronous(NORMAL)", is set on every connection.
func Open(path string, pragmas ...string) (*sql.DB, error) {
	if err := createPrivate(path); err != nil {
		return nil, err
	}
	// On macOS a plain fsync leaves the data in the drive's cache. Elsewhere fullfsync changes nothing.
	pragmas = append([]string{busyTimeout, "journal_mode(WAL)", "fullfsync(ON)"}, pragmas...)
	options := url.Values{"_txlock": {"immediate"}, "_pragma": pragmas}
	// The switch to WAL fails at once, whatever the timeout, if another process is making it too.
	for giveUp := time.Now().Add(5 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if db, err := connect(path, options); codeOf(err) != sqlite3.SQLITE_BUSY || time.Now().After(giveUp) {
			return db, err
		}
	}
}

// OpenReadOnly opens a database without changing it or its journal, which an ordinary connection
// does when it closes. It works on a full or read-only disk too.
func OpenReadOnly(path string) (*sql.DB, error) {
	db, err := connect(path, url.Values{"mode": {"ro"}, "_pragma": {busyTimeout, "user_version"}})
	if err == nil || IsCorrupt(err) {
		return db, err
	}
	if journal, statErr := os.Stat(path + "-wal"); statErr == nil && journal.Size() > 0 {
		return nil, err
	}
	// A reader needs room for the journal's index, unless it is told that there is no journal.
	return connect(path, url.Values{"mode": {"ro"}, "immutable": {"1"}})
}

func connect(path string, options url.Values) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// A Windows path needs a slash before its drive letter.
	uriPath := "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: uriPath, RawQuery: options.Encode()}).String())
	if err != nil {
		return nil, err
	}
	conn, err := db.Conn(context.Background())
	if err == nil {
		err = conn.Close()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", path, err), db.Close())
	}
	return db, nil
}

// createPrivate makes the file before SQLite does, which gives its journals the same mode.
// It never opens an existing file: closing one would drop this process's locks on it.
func createPrivate(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	created, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err == nil {
		return created.Close()
	}
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	// Windows has no such modes, and may refuse to set any on a journal that is in use.
	if runtime.GOOS == "windows" {
		return nil
	}
	for _, suffix := range suffixes {
		if info, err := os.Stat(path + suffix); err == nil && info.Mode().IsRegular() && info.Mode()&0o077 != 0 {
			if err := os.Chmod(path+suffix, info.Mode()&0o700); err != nil {
				return err
			}
		}
	}
	return nil
}

// IsCorrupt reports whether err says that the file is damaged or is no database.
func IsCorrupt(err error) bool {
	return codeOf(err) == sqlite3.SQLITE_CORRUPT || codeOf(err) == sqlite3.SQLITE_NOTADB
}

// codeOf returns the primary result code in err's chain, or 0.
func codeOf(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff
	}
	return 0
}

// SetAside moves a closed database and its journals to an unused name beside it.
func SetAside(path string) (newPath string, err error) {
	stamp := time.Now().UTC().Format("20060102T150405")
	reserved, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".damaged-"+stamp+"-*")
	if err != nil {
		return "", err
	}
	if err := reserved.Close(); err != nil {
		return "", err
	}
	newPath = reserved.Name()
	return newPath, eachFile(func(suffix string) error { return file.Rename(path+suffix, newPath+suffix) })
}

// Remove deletes a closed database and its journals. One that does not exist is no error.
func Remove(path string) error {
	return eachFile(func(suffix string) error { return os.Remove(path + suffix) })
}

func eachFile(act func(suffix string) error) error {
	for _, suffix := range suffixes {
		if err := act(suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
