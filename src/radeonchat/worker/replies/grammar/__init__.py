"""From a JSON schema to a grammar for llguidance, in its dialect of Lark."""
