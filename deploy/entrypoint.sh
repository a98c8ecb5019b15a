#!/bin/sh
# The image's entry point. Numba ignores a cache that it cannot write to, so it is given a copy.
# If that fails, flowsieve compiles in the background and is slower until it has done so.
cp -R "$(dirname "$0")/../numba-cache/." "$NUMBA_CACHE_DIR"
exec flowsieve "$@"
