"""A web page to drive a world from. It is an ordinary client of the gRPC server."""
