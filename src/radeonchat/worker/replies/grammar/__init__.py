"""From a request to a grammar for llguidance, in its dialect of Lark."""
