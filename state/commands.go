package state

// CommandApproval is the kind of approval whose value is a pattern of commands on the host, as package hostcmd writes it.
const CommandApproval = "command"
