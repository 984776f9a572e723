// Changes stacks in each of Go's ways: goroutines, growth, cgo, callbacks, the vDSO and the collector.
package main

// long mix(long seed);
// long call_back(long depth);
import "C"

import (
	"encoding/json"
	"fmt"
	"os"
	"sort"
	"strconv"
	"time"
)

func fibonacci(n int) int {
	if n < 2 {
		return n
	}
	return fibonacci(n-1) + fibonacci(n-2)
}

//export inGo
func inGo(n C.long) C.long {
	return C.long(fibonacci(int(n)))
}

func crossings() (sum int) {
	for i := 0; i < 20000; i++ {
		sum += int(C.mix(C.long(i))%100 + C.call_back(C.long(i%16)))
	}
	return sum
}

func clock() (reversals int) {
	for i, last := 0, time.Now(); i < 1000000; i++ {
		now := time.Now()
		if now.Before(last) {
			reversals++
		}
		last = now
	}
	return reversals
}

func words() int {
	counts := map[string]int{}
	for i := 0; i < 500000; i++ {
		counts["k"+strconv.Itoa(i*31%50000)]++
	}
	text, _ := json.Marshal(counts)
	if err := os.WriteFile("words.json", text, 0o644); err != nil {
		panic(err)
	}
	return len(text)
}

func nilPointer(pointer *int) (result int) {
	defer func() { result = len(fmt.Sprint(recover())) }()
	return *pointer
}

func main() {
	jobs := []func() int{crossings, crossings, clock, words, func() int { return fibonacci(36) }}
	for i := 0; i < 500; i++ {
		jobs = append(jobs, func() int { return nilPointer(nil) + fibonacci(20) })
	}
	done := make(chan int)
	for _, job := range jobs {
		go func(job func() int) { done <- job() }(job)
	}
	var results []int
	for range jobs {
		results = append(results, <-done)
	}
	sort.Ints(results)
	fmt.Println(results[:2], results[len(results)-5:])
	os.Exit(3)
}
