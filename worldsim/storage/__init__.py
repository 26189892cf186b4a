"""What is written to disk: versioned, checksummed, atomic, and never replaced unasked."""
