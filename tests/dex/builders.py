"""Small dex files and containers, built from the format's specification."""

import io
import struct
import zipfile
import zlib

STRINGS = ["I", "LGreeter;", "Ljava/lang/Object;", "V", "VI", "cöunt", "greet", "top secret"]
CODE_AT = 4096


def tiny_dex(version=35, start=0, container_size=0):
    """``class Greeter { int cöunt; void greet(int) { "top secret"; } }``, its code on page 1.

    ``start`` is where the dex will lie in a dex container.
    """
    header_size = 120 if version == 41 else 112
    body, items = bytearray(header_size), [(0, 1, start)]

    def add(kind, count, content):
        body.extend(bytes(-len(body) % 4))
        items.append((kind, count, start + len(body)))
        body.extend(content)
        return items[-1][2]

    tables = [(1, 8, 4), (2, 4, 4), (3, 1, 12), (4, 1, 8), (5, 1, 8), (6, 1, 32)]
    offsets = [add(kind, count, bytes(count * size)) for kind, count, size in tables]
    parameters = add(0x1001, 1, struct.pack("<IH", 1, 0))
    strings = [bytes([len(text)]) + text.encode() + b"\0" for text in STRINGS]
    first_string = add(0x2002, len(strings), b"".join(strings))
    body.extend(bytes(CODE_AT - len(body)))
    code = add(0x2001, 1, struct.pack("<4H2I3H", 3, 2, 0, 0, 0, 3, 0x1A, 7, 0x0E))
    code_uleb = [code & 0x7F | 0x80, code >> 7]
    class_data = add(0x2000, 1, bytes([0, 1, 0, 1, 0, 0, 0, 1, *code_uleb]))
    map_at = add(0x1000, 1, struct.pack("<I", len(items) + 1))
    body.extend(b"".join(struct.pack("<3I", *item) for item in items))

    ids = struct.pack("<8I", *(first_string + sum(map(len, strings[:n])) for n in range(8)))
    ids += struct.pack("<4I", 0, 1, 2, 3) + struct.pack("<3I", 4, 3, parameters)
    ids += struct.pack("<2HI2HI", 1, 0, 5, 1, 0, 6)
    ids += struct.pack("<8I", 1, 1, 2, 0, 0xFFFFFFFF, 0, class_data, 0)
    body[header_size : header_size + len(ids)] = ids
    sizes = [n for (_, count, _), at in zip(tables, offsets, strict=True) for n in (count, at)]
    fields = (len(body), header_size, 0x12345678, 0, 0, map_at, *sizes, 0, 0)
    struct.pack_into("<8s24x20I", body, 0, b"dex\n%03d" % version, *fields)
    if version == 41:
        struct.pack_into("<2I", body, 112, container_size or len(body), start)
    struct.pack_into("<I", body, 8, zlib.adler32(body[12:]))
    return bytes(body)


def dex_container():
    size = len(tiny_dex(41))
    return tiny_dex(41, 0, 2 * size) + tiny_dex(41, size, 2 * size)


def jar(entries, compression=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, content in entries.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return stream.getvalue()


def vdex_027(dex, checksum):
    sections = (0, 36, 4, 1, 40, len(dex))
    return b"vdex027\0" + struct.pack("<8I", 2, *sections, checksum) + dex


def android_7_oat(dex, checksum, version=b"088"):
    """A 32-bit ELF file whose key-value store holds a dex magic that is no dex."""
    store, location = b"note\0dex\n035\0\0\0\0", b"/system/framework/a.jar"
    header = struct.pack("<4s4s12xI44xI", b"oat\n", version, 1, len(store)) + store
    record = struct.pack(f"<I{len(location)}s4I", len(location), location, checksum, 256, 0, 0)
    elf = struct.pack("<5s27xI10x2H2x", b"\x7fELF\1", 52, 40, 2) + bytes(40)
    elf += struct.pack("<4xI8xI20x", 1, 4096)
    return elf.ljust(4096, b"\0") + (header + record).ljust(256, b"\0") + dex


def profile_010(entries):
    """``entries`` are (key, checksum) pairs. Each lists ``tiny_dex``'s class and method."""
    body = b"".join(
        struct.pack("<2H3I", len(key), 1, 4, checksum, 1) + key.encode()
        for key, checksum in entries
    )
    body += struct.pack("<3HB", 0, 0, 1, 0) * len(entries)
    packed = zlib.compress(body)
    return b"pro\x00010\0" + struct.pack("<B2I", len(entries), len(body), len(packed)) + packed


def patched(data, offset, value):
    return data[:offset] + struct.pack("<I", value) + data[offset + 4 :]
