"""The websocket protocol that openpi serves policies with."""
