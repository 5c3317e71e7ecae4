"""The faces: each translates one API to turns and events, and back."""
