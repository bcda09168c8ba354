"""The process in which shipped code runs. It needs only Python 3.8 and the standard library.

Each line of stdin is a request in JSON, and each answer is a line of stdout that starts with MARK.
The first request names the tree and one module; the others are for that module. The process ends
when stdin does.

The runner may be any version of Python, so this folder ships as source even where sdkverify is
only bytecode: hence the extension, which makes these files package data.
"""

import json
import os
import sys

from host import Library, listen, system
from outcomes import Failed, Skipped
from questions import QUESTIONS

MARK = b"@sdkverify "
ANSWERS = os.dup(1)


def say(**answer):
    """Send one answer to the parent."""
    os.write(ANSWERS, b"\n" + MARK + json.dumps(answer).encode() + b"\n")


def answer(library, question, **arguments):
    """Put one question to the module, and send what came of it."""
    try:
        facts = QUESTIONS[question](library, **arguments)
    except Failed as error:
        facts = {"failed": str(error)}
    except Skipped as error:
        facts = {"skipped": str(error)}
    except OSError as error:  # how ctypes reports a crash
        facts = {"failed": f"it crashed ({error.strerror or error})", "fatal": True}
    say(**facts, modules=library.foreign_modules())


def main():
    """Greet the parent, learn the tree, and answer requests until they end."""
    if sys.platform not in ("win32", "linux"):
        say(failed=f"it is Python for {sys.platform}, not for Windows or Linux")
        return
    requests = listen()
    say(**system.greeting())
    tree = next(requests)
    if not os.path.isdir(tree["root"]):
        say(failed=f"it cannot see the folder {tree['root']}")
        return
    library = Library(**tree)
    say()
    for request in requests:
        answer(library, **request)


main()
