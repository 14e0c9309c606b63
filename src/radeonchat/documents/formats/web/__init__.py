"""Web pages, and EPUB books, which are made of them."""
