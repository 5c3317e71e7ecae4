"""A virtual bash, with server-side tools as its commands."""
