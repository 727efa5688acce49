"""What a signed or compressed S/MIME part wraps. The signature is not checked."""

from asn1crypto.cms import ContentInfo

from router.pipeline.read.attachments.detect import starts_with_headers
from router.pipeline.read.attachments.formats.entities import file_entity


def convert(data: bytes) -> bytes:
    info = ContentInfo.load(data)
    kind = info["content_type"].native
    if kind == "signed_data":
        content = info["content"]["encap_content_info"]["content"].native or b""
    elif kind == "compressed_data":
        content = info["content"].decompressed
    else:
        return b""  # encrypted, which is no fault
    if content.startswith(b"Content-") or starts_with_headers(content):
        return bytes(content)
    # A signed file, as in invoice.pdf.p7m, or text that was signed with no MIME header.
    is_file = content.startswith((b"%PDF-", b"{\\rtf")) or b"\0" in content
    return file_entity("", content) if is_file else b"\n" + bytes(content)
