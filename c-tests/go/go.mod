module scenarios

go 1.18
