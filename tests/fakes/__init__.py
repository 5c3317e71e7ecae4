"""Stand-ins that the proxy talks to over real loopback sockets."""
