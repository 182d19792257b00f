// Package plural words a count for a message.
package plural

import (
	"fmt"
	"strings"
)

// Of returns "1 file" or "2 files", and "2 entries" for a noun that ends in "ry".
func Of[N int | int64](count N, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	if stem, ok := strings.CutSuffix(noun, "ry"); ok {
		return fmt.Sprintf("%d %sries", count, stem)
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
