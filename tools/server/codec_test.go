package server

import (
	"reflect"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

func FuzzCodecAgreesWithTheSDK(f *testing.F) {
	for _, members := range []string{
		`"id":1,"method":"tools/call","params":{"name":"exec","arguments":{"command":"echo <\u00e9>"}}`,
		`"method":"notifications/initialized"`, `"id":"a\"b","method":"ping","params":null`, `"id":{},"method":"ping"`,
		`"id":1,"Method":"ping"`, `"id":1,"method":""`, `"id":1,"method":"ping","params":{"a":}`,
		`"id":7,"result":{"roots":[]}`, `"id":"x","error":{"code":1,"message":"no"}`,
		`"id":1,"method":"ping","params":` + strings.Repeat("[", 2000) + strings.Repeat("]", 2000),
	} {
		f.Add([]byte(`{"jsonrpc":"2.0",` + members + `}`))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		want, err := jsonrpc.DecodeMessage(line)
		got, ourErr := decode(line)
		if _, isRequest := got.(*jsonrpc.Request); err != nil && isRequest && strings.Contains(string(line), `"error"`) {
			return // a request's member "error" means nothing, so only the SDK checks its form
		}
		if (err == nil) != (ourErr == nil) || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v; want %+v, %v", got, ourErr, want, err)
		}
		if response, ok := want.(*jsonrpc.Response); ok && response.Error == nil {
			encoded, err := encode(response)
			check(t, err)
			if again, err := jsonrpc.DecodeMessage(encoded); err != nil || !reflect.DeepEqual(again, want) {
				t.Fatalf("%s reads as %+v, %v; want %+v", encoded, again, err, want)
			}
		}
	})
}
