// Package run says what a run is and what happens to it next. A run is all the work that one
// prompt causes: its turns, subagents, background jobs and goal rounds, and our own follow-ups.
//
// [Decide] is the whole lifecycle. It has no I/O, clock or lock: package runner observes the
// session, calls it, stores the record and carries out the effects. It judges the whole observation
// each time, so recovery after a crash is the ordinary path. docs/architecture.md has the diagram.
//
// Times are epoch milliseconds.
package run
