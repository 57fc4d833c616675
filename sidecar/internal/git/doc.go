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
// # Snapshots
//
// A snapshot is a git tree of the working files. It starts from a copy of the user's index, whose
// cached file times spare us reading clean files; the copy is kept for the next snapshot, so dirty
// files are read once too. Submodules and nested repositories are snapshotted the same way and
// grafted in as plain directories. New objects go to a directory for each day, which
// [Tracker.Prune] deletes whole. Git may refresh the modification time of a borrowed object; nothing
// else in the repository is written.
//
// # Limits
//
//   - Filters never run. Git LFS and git-crypt files are compared as stored.
//   - Like `git status`, a snapshot misses files marked assume-unchanged or skip-worktree.
//   - A changed file that is unreadable or over [MaxFileBytes] is listed but has no diff.
//   - Clean files are not copied, so a diff fails once their repository has lost them.
//   - A .git file is followed as git follows it, so whoever writes it chooses the repository.
package git
