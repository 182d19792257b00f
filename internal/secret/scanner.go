package secret

// span is a match, by offsets in the whole text.
type span struct {
	start, end int
	*pattern
}

// scanner is a Replacer at work on one text, which arrives in pieces. What it
// puts out does not depend on where the pieces end.
type scanner struct {
	starts         *[256]bool
	exact, wrapped cursor
	gap            int // the weight of the line ends since wrapped's last step

	held  []byte // the text from done on
	done  int    // how much of the text has been put out or replaced
	spans []span // not yet replaced; in order, and none within another
	last  string // the latest replacement
}

func (r *Replacer) scanner() *scanner {
	return &scanner{starts: &r.starts, exact: cursor{automaton: r.exact}, wrapped: cursor{automaton: r.wrapped}}
}

func (s *scanner) cursors() [2]*cursor { return [2]*cursor{&s.exact, &s.wrapped} }

// One line end may interrupt a wrapped pattern, with up to two returns from
// terminals on the way. An empty line ends it, so an event stream never waits.
const (
	returnWeight  = 1
	newlineWeight = 3
	maxGap        = newlineWeight + 2*returnWeight
)

// feed takes the next piece of the text.
func (s *scanner) feed(piece []byte) {
	offset := s.done + len(s.held)
	s.held = append(s.held, piece...)
	for i := 0; i < len(piece); i++ {
		if s.exact.at|s.wrapped.at == 0 {
			for starts := s.starts; !starts[piece[i]]; {
				if i++; i == len(piece) {
					return
				}
			}
		}
		b := piece[i]
		if match := s.exact.step(b, offset+i); match != 0 {
			s.add(s.exact.span(match))
		}
		switch b {
		case '\r':
			s.gap += returnWeight
		case '\n':
			s.gap += newlineWeight
		default:
			s.gap = 0
			if match := s.wrapped.step(b, offset+i); match != 0 {
				s.add(s.wrapped.span(match))
			}
		}
		if s.gap > maxGap {
			s.wrapped.at = 0
		}
	}
}

// add notes the latest match, in place of those that it contains. Matches that
// only overlap are all replaced, unless one is to be kept: then it alone counts.
func (s *scanner) add(match span) {
	n := len(s.spans)
	if n > 0 && s.spans[n-1].start <= match.start && s.spans[n-1].end >= match.end {
		return
	}
	for n > 0 && (s.spans[n-1].start >= match.start || s.spans[n-1].end > match.start && match.kept()) {
		n--
	}
	if n == 0 || s.spans[n-1].end <= match.start || !s.spans[n-1].kept() {
		s.spans = append(s.spans[:n], match)
	}
}

// settled appends to out the result so far that no later piece can change.
func (s *scanner) settled(out []byte) []byte {
	limit := s.done + len(s.held)
	for _, c := range s.cursors() {
		if at := c.suffix(func(s state) bool { return s.child != 0 }); at != 0 {
			limit = min(limit, c.span(at).start)
		}
	}
	return s.emit(out, limit)
}

// finish appends to out the rest of the result.
func (s *scanner) finish(out []byte) []byte {
	s.exact.at, s.wrapped.at = 0, 0
	return s.settled(out)
}

// emit appends to out the result for the text before limit.
func (s *scanner) emit(out []byte, limit int) []byte {
	base := s.done
	for ; len(s.spans) > 0; s.spans = s.spans[1:] {
		match := s.spans[0]
		if match.end > limit {
			limit = min(limit, match.start)
			break
		}
		if match.start >= s.done {
			out = append(append(out, s.held[s.done-base:match.start-base]...), match.with...)
		} else if match.with != s.last { // a secret that overlaps itself is replaced once
			out = append(out, match.with...)
		}
		s.done, s.last = match.end, match.with
	}
	if limit > s.done {
		out, s.done = append(out, s.held[s.done-base:limit-base]...), limit
	}
	if rest := s.held[s.done-base:]; len(rest) <= s.done-base { // moving more would not be linear
		s.held = append(s.held[:0], rest...)
	} else {
		s.held = rest
	}
	return out
}
