"""Folders that the workers of one test run share."""

import portalocker


def made_once(folder, write):
    """The first worker to ask calls `write(folder)`, while any other waits. Tests must not change the folder."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with portalocker.Lock(folder.with_name(f"{folder.name}.lock"), timeout=600, check_interval=0.05):
        if not folder.exists():
            write(folder)
    return folder
