"""From messages to tokens: templates, guarding special tokens, fitting the context. Nothing native."""
