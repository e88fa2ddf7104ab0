"""The Parisi engine: order parameters, grids and the two PDEs. It knows nothing of any model."""
