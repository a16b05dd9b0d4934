"""Keep what a user has put among generated images when those are replaced."""

import re
import shutil
from pathlib import Path


def carry_over(old: Path, new: Path, ours: re.Pattern[str]) -> None:
    """Copy each file under `old` to `new`, unless its relative path matches `ours`."""
    for path in old.rglob("*"):
        relative = path.relative_to(old)
        if not ours.fullmatch(relative.as_posix()) and (path.is_symlink() or path.is_file()):
            (new / relative).parent.mkdir(parents=True, exist_ok=True)
            if not (new / relative).exists():
                shutil.copy2(path, new / relative, follow_symlinks=False)
