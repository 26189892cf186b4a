"""Time and peak memory of every command and public call, on a small input and a large one."""
