"""What a server that a lab shares must show. All traffic stays on loopback."""
