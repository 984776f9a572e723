// Recovers from a nil pointer, and then faults in C.
package main

// // cgo's own code for a call without arguments has an unused variable.
// #cgo CFLAGS: -Wno-unused-variable
// void faulting_function(void);
import "C"
import "fmt"

func survive(pointer *int) {
	defer func() { fmt.Println(recover()) }()
	*pointer = 1
}

func main() {
	survive(nil)
	C.faulting_function()
}
