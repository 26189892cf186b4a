"""Messages generated from protos/worldsim/v1. docs/server.md says how to regenerate them."""
