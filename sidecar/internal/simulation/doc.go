// Package simulation has only tests. They run the real engine, store and tools on the in-memory
// Harness, under a bubble's clock, through many seeded faults, and have package soak judge them.
package simulation
