# shellcheck shell=bash
# Runs the action's own Python with the given arguments.
#
# On Linux, setup-python's builds find libpython only in a hosted runner's tool cache. A container
# has that folder elsewhere. `update-environment: true` would mend it, but for the whole job.
if [ "$RUNNER_OS" = Linux ]; then
    export LD_LIBRARY_PATH=${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
fi
"$PYTHON" -P "$@"
