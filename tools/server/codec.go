package server

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	fastjson "github.com/segmentio/encoding/json"
)

// decode reads a plain request itself, since the SDK takes 64 KB and several
// passes for each. All else, and every error, is the SDK's.
func decode(line []byte) (jsonrpc.Message, error) {
	const shallow = 500 // the parser recurses without a limit
	if bytes.Count(line, []byte("{"))+bytes.Count(line, []byte("[")) > shallow {
		return jsonrpc.DecodeMessage(line)
	}
	var request struct {
		Version string          `json:"jsonrpc"`
		ID      any             `json:"id"` // a string or a number, as MakeID takes it
		Method  string          `json:"method"`
		Params  json.RawMessage `json:"params"`
	}
	rest, err := fastjson.Parse(line, &request, fastjson.DontMatchCaseInsensitiveStructFields|fastjson.DontCopyRawMessage)
	id, badID := jsonrpc.MakeID(request.ID)
	if err != nil || badID != nil || len(rest) > 0 || request.Version != "2.0" || request.Method == "" {
		return jsonrpc.DecodeMessage(line)
	}
	return &jsonrpc.Request{ID: id, Method: request.Method, Params: request.Params}, nil
}

// encode leaves a result as it is. The SDK has encoded it already, and would check every byte again.
func encode(message jsonrpc.Message) ([]byte, error) {
	response, ok := message.(*jsonrpc.Response)
	if !ok || response.Error != nil || response.Result == nil {
		return jsonrpc.EncodeMessage(message)
	}
	id, err := json.Marshal(response.ID.Raw())
	return slices.Concat([]byte(`{"jsonrpc":"2.0","id":`), id, []byte(`,"result":`), response.Result, []byte("}")), err
}
