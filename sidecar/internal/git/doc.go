// Package git says what a run changed on disk, and gives runs git worktrees of their own.
//
// # Git without the repository's configuration
//
// The agent can write the repository's config, attributes and hooks, and this package runs outside
// its sandbox. So git works in a private git directory of ours (a gitDir) that borrows the
// repository's objects and knows no hook, filter, driver, remote or core.worktree. The one call
// that sees the real configuration is `git config`, to copy a few inert settings such as
// core.autocrlf. The user's global configuration is left out too, since the agent's attributes
// could select its filters. Worktrees and their branches are registered by writing git's documented
// files (gitrepository-layout), because `git worktree` and `git update-ref` run hooks.
// This needs git 2.32 or later.
//
// # Watches
//
// A [Watch] follows a repository's working files through a run. It keeps a copy of the user's index,
// whose cached file times spare us reading clean files, and copies of the files that differ from it.
// Each scan compares the files with those two, dates what has changed, and copies both versions into
// the [Store]: the bytes on disk, not what a filter or a line-end rule makes of them. Submodules and
// nested repositories count as plain directories. Nothing in the repository is written.
//
// # Worktrees
//
// A worktree is a copy of the user's files and index, which is how it gets what only their filters,
// submodules or remotes could give it. Only one of a named commit is checked out by git.
//
// # Limits
//
//   - The earlier bytes of a file are lost if it was dirty and over [MaxFileBytes], if it is over
//     [MaxKeptBytes], or if its repository loses them before the scan that finds the change.
//   - A .git file is followed as git follows it, so whoever writes it chooses the repository.
package git
