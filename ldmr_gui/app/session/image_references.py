"""How a saved demo identifies the image in a file, and the orientation to which its stored crops refer."""

from pathlib import Path

from ldmr_gui.gallery.known_files import find_id_upgrades, group_file_ids_by_size, read_image_ids
from ldmr_gui.io.image_id import is_file_id


def format_image_reference(image_id: str, orientation: int) -> str:
    """Return `image_id`, preceded by `orientation` and a colon unless that is 1."""
    return image_id if orientation == 1 else f"{orientation}:{image_id}"


def parse_image_reference(reference: str, path: Path | None = None) -> tuple[str, int]:
    """Invert `format_image_reference`.

    A file id, as release 0.2.0 stored, is upgraded if it belongs to `path` or to a scanned file.
    """
    if reference[:2] in {f"{orientation}:" for orientation in range(2, 9)}:
        return reference[2:], int(reference[0])
    if path and is_file_id(reference):
        read_image_ids([path])
    return find_id_upgrades(group_file_ids_by_size([reference])).get(reference, (reference, 1))
