"""Documents as text for the model: plain text and source, PDF and DOCX."""

from radeonchat.documents.attachment import Attachment
from radeonchat.documents.prompt import with_attachments
from radeonchat.documents.reading import decoded_text, read_attachment

__all__ = ["Attachment", "decoded_text", "read_attachment", "with_attachments"]
