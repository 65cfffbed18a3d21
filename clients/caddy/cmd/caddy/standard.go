//go:build !minimal

package main

import (
	// As in Caddy's own releases. The tests do without them, to build sooner.
	_ "time/tzdata"

	_ "github.com/caddyserver/caddy/v2/modules/standard"
)
