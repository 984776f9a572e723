// Builds the stack that the first argument names. Each prints what runtime.Callers sees of it, as
// "callers" and then frames in the form of stacks.h.
package main

import (
	"runtime"
	"strconv"
	"syscall"
)

var scenarios = map[string]func(){}

func say(line string) {
	syscall.Write(1, []byte(line+"\n"))
}

func describe(function, file string, line int) string {
	return " " + function + "@" + file + ":" + strconv.Itoa(line)
}

// Prints the callers of `at`.
//
//go:noinline
func sayCallers() {
	addresses := make([]uintptr, 200)
	frames := runtime.CallersFrames(addresses[:runtime.Callers(3, addresses)])
	text := "callers"
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		text += describe(frame.Function, frame.File, frame.Line)
	}
	say(text)
}

//go:noinline
func at(action func()) {
	sayCallers()
	action()
}

func inlinedTwice(action func()) { at(action) }

func inlinedOnce(action func()) { inlinedTwice(action) }

type holder struct{ action func() }

//go:noinline
func (h *holder) method() {
	inlinedOnce(h.action)
}

//go:noinline
func generic[T any](value T, action func()) T {
	(&holder{action}).method()
	return value
}

// Its frame is larger than a short step can cross.
//
//go:noinline
func wide(index int, action func()) byte {
	var room [17000]byte
	room[index] = generic(room[index+1], action)
	return room[index/2]
}

//go:noinline
func chain(action func()) {
	wide(runtime.NumCPU()%8, action)
}

func run(name string) {
	scenarios[name]()
}
