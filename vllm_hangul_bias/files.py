"""Write a file whole or not at all."""

import contextlib
import os
import secrets
import shutil
from pathlib import Path


def write_atomically(path: str | Path, content: str | bytes) -> None:
    """Replace `path` with `content`, and keep its permissions. A failure leaves it as it was."""
    target = Path(path).resolve()
    data = content.encode() if isinstance(content, str) else content
    if target.exists() and not target.is_file():
        # Renaming would replace a device such as /dev/null.
        target.write_bytes(data)
        return
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        # The new content must not be open to others, even briefly, if the earlier file was not.
        partial.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        partial.write_bytes(data)
        if target.exists():
            _copy_permissions(target, partial)
        os.replace(partial, target)
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)


def _copy_permissions(source: Path, target: Path) -> None:
    earlier = source.stat()
    # Only root may give a file away, and Windows has no `chown`.
    with contextlib.suppress(OSError, AttributeError):
        os.chown(target, -1, earlier.st_gid)
        os.chown(target, earlier.st_uid, -1)
    shutil.copymode(source, target)
