"""What clients call, and the rules."""
