#!/bin/sh
# any-user.sh COMMAND...: Hadoop needs the user's name, and Ivy a home that it can write.
# Spark's entry point makes up a user only for drivers and executors, and with a read-only home.
set -eu
if ! id -un >/dev/null 2>&1; then
  accounts=$(mktemp -d)
  echo "line:x:$(id -u):$(id -g)::$HOME:/bin/sh" >"$accounts/passwd"
  echo "line:x:$(id -g):" >"$accounts/group"
  export LD_PRELOAD="libnss_wrapper.so${LD_PRELOAD:+:$LD_PRELOAD}"
  export NSS_WRAPPER_PASSWD="$accounts/passwd" NSS_WRAPPER_GROUP="$accounts/group"
fi
exec "$@"
