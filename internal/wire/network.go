package wire

// What a keeper answers its agent.
const (
	// Resolve says whether the guest may reach a name on any port.
	Resolve Op[string, bool] = "resolve"
	// Dial joins the stream to a destination, if the policy allows.
	Dial StreamOp[Destination, None] = "dial"
)

// Destination is where a guest's connection was going.
type Destination struct {
	Host string // a name, or an address that the guest dialled without one
	Port int
}
