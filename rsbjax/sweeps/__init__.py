"""Many points of one model, solved in chunks on any number of devices."""
