"""File operations that lose nothing and that work with Windows' long paths and locks."""

import contextlib
import hashlib
import os
import re
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator

from sdkverify.errors import SdkVerifyError, cause_of

StrPath = str | os.PathLike[str]

TEMP_SUFFIX = ".sdkverify-tmp"
_TEMPORARY = re.compile(rf"(^|/)\.[0-9a-f]{{12}}{re.escape(TEMP_SUFFIX)}(?=/|\Z)")
_LOCK = f".000000000000{TEMP_SUFFIX}"  # named as a temporary file, so that it is never packed
_LOCK_SECONDS = 120
_JUNCTION = 0xA0000003  # IO_REPARSE_TAG_MOUNT_POINT


def long_path(path: StrPath) -> str:
    """Return the absolute path, with the prefix that lifts Windows' 260-character limit.

    Only a path with a drive gets the prefix.
    """
    full = os.path.abspath(path)
    if not os.path.splitdrive(full)[0] or full.startswith(("\\\\?\\", "\\\\.\\")):
        return full
    return f"\\\\?\\UNC{full[1:]}" if full.startswith("\\\\") else f"\\\\?\\{full}"


def real_path(path: StrPath) -> str:
    """Return the long path with every link resolved, where the system can resolve them."""
    try:
        return long_path(os.path.realpath(long_path(path)))
    except OSError:  # some drives, and Wine with a long path, cannot say where a path leads
        return long_path(path)


def same_file(one: StrPath, other: StrPath) -> bool:
    """Return whether two paths lead to one existing file."""
    paths = [os.path.normcase(real_path(path)) for path in (one, other)]
    return paths[0] == paths[1] and os.path.isfile(paths[0])


def under(root: str, path: str) -> str:
    """Return where a tree's path is on disk.

    Unlike with os.path.join, no `path` can replace the root.
    """
    return root.rstrip(os.sep) + os.sep + path.replace("/", os.sep)


def relative_to(root: str, path: str) -> str | None:
    """Return `path` as a tree's path, or None if it is outside `root`. Both are real paths."""
    prefix = under(root, "")
    if not os.path.normcase(path + os.sep).startswith(os.path.normcase(prefix)):
        return None
    return path[len(prefix) :].replace(os.sep, "/")


def is_stream(path: str) -> bool:
    """Say whether a path is a device or a pipe, such as /dev/stdout: writing replaces nothing."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def is_link(status: os.stat_result) -> bool:
    """Return whether an `lstat` result is that of a symlink or a junction."""
    return stat.S_ISLNK(status.st_mode) or getattr(status, "st_reparse_tag", 0) == _JUNCTION


@contextlib.contextmanager
def failing_as(what: str) -> Iterator[None]:
    """Turn an OSError into an error that says what was being done, and to which file."""
    try:
        yield
    except OSError as error:
        raise SdkVerifyError(f"{what}: {cause_of(error)}") from error


def read_small(path: StrPath, limit: int) -> bytes:
    """Return a file's bytes, and refuse a file that is larger than `limit`."""
    with failing_as(f"cannot read {path}"), open(long_path(path), "rb") as file:
        data = file.read(min(limit, os.fstat(file.fileno()).st_size or limit) + 1)
    if len(data) > limit:
        raise SdkVerifyError(f"cannot read {path}: it is over the limit of {limit:,} bytes")
    return data


def sha256_of(path: StrPath, shown_as: str = "") -> str:
    """Return a file's SHA-256, in hex. An error names the file by `shown_as`, or by its path."""
    with failing_as(f"cannot read {shown_as or path}"), open(long_path(path), "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _retry_while_locked(action: Callable[[], None], path: str) -> None:
    """Run an action that removes or replaces `path`, trying again for a second if it is denied.

    Windows refuses to remove a read-only file, or one that a virus scanner has open.
    """
    for pause in (0, 0.05, 0.2, 0.75):
        try:
            return action()
        except PermissionError:
            with contextlib.suppress(OSError):
                status = os.lstat(path)
                if not is_link(status):
                    os.chmod(path, status.st_mode | stat.S_IWRITE)
            time.sleep(pause)
    return action()


def replace(source: str, target: str) -> None:
    """Rename `source` to `target`, even if the target is read-only or briefly locked."""
    _retry_while_locked(lambda: os.replace(source, target), target)


def remove(path: str) -> None:
    """Remove a file, a link or a whole folder, if it is there. Links are never followed."""
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return
    if stat.S_ISDIR(status.st_mode) and not is_link(status):
        if status.st_mode & stat.S_IRWXU != stat.S_IRWXU:
            os.chmod(path, status.st_mode | stat.S_IRWXU)
        for name in os.listdir(path):
            remove(os.path.join(path, name))
        _retry_while_locked(lambda: os.rmdir(path), path)
    else:
        _retry_while_locked(lambda: os.unlink(path), path)


def temporary_name(beside: str) -> str:
    """Return a random name in the same folder, which ends in TEMP_SUFFIX."""
    return os.path.join(os.path.dirname(beside), f".{os.urandom(6).hex()}{TEMP_SUFFIX}")


def leftover_of(path: str) -> str | None:
    """Return the file or folder with a `temporary_name` that a tree's path is or lies in."""
    found = _TEMPORARY.search(path)
    return path[: found.end()] if found else None


@contextlib.contextmanager
def staging(target: str) -> Iterator[str]:
    """Give a temporary name beside `target`, making the folders above it.

    What is still there afterwards is removed, and so are those folders if they stayed empty.
    """
    made = []
    folder = os.path.dirname(target)
    while not os.path.lexists(folder) and folder not in made:
        made.append(folder)
        folder = os.path.dirname(folder)
    temporary = temporary_name(target)
    try:
        for folder in reversed(made):
            os.makedirs(folder, exist_ok=True)
        yield temporary
    finally:
        with contextlib.suppress(OSError):
            remove(temporary)
        for folder in made:
            with contextlib.suppress(OSError):
                os.rmdir(folder)


def write_new(path: str, pieces: Iterable[bytes], mode: int = 0o666, sync: bool = False) -> None:
    """Write a file that must not exist yet. With `sync`, wait until it is on the disk."""
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.writelines(pieces)
        if sync:
            file.flush()
            os.fsync(file.fileno())


def write_atomically(
    path: str, pieces: Iterable[bytes], before_replacing: Callable[[], None] = lambda: None
) -> None:
    """Write a file in one step, so that a failure leaves the old one.

    A file that is replaced passes on its permissions. `before_replacing` has the last word, and may
    raise.
    """
    with staging(path) as temporary:
        write_new(temporary, pieces, sync=True)
        if os.path.isfile(path):
            os.chmod(temporary, stat.S_IMODE(os.stat(path).st_mode))
        before_replacing()
        replace(temporary, path)


def remove_at_once(folder: str) -> None:
    """Remove a folder so that it is never half there: rename it first, and finish after Ctrl-C."""
    with staging(folder) as doomed:
        replace(folder, doomed)
        remove(doomed)


@contextlib.contextmanager
def locked(folder: str) -> Iterator[None]:
    """Wait until no other process has locked a folder, and lock it. No file is left behind, even
    if this process is killed."""
    if sys.platform == "win32":
        path = under(folder, _LOCK)
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                handle = os.open(path, os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
                break
            except (FileExistsError, PermissionError):  # the second while it is being deleted
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
    else:
        import fcntl

        handle = os.open(folder, os.O_RDONLY)
        with contextlib.suppress(OSError):  # some network file systems lock no folder
            fcntl.flock(handle, fcntl.LOCK_EX)
    try:
        yield
    finally:
        os.close(handle)


@contextlib.contextmanager
def temporary_folder() -> Iterator[str]:
    """Give a temporary folder, and remove it afterwards.

    Unlike tempfile's, its removal copes with long paths and with a virus scanner.
    """
    folder = tempfile.mkdtemp(prefix="sdkverify-")
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):
            remove(long_path(folder))
