#!/bin/sh
# Builds a cluster of four nodes, three admins and 20 sites, and may be run any number of times.
# Its arguments are the nodes' ports. A service manager starts each node once it has a folder.
set -eu

# Bob reads and approves what a command proposes, and its repeat then does the rest.
approved() {
    id=$(quorate "$@" --no-wait)
    if [ -n "$id" ]; then
        echo "$id" >> approvals
        quorate --home bob --admin-key bob.ssh proposal approve "$id" --yes
        quorate "$@" --no-wait
    fi
}

number=0
for port in "$@"; do
    number=$((number + 1))
    quorate node init --dir "node-$number" --name "node-$number" --advertise "127.0.0.1:$port"
done > joins

{
    printf 'version = 1\n\n[settings]\napprovals = 2\n'
    for admin in alice bob carol; do
        [ -e "$admin.ssh" ] || ssh-keygen -q -t ed25519 -N '' -f "$admin.ssh"
        printf '\n[[admin]]\nname = "%s"\nkey = "%s"\n' "$admin" "$(cat "$admin.ssh.pub")"
    done
    for home in alice bob carol web; do
        identity=$(quorate client init --home "$home")
        printf '\n[[client]]\nname = "%s"\nidentity = "%s"\n' "$home" "$identity"
    done
    printf '\n[[grant]]\nclient = "alice"\noperations = "refresh,backup"\npattern = "*"\n'
} > team.toml

{
    cat team.toml
    for site in $(seq -f 'site-%g.example' 20) jwt; do
        printf '\n[[key]]\nname = "%s"\ntype = "p256"\n' "$site"
        printf '\n[[grant]]\nclient = "web"\noperations = "sign,renew"\nkey = "%s"\n' "$site"
    done
} > cluster.toml

xargs quorate cluster init --name alice --admin-key alice.ssh --threshold 2 < joins
quorate apply --file team.toml
for home in bob carol web; do
    invitation=$(quorate client add "$home" "$(quorate client init --home "$home")")
    quorate client join --home "$home" "$invitation"
done
approved apply --file cluster.toml --prune
for site in $(seq -f 'site-%g.example' 20); do
    quorate key reference "$site" --home web --out "$site.key"
done
