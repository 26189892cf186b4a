"""Speed, fidelity and transfer figures. Run them from the repository root."""
