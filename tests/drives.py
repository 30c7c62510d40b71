"""A directory that simulates a removable drive."""

import shutil

from scenes import get_demo_path


class RemovableDrive:
    """Unplugging renames `directory`, and can leave an empty mount point at its path."""

    def __init__(self, directory):
        self.directory = directory
        self.unplugged_directory = directory.with_name(f"{directory.name} unplugged")

    @property
    def is_plugged(self):
        return not self.unplugged_directory.exists()

    def unplug(self, leave_mount_point=True):
        self.directory.rename(self.unplugged_directory)
        if leave_mount_point:
            self.directory.mkdir()

    def plug_in(self):
        """Restore the directory. Raises `OSError` if anything was written to the mount point."""
        if self.directory.exists():
            self.directory.rmdir()
        self.unplugged_directory.rename(self.directory)


def create_tiny_gallery(directory):
    """Create a gallery of Ada and Ben, with one image each and no manifest."""
    for person_number, person in enumerate(["Ada", "Ben"], 1):
        (directory / person).mkdir(parents=True)
        shutil.copy(get_demo_path(person_number, 1), directory / person)
    return directory
