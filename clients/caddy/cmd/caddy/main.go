// Command caddy is Caddy with the Quorate module.
package main

import (
	_ "github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"

	_ "quorate/caddy"
)

func main() {
	caddycmd.Main()
}
