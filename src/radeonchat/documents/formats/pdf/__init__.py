"""PDF: PDFium says where each word stands, and these modules make lines, columns and tables of that."""
