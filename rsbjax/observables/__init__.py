"""What a solved state tells beyond its few numbers."""
