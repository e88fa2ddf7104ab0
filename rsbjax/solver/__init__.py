"""From a model and an ansatz to a solution with errors."""
