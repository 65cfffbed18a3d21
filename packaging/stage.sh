#!/bin/sh
# Lays out in TREE what belongs under PREFIX, with the programs and modules from the folder BUILT.
set -eu
usage='usage: stage.sh BUILT TREE PREFIX'
built=${1:?$usage} tree=${2:?$usage} prefix=${3:?$usage}
here=$(dirname "$0")
umask 022

programs='quorate age-plugin-quorate'
modules='libquorate_openssl.so libquorate_pkcs11.so'

# `quorate` looks for the modules beside its own file, so bin/ holds only links.
install -d "$tree/bin" "$tree/lib/quorate"
for program in $programs; do
    install -s -m 755 "$built/$program" "$tree/lib/quorate"
    ln -s "../lib/quorate/$program" "$tree/bin"
done
for module in $modules; do
    install -s -m 644 "$built/$module" "$tree/lib/quorate"
done

install -D -m 644 -t "$tree/lib/systemd/system" "$here"/systemd/*.service "$here"/systemd/*.timer
for unit in "$tree"/lib/systemd/system/*.service; do
    install -D -m 644 -t "$unit.d" "$here/systemd/hardening.conf"
done
install -D -m 644 "$here/systemd/sysusers.conf" "$tree/lib/sysusers.d/quorate.conf"
install -D -m 644 "$here/systemd/tmpfiles.conf" "$tree/lib/tmpfiles.d/quorate.conf"

share=$tree/share
install -D -m 644 -t "$share/quorate" "$here/prometheus/alerts.yml" "$here/grafana/dashboard.json"
install -D -m 644 -t "$share/doc/quorate" "$here"/../*.md "$here"/../LICENSE-*
cp -R --no-preserve=mode "$here/../docs" "$share/doc/quorate"

install -d "$share/p11-kit/modules"
echo "module: $prefix/lib/quorate/libquorate_pkcs11.so" >"$share/p11-kit/modules/quorate.module"

"$built/quorate" man-pages --out "$share/man/man1"
gzip -9n "$share"/man/man1/*.1

completions() {
    install -d "$share/$(dirname "$2")"
    "$built/quorate" completions "$1" >"$share/$2"
}
completions bash bash-completion/completions/quorate
completions fish fish/vendor_completions.d/quorate.fish
# Debian's zsh reads another folder under /usr than under /usr/local.
case $prefix in
/usr) completions zsh zsh/vendor-completions/_quorate ;;
*) completions zsh zsh/site-functions/_quorate ;;
esac
