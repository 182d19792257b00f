package secret

// pattern is a text to find and what to put in its place.
type pattern struct {
	text, with string
	wraps      bool // a line may end anywhere inside it
}

// keep returns a pattern that shields text from the patterns that overlap it.
func keep(text string) pattern { return pattern{text: text, with: text} }

func (p *pattern) kept() bool { return p.text == p.with }

// automaton finds many patterns in one pass (Aho and Corasick). State 0 is the
// start, and so also stands for "none".
type automaton struct {
	patterns []pattern
	states   []state
	first    [256]int32 // the children of the start
}

// state is a beginning of one or more patterns.
type state struct {
	child, sibling int32
	fallback       int32 // the longest proper suffix that is also a state
	match          int32 // the longest suffix that is a whole pattern
	pattern        int32 // the one that ends here, or else the first that passes through
	depth          int32
	last           byte
}

func newAutomaton(patterns []pattern) *automaton {
	a := &automaton{patterns: patterns, states: make([]state, 1)}
	for i, p := range patterns {
		a.insert(p.text, int32(i))
	}
	var queue []int32
	for _, at := range a.first {
		if at != 0 {
			queue = append(queue, at)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		parent := a.states[queue[0]]
		for at := parent.child; at != 0; at = a.states[at].sibling {
			s := &a.states[at]
			s.fallback = a.next(parent.fallback, s.last)
			if s.match == 0 {
				s.match = a.states[s.fallback].match
			}
			queue = append(queue, at)
		}
	}
	return a
}

func (a *automaton) insert(text string, pattern int32) {
	var at int32
	for _, b := range []byte(text) {
		next := a.child(at, b)
		if next == 0 {
			next = int32(len(a.states))
			link := &a.states[at].child
			if at == 0 {
				link = &a.first[b]
			}
			added := state{sibling: *link, pattern: pattern, depth: a.states[at].depth + 1, last: b}
			*link = next
			a.states = append(a.states, added)
		}
		at = next
	}
	if s := &a.states[at]; s.match == 0 {
		s.match, s.pattern = at, pattern
	}
}

func (a *automaton) child(at int32, b byte) int32 {
	if at == 0 {
		return a.first[b]
	}
	for at = a.states[at].child; at != 0 && a.states[at].last != b; {
		at = a.states[at].sibling
	}
	return at
}

func (a *automaton) next(at int32, b byte) int32 {
	for {
		if next := a.child(at, b); next != 0 || at == 0 {
			return next
		}
		at = a.states[at].fallback
	}
}

// cursor is an automaton's place in one text.
type cursor struct {
	*automaton
	at      int32
	offsets []int // in the text, of at least the bytes that led to at
}

// step takes the byte at offset, and returns the longest pattern that it ends, if any, as a state.
func (c *cursor) step(b byte, offset int) (match int32) {
	if c.at = c.next(c.at, b); c.at == 0 {
		return 0
	}
	s := &c.states[c.at]
	if before := int(s.depth) - 1; len(c.offsets) > 2*before {
		c.offsets = append(c.offsets[:0], c.offsets[len(c.offsets)-before:]...)
	}
	c.offsets = append(c.offsets, offset)
	return s.match
}

// span returns where a suffix of the current state lies in the text.
func (c *cursor) span(suffix int32) span {
	s, n := c.states[suffix], len(c.offsets)
	return span{start: c.offsets[n-int(s.depth)], end: c.offsets[n-1] + 1, pattern: &c.patterns[s.pattern]}
}

// suffix returns the longest suffix of the current state that is wanted, or 0.
func (c *cursor) suffix(wanted func(state) bool) int32 {
	at := c.at
	for at != 0 && !wanted(c.states[at]) {
		at = c.states[at].fallback
	}
	return at
}
