"""Models: each assembles its functional from the engine's Parisi term."""
