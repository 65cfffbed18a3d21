#!/bin/sh
# minimal.sh build|vet [ARGUMENT...]
# Runs go on the least of Caddy that serves HTTPS from a Caddyfile, without optimising it. The lint
# and the tests both come through here, so that they compile it once between them.
set -eu
verb=$1
shift
CGO_ENABLED=0 exec go "$verb" -C "$(dirname "$0")" -tags minimal,nobadger,nomysql,nopgx \
    -gcflags 'all=-N -l -dwarf=false' "$@"
