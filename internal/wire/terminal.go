package wire

// Resize changes the size of the terminal of a command started by Run.
const Resize Op[ResizeRequest, None] = "resize"

// WindowSize is the size of a terminal, in characters.
type WindowSize struct{ Rows, Columns uint16 }

// ResizeRequest names a command by the ID of its RunRequest.
type ResizeRequest struct {
	ID   string
	Size WindowSize
}
