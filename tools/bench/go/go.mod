module go-bench

go 1.23

require quorate v0.0.0

replace quorate => ../../../clients/go
