"""Stands in for a Windows Python that runs the child: fake_runner.py LOG_FOLDER.

It does to each file what the file's name says, and leaves its process ID in the folder.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

LOG = Path(sys.argv[1])


def say(**answer):
    print("@sdkverify", json.dumps(answer), flush=True)


def hang():
    if os.name != "nt":  # there it is the real child that takes its descendants along
        descendant = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"])
        (LOG / str(descendant.pid)).touch()
    (LOG.parent / "hanging").touch()
    time.sleep(100)


(LOG / str(os.getpid())).touch()
say(platform=os.environ.get("FAKE_PLATFORM", "windows"), machine="x64", python="python311.dll")
library = json.loads(sys.stdin.readline() or sys.exit())["path"]
say()
for line in sys.stdin:
    request = json.loads(line)
    name = request.get("path", library)
    if "crash" in name:
        print("LLVM ERROR: out of luck", flush=True)
        os._exit(3)
    if "hang" in name:
        hang()
    if "refuse" in name:
        say(failed="it refused")
    elif "stray" in name:
        say(modules=["C:\\Windows\\System32\\amdhip64_7.dll", "C:\\Windows\\System32\\user32.dll"])
    elif request["question"] == "build":
        (LOG.parent / f"build-{request['arch']}.json").write_text(json.dumps(request))
        say(**json.loads(os.environ.get("FAKE_BUILD", "{}")))
    elif request["question"] == "unbundle":
        say(digests=[os.environ["FAKE_DIGEST"]])
    else:
        say()
