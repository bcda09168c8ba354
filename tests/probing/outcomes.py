import ctypes
import os
import time
from pathlib import Path


def statuses(result, probe):
    """One probe's statuses, by file name, or by file name and arch."""
    found = {}
    for run in result.runs:
        name = run.path.rpartition("/")[2]
        if run.probe == probe:
            found[(name, run.arch) if run.arch else name] = run.status
    return found


def detail(result, probe, name):
    (text,) = {run.detail for run in result.runs if run.probe == probe and run.path.endswith(name)}
    return text


def failures(result):
    return [finding for finding in result.findings if finding.check == "run-failed"]


def is_alive(pid):
    if os.name == "nt":
        kernel32 = ctypes.WinDLL("kernel32")
        handle = kernel32.OpenProcess(0x100000, False, pid)  # SYNCHRONIZE
        return bool(handle and kernel32.WaitForSingleObject(handle, 0))
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def eventually(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False
