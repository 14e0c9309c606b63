"""From messages to tokens: templates, escaping special tokens, fitting the context. Nothing native."""
