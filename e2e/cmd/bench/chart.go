package main

import (
	"fmt"
	"html"
	"strings"
)

// The chart's measures, in pixels.
const (
	chartWidth = 920
	barsLeft   = 420
	barsTop    = 64
	rowHeight  = 24
	// targetWidth is the length of a bar that just meets its target. A longer one is cut at longestBar.
	targetWidth = 260
	longestBar  = 330
)

// chart draws each row as a share of its target, so that rows of different units have one scale.
func chart(rows []row) string {
	var svg strings.Builder
	bottom := barsTop + len(rows)*rowHeight
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>Each measure as a share of its target</title>
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="16" y="28" font-size="16" font-weight="bold">Each measure as a share of its target: shorter is better</text>
`, chartWidth, bottom+16)
	for i, r := range rows {
		y, length := barsTop+i*rowHeight, max(targetWidth*r.figure/r.limit, 1)
		colour, label := "#2f6fb7", r.show(r.figure)+" of "+r.show(r.limit)
		if !r.met() {
			colour, label = "#c2570c", label+", missed"
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, barsLeft-10, y+16, html.EscapeString(r.name))
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="16" fill="%s"/>`, barsLeft, y+4, min(length, longestBar), colour)
		if length > longestBar {
			fmt.Fprintf(&svg, `<path d="M%d %dl-6 20m12 -20l-6 20" stroke="#fff" stroke-width="3"/>`, barsLeft+longestBar-20, y+2)
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d">%s</text>`+"\n", barsLeft+longestBar+10, y+16, label)
	}
	fmt.Fprintf(&svg, `<path d="M%[1]d %[2]dV%[3]d" stroke="#1f2328" stroke-dasharray="4 3"/>
<text x="%[1]d" y="%[4]d" text-anchor="middle">target</text>
</svg>
`, barsLeft+targetWidth, barsTop-4, bottom+4, barsTop-10)
	return svg.String()
}
