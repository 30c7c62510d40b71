"""The image ids of a file's pages. Pages count from 1, and the frames of an animation are its pages."""


def create_page_id(image_id: str, page: int) -> str:
    """Return the image id of `page`: the file's id, with the suffix `#page` from page 2 on."""
    return remove_page_suffix(image_id) + (f"#{page}" if page > 1 else "")


def remove_page_suffix(image_id: str) -> str:
    """Return `image_id` without its page suffix."""
    return image_id.partition("#")[0]


def get_page(image_id: str) -> int:
    """Return the page that `image_id` refers to."""
    suffix = image_id.partition("#")[2]
    return int(suffix) if suffix.isdecimal() else 1


def format_page_name(file_name: str, page: int) -> str:
    """Return `file_name` for display, followed by `page` from page 2 on."""
    return f"{file_name} (page {page})" if page > 1 else file_name
