"""Folders that the workers of one test run share."""

from filelock import FileLock


def made_once(folder, write):
    """The first worker to ask calls `write(folder)`, while any other waits. Tests must not change the folder."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f"{folder.name}.made"), timeout=600):
        if not folder.exists():
            write(folder)
    return folder
