//go:build cgo

package main

// void print_trace(void);
// void call_back(void);
// void fault(void);
// void wait_in_c(void);
// void on_new_thread(void);
import "C"

import (
	"os"
	"plugin"
)

func trace() { C.print_trace() }

//go:noinline
func deepen(depth int) int {
	if depth == 0 {
		return 0
	}
	return deepen(depth-1) + 1
}

var inCallback func()

//export called_back
func called_back() {
	inCallback()
}

// Run is the way into the library.
//
//export Run
func Run(name *C.char) {
	run(C.GoString(name))
}

// The goroutine's stack moves while C is in the middle of it.
func callback() {
	inCallback = func() { deepen(100000); chain(trace) }
	C.call_back()
}

// Chain is the way into the plugin.
func Chain(action func()) {
	chain(action)
}

func throughPlugin() {
	opened, err := plugin.Open(os.Args[2])
	if err != nil {
		panic(err)
	}
	function, _ := opened.Lookup("Chain")
	function.(func(func()))(trace)
}

func init() {
	scenarios["trace"] = func() { chain(trace) }
	scenarios["panic"] = func() { afterFault(trace) }
	scenarios["callback"] = callback
	scenarios["thread"] = func() { inCallback = func() { chain(trace) }; C.on_new_thread() }
	scenarios["fault"] = func() { chain(func() { C.fault() }) }
	scenarios["wait-in-c"] = func() { chain(func() { C.wait_in_c() }) }
	scenarios["plugin"] = throughPlugin
}
