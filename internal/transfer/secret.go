package transfer

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"sandbox-mcp/internal/tree"
)

const looksSecret = "looks like a secret that git does not track"

const maxKeySize = 64 << 10

var (
	keyNames      = []string{"id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"}
	keyExtensions = []string{".key", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore"}
	// mayHoldKey is the extensions of the files that are judged by their content.
	mayHoldKey = []string{"", ".pem", ".json", ".txt", ".asc", ".crt", ".priv", ".private", ".rsa", ".bak", ".old"}
	// envTemplates are the endings of .env files that are meant to be shared.
	envTemplates = []string{".example", ".sample", ".template", ".dist"}
)

// isSecret finds .env files and private keys.
func isSecret(n *tree.Node) bool {
	name := strings.ToLower(n.Name)
	extension := path.Ext(name)
	switch {
	case n.Kind != tree.File:
		return false
	case extension == ".env" || strings.HasPrefix(name, ".env."):
		return !slices.Contains(envTemplates, extension)
	case slices.Contains(keyNames, name) || slices.Contains(keyExtensions, extension):
		return true
	case extension != ".pem" && (n.Size > maxKeySize || !slices.Contains(mayHoldKey, extension)):
		return false
	}
	content, _ := n.Dir.ReadFile(n.Name, tree.ChunkSize) // what cannot be read is not sent either
	has := func(text string) bool { return bytes.Contains(content, []byte(text)) }
	return has("-----BEGIN ") && (has("PRIVATE KEY-----") || has("PRIVATE KEY BLOCK-----")) || extension == ".pem" && !has("-----BEGIN ")
}
