// Package shell runs commands in one persistent shell, so that the directory
// and variables carry over, and replaces that shell from saved state whenever a
// command ends or cripples it. Start from Session.
//
// A command is a file that the shell sources, with a pair of FIFOs for output
// that no earlier process still holds. Afterwards the shell saves its state to a file and prints a nonce
// and the exit status on a pipe that the command never had.
package shell
