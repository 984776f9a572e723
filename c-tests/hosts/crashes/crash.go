// Recovers from a nil pointer, and then faults in C.
package main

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
