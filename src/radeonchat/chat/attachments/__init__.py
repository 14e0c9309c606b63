"""Documents as text for the model: plain text and source, PDF and DOCX."""

from radeonchat.chat.attachments.prompt import with_attachments
from radeonchat.chat.attachments.reading import decoded_text, read_attachment
from radeonchat.chat.messages import Attachment

__all__ = ["Attachment", "decoded_text", "read_attachment", "with_attachments"]
