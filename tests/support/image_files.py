"""Writes the kinds of BMP, TIFF and AVIF file that Pillow reads but does not write."""

import itertools
import struct
import zlib

import numpy as np
from media import encode


def bmp(rows, width, bits, *, header=40, coding=0, table=b"", masks=(), top_down=False):
    """`rows` has each row's bytes from the top down. For runs it is the height and their bytes."""
    if coding in (1, 2):
        height, data = rows
    else:
        height = len(rows)
        data = b"".join(row + bytes(-len(row) % 4) for row in rows[:: 1 if top_down else -1])
    if header == 12:
        info = struct.pack("<IHHHH", 12, width, height, 1, bits)
    else:
        sides = (width, -height if top_down else height)
        info = struct.pack("<IiiHHI12xI4x", header, *sides, 1, bits, coding, len(table) // 4)
        info = (info + struct.pack(f"<{len(masks)}I", *masks)).ljust(header, b"\0")
    start = 14 + len(info) + len(table)
    return b"BM" + struct.pack("<I4xI", start + len(data), start) + info + table + data


def packed(samples, bits):
    """The bytes of a row of samples that have fewer than 16 bits."""
    return np.packbits(samples.reshape(-1, 1) >> np.arange(bits)[::-1] & 1).tobytes()


def tiff(samples, photometric, *, bits=None, tile=None, planar=False, order="<", tags=None):
    """In tiles, or strips of 3 rows, with Deflate. `tags` adds or replaces lists of numbers."""
    samples = np.atleast_3d(samples).astype(samples.dtype.newbyteorder(order))
    height, width, channels = samples.shape
    rows, columns = tile or (3, width)
    if tile:
        samples = np.pad(samples, [(0, -height % rows), (0, -width % columns), (0, 0)])
    pieces = []
    for plane in np.split(samples, channels if planar else 1, axis=2):
        for y, x in itertools.product(range(0, height, rows), range(0, width, columns)):
            piece = plane[y : y + rows, x : x + columns]
            lines = (packed(row, bits) if bits else row.tobytes() for row in piece)
            pieces.append(zlib.compress(b"".join(lines)))
    sizes = list(map(len, pieces))
    *starts, end = itertools.accumulate(sizes, initial=8)
    fields = {256: [width], 257: [height], 258: [bits or samples.itemsize * 8] * channels}
    fields |= {259: [8], 262: [photometric], 277: [channels], 284: [1 + planar]}
    fields |= {339: [{"u": 1, "i": 2, "f": 3, "c": 6}[samples.dtype.kind]] * channels}
    if tile:
        fields |= {322: [columns], 323: [rows], 324: starts, 325: sizes}
    else:
        fields |= {273: starts, 278: [rows], 279: sizes}
    fields |= tags or {}
    entries, long_values = b"", b""
    for tag, values in sorted(fields.items()):
        kind, code = (3, "H") if max(values) < 2**16 else (4, "I")
        value = struct.pack(f"{order}{len(values)}{code}", *values).ljust(4, b"\0")
        if len(value) > 4:
            place = end + 6 + 12 * len(fields) + len(long_values)
            value, long_values = struct.pack(order + "I", place), long_values + value
        entries += struct.pack(order + "HHI", tag, kind, len(values)) + value
    head = {"<": b"II", ">": b"MM"}[order] + struct.pack(order + "HI", 42, end)
    directory = struct.pack(order + "H", len(fields)) + entries + bytes(4)
    return head + b"".join(pieces) + directory + long_values


def box(name, *parts):
    return struct.pack(">I", 8 + sum(map(len, parts))) + name + b"".join(parts)


def avif_grid(pixels, side=64, *, matrix=6, tile_size=None, size=None):
    """Of square tiles that Pillow encodes. `tile_size` and `size` are what the header claims."""
    height, width, _ = pixels.shape
    rows, columns = -(-height // side), -(-width // side)
    pixels = np.pad(pixels, [(0, -height % side), (0, -width % side), (0, 0)], "edge")
    files = [
        encode(pixels[y * side :, x * side :][:side, :side], "AVIF", speed=10)
        for y, x in np.ndindex(rows, columns)
    ]
    height, width = size or (height, width)
    items = [struct.pack(">xBBBII", 1, rows - 1, columns - 1, width, height)]
    items += [file[file.index(b"mdat") + 4 :] for file in files]
    ids, version = range(1, len(items) + 1), bytes(4)
    starts = itertools.accumulate(map(len, items), initial=0)
    places = [
        struct.pack(">HH2xHII", i, 1, 1, at, len(item))
        for i, at, item in zip(ids, starts, items, strict=False)
    ]
    kinds = [
        box(b"infe", struct.pack(">B3xH2x4sx", 2, i, b"av01" if i > 1 else b"grid")) for i in ids
    ]
    properties = [
        box(b"ispe", struct.pack(">4xII", width, height)),
        box(b"colr", b"nclx", struct.pack(">HHHB", 1, 13, matrix, 0x80)),
        box(b"ispe", struct.pack(">4xII", *(tile_size or (side, side))[::-1])),
        box(b"av1C", files[0].split(b"av1C")[1][:4]),
    ]
    uses = [struct.pack(">HBBB", i, 2, *((3, 0x84) if i > 1 else (1, 2))) for i in ids]
    return box(b"ftyp", b"avif", version, b"avifmif1miaf") + box(
        b"meta",
        version,
        box(b"hdlr", bytes(8), b"pict", bytes(13)),
        box(b"pitm", version, b"\0\1"),
        box(b"iloc", struct.pack(">B3xBxH", 1, 0x44, len(ids)), *places),
        box(b"iinf", struct.pack(">4xH", len(ids)), *kinds),
        box(b"iref", version, box(b"dimg", np.array([1, len(files), *ids[1:]], ">u2").tobytes())),
        box(b"iprp", box(b"ipco", *properties), box(b"ipma", struct.pack(">4xI", len(ids)), *uses)),
        box(b"idat", *items),
    )
