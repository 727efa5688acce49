"""Builds the files that mail carries, each from its specification."""

import base64
import io
import struct
import zipfile
import zlib

from tests.support.reading import part

_END, _NONE, _SECTOR = 0xFFFFFFFE, 0xFFFFFFFF, 512


def attached(data, name, kind="application/octet-stream"):
    headers = (
        f'Content-Disposition: attachment; filename="{name}"',
        "Content-Transfer-Encoding: base64",
    )
    return part(base64.encodebytes(data), kind, *headers)


def rtf(text):
    return b"{\\rtf1\\ansi{\\fonttbl{\\f0 Arial;}}%s}" % text.encode()


def docx(body, name="word/document.xml"):
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        relation = f'<Relationship Type="x/officeDocument" Target="/{name}"/>'
        archive.writestr("_rels/.rels", f"<Relationships>{relation}</Relationships>")
        archive.writestr(
            name, f'<w:document xmlns:w="{space}"><w:body>{body}</w:body></w:document>'
        )
    return file.getvalue()


def paragraph(text):
    return f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>"


def pdf(*pages):
    """Each page is a line of text, or the bytes of its drawing commands."""
    font = b"<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    kids = b" ".join(b"%d 0 R" % (3 + 2 * index) for index in range(len(pages)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Count %d/Kids[%s]>>" % (len(pages), kids),
    ]
    for page in pages:
        commands = page if isinstance(page, bytes) else b"BT/F 9 Tf 9 9 Td(%s)Tj ET" % page.encode()
        packed = zlib.compress(commands, 1)
        objects += [
            b"<</Type/Page/Parent 2 0 R/Resources%s/Contents %d 0 R>>" % (font, len(objects) + 2),
            b"<</Filter/FlateDecode/Length %d>>stream\n%s\nendstream" % (len(packed), packed),
        ]
    numbered = b"".join(b"%d 0 obj\n%s\nendobj\n" % each for each in enumerate(objects, 1))
    return b"%PDF-1.4\n" + numbered + b"trailer<</Root 1 0 R>>\n%%EOF"


def compound_file(root):
    """`root` maps names to bytes or to further folders. Zeros pad each stream to 4,096 bytes."""
    data, chain, entries = bytearray(), [], []

    def store(content):
        first, count = len(chain), -(-len(content) // _SECTOR)
        chain.extend([*range(first + 1, first + count), _END])
        data.extend(content.ljust(count * _SECTOR, b"\0"))
        return first

    def add(name, content, sibling, kind=1):
        child, start, size = _NONE, _END, 0
        if isinstance(content, dict):
            for inner in content.items():
                child = add(*inner, child)
        else:
            content = content.ljust(4096, b"\0")
            kind, start, size = 2, store(content), len(content)
        fields = name.encode("utf-16-le"), 2 * len(name) + 2, kind, _NONE, sibling, child
        entry = struct.pack("<64sHBxIII36xIQ", *fields, start, size)
        entries.insert(0 if kind == 5 else len(entries), entry)
        return len(entries)

    add("Root Entry", root, _NONE, kind=5)
    directory = store(b"".join(entries))
    tables = list(range(len(chain), len(chain) + len(chain) // 127 + 1))
    chain += [0xFFFFFFFD] * len(tables)
    chain += [_NONE] * (128 * len(tables) - len(chain))
    head = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + struct.pack(
        "<16x5H10x8I", 0x3E, 3, 0xFFFE, 9, 6, len(tables), directory, 0, 4096, _END, 0, _END, 0
    )
    head += struct.pack("<109I", *tables, *[_NONE] * (109 - len(tables)))
    return head + bytes(data) + struct.pack(f"<{len(chain)}I", *chain)


def _typed(value):
    if isinstance(value, str):
        return 0x1F, value.encode("utf-16-le")
    return (0x03, struct.pack("<Q", value)) if isinstance(value, int) else (0x102, value)


def msg_folder(properties, header=8):
    """A message, recipient or file of a .msg. `properties` maps tags to text, bytes or numbers."""
    folder, numbers = {}, bytes(header)
    for tag, (kind, value) in ((tag, _typed(value)) for tag, value in properties.items()):
        if kind == 0x03:
            numbers += struct.pack("<HH4x", kind, tag) + value
        else:
            folder[f"__substg1.0_{tag:04X}{kind:04X}"] = value
    return folder | {"__properties_version1.0": numbers}


def msg(properties, **folders):
    inner = {f"__{name}_version1.0_#00000000": folder for name, folder in folders.items()}
    return compound_file(msg_folder(properties, 32) | inner)


def doc(text):
    """Word 97, with its first half in one-byte characters and the rest in UTF-16."""
    half, main = len(text) // 2, bytearray(1024)
    struct.pack_into("<HH", main, 0, 0xA5EC, 0xC1)
    struct.pack_into("<I", main, 0x4C, len(text))
    main += text[:half].encode("cp1252") + text[half:].encode("utf-16-le")
    pieces = struct.pack("<3I2xI4xI2x", 0, half, len(text), 0x40000000 | 2048, 1024 + half)
    table = b"\x02" + struct.pack("<I", len(pieces)) + pieces
    return compound_file({"WordDocument": bytes(main), "0Table": table})


def tnef(properties, *files):
    """Each file is its name and content."""

    def attribute(level, number, value):
        return struct.pack("<BII", level, number, len(value)) + value + bytes(2)

    listed = struct.pack("<I", len(properties))
    for tag, (kind, value) in ((tag, _typed(value)) for tag, value in properties.items()):
        sized = struct.pack("<II", 1, len(value)) + value + bytes(-len(value) % 4)
        listed += struct.pack("<HH", kind, tag) + (value[:4] if kind == 0x03 else sized)
    data = b"\x78\x9f\x3e\x22\x01\x00" + attribute(1, 0x69003, listed)
    for name, content in files:
        data += attribute(2, 0x69002, bytes(14)) + attribute(2, 0x18010, name.encode() + b"\0")
        data += attribute(2, 0x6800F, content)
    return data
