"""The child process: messages in, a reply out. The only code that touches llama.cpp."""
