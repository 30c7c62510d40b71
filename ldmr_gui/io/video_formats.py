"""Recognition of video files by suffix or signature, without loading the decoder."""

import re
from pathlib import Path

VIDEO_SUFFIXES = frozenset(
    {
        *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".ismv", ".mj2"),  # ISO base media
        *(".ts", ".mts", ".m2t", ".m2ts", ".tod", ".mpg", ".mpeg", ".mpe", ".vob", ".vro", ".mod"),  # MPEG systems
        *(".mkv", ".webm", ".avi", ".divx", ".wmv", ".asf", ".wtv", ".flv", ".ogv", ".ogm", ".rm", ".rmvb"),
        *(".mxf", ".gxf", ".dv", ".dav", ".nut", ".ivf", ".y4m"),
        *(".h264", ".264", ".h265", ".265", ".hevc", ".m1v", ".m2v", ".mjpeg", ".mjpg", ".obu"),  # elementary streams
    }
)
_SOURCE_CODE_SUFFIXES = frozenset({".ts", ".mts", ".mod"})  # TypeScript and Go use them too
_AUDIO_SUFFIXES = frozenset({".m4a", ".m4b", ".m4p", ".m4r", ".aac", ".3ga", ".mka", ".weba", ".wma"})
_HEADER_SIZE_BYTES = 1024
_SIGNATURE_PATTERN = re.compile(
    rb"""
    ....ftyp(?:iso[m2-9]|mp4[12]|avc1|qt\x20|M4V|3g|XAVC|MSNV|dash)  # HEIF, AVIF and CR3 have other brands
    | \x1a\x45\xdf\xa3  # Matroska
    | RIFF....(?:AVI\x20|CDXA)
    | \x30\x26\xb2\x75\x8e\x66\xcf\x11  # ASF
    | \x06\x0e\x2b\x34\x02\x05\x01\x01  # MXF
    | \x00\x00\x01[\xb3\xba]  # an MPEG video or program stream
    | \x47[\x00\x1f\x40-\x5f].{186}(?:\x47.{187}){4}  # five packets of an MPEG transport stream
    | (?:....\x47.{187}){5}  # the same with a timecode before each, as in AVCHD
    | OggS.*\x80theora
    | FLV\x01 | DKIF | DHAV
    """,
    re.DOTALL | re.VERBOSE,
)


def is_video(path: Path) -> bool:
    """Return whether `path` has one of `VIDEO_SUFFIXES`, or starts with the signature of a video container."""
    suffix = path.suffix.lower()
    if suffix in _AUDIO_SUFFIXES or suffix in VIDEO_SUFFIXES - _SOURCE_CODE_SUFFIXES:
        return suffix in VIDEO_SUFFIXES
    header = _read_header(path)
    is_text = bool(header) and b"\0" not in header
    return not is_text and (suffix in VIDEO_SUFFIXES or bool(_SIGNATURE_PATTERN.match(header)))


def _read_header(path: Path) -> bytes:
    """Return the first bytes of `path`, or no bytes if it is not a readable regular file."""
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(_HEADER_SIZE_BYTES)
    except OSError:
        return b""
