module quorate

go 1.23
