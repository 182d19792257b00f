package wire

// How the agent runs in the container of a Docker or Podman engine.
const (
	// EngineArgument, followed by the memory limit in bytes, starts it there.
	EngineArgument = "engine"
	// EngineOOMCounter is its Limits.OOMCounter, which is an empty file if the engine has set no limit.
	EngineOOMCounter = 6

	// Where the engine mounts the volumes.
	EngineImage  = "/volumes/image"
	EngineSystem = "/volumes/system"
	EngineData   = "/volumes/data"
)
