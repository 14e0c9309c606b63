"""How a worker is started with an engine, and what came of it."""
