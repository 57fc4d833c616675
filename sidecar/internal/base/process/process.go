// Package process tells the little that we need to know about other processes.
package process
