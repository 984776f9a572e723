package main

import (
	"os"
	"reflect"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

type tree struct{ left, right *tree }

//go:noinline
func grow(depth int) *tree {
	if depth == 0 {
		return nil
	}
	return &tree{grow(depth - 1), grow(depth - 1)}
}

var kept *tree

func processorTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano())
}

// Keeps the allocator, the collector and the scheduler busy too.
func work() {
	for processorTime() < time.Second {
		kept = grow(15)
		done := make(chan *tree)
		for i := 0; i < 20; i++ {
			go func() { done <- grow(8) }()
		}
		for i := 0; i < 20; i++ {
			kept.left = <-done
		}
	}
}

func wait() {
	say("ready " + strconv.Itoa(syscall.Getpid()))
	for {
		syscall.Select(0, nil, nil, nil, nil)
	}
}

// The runtime raises the signal again from within its handler, if GOTRACEBACK is "crash".
func abort() {
	runtime.LockOSThread()
	syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGABRT)
}

var nowhere *int

//go:noinline
func loadsNil() int {
	return *nowhere
}

// A deferred function runs above the fault.
func afterFault(action func()) {
	defer func() {
		chain(action)
		recover()
	}()
	loadsNil()
}

// Prints what the runtime knows of instructions throughout its text.
func table() {
	middle := reflect.ValueOf(chain).Pointer()
	for address := middle - middle%4; runtime.FuncForPC(address) != nil; address -= 148 {
		function := runtime.FuncForPC(address)
		// The runtime takes the first name in its table for none.
		if file, line := function.FileLine(address); line > 0 && function.Name() != "" {
			say(strconv.FormatUint(uint64(address), 16) + describe(function.Name(), file, line))
		}
	}
}

func init() {
	scenarios["work"] = func() { chain(work) }
	scenarios["wait"] = func() { chain(wait) }
	scenarios["abort"] = func() { afterFault(abort) }
	scenarios["table"] = func() { table(); wait() }
}

func main() {
	run(os.Args[1])
}
