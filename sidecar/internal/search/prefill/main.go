// Command prefill writes a search index for the benchmark, which cannot import the search package and
// has no time for the Harness to read 20,000 logs. Its argument is the file, and its input a stream of
// [search.Whole] as JSON.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	"dsh-mcp/sidecar/internal/search"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: prefill INDEX <SESSIONS")
	}
	input := json.NewDecoder(os.Stdin)
	err := search.Build(context.Background(), os.Args[1], func(yield func(search.Whole) bool) {
		for input.More() {
			var session search.Whole
			if err := input.Decode(&session); err != nil {
				log.Fatal(err)
			}
			if !yield(session) {
				return
			}
		}
	})
	if err != nil {
		log.Fatal(err)
	}
}
