"""Synthetic TIFF structures and DNG files."""

import struct

import numpy as np

from ldmr_gui.imaging.pixels import resize_image


def encode_ifd(*tags):
    return struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *tag) for tag in sorted(tags)) + bytes(4)


def encode_exif(*tags):
    return b"II*\0\x08\0\0\0" + encode_ifd(*tags)


def create_strip_tags(pixels, start, photometric=1):
    """Return the TIFF tags for `pixels` stored as one uncompressed strip at the offset `start`."""
    size_tags = [
        (256, 4, 1, pixels.shape[1]),
        (257, 4, 1, len(pixels)),
        (258, 3, 1, 8 * pixels.itemsize),
        (259, 3, 1, 1),
    ]
    return [
        *size_tags,
        (262, 3, 1, photometric),
        (273, 4, 1, start),
        (277, 3, 1, 1),
        (278, 4, 1, len(pixels)),
        (279, 4, 1, pixels.nbytes),
    ]


def encode_dng(image, orientation):
    """Return a DNG with a black thumbnail in its first IFD and `image` in a sub-IFD."""
    upright_pixels = resize_image(image, (448, 368))
    sensor_values = ((np.rot90(upright_pixels) if orientation == 6 else upright_pixels) / 255) ** 2.2 * 65535
    thumbnail_ifd = encode_exif(
        *create_strip_tags(np.zeros((28, 23), np.uint8), 1024),
        (254, 4, 1, 1),
        (274, 3, 1, orientation),
        (330, 4, 1, 512),
        (50706, 1, 4, 0x401),
    )
    sensor_ifd = encode_ifd(
        *create_strip_tags(sensor_values.astype("<u2"), 2048, 32803),
        (254, 4, 1, 0),
        (33421, 3, 2, 0x20002),
        (33422, 1, 4, 0x2010100),
    )
    return thumbnail_ifd.ljust(512, b"\0") + sensor_ifd.ljust(1536, b"\0") + sensor_values.astype("<u2").tobytes()
