"""How much memory one way of running a model takes on each device."""
