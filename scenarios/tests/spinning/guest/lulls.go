// Waits under Go's runtime, whose own threads and timers run on.
//
// Usage: lulls LAP never | lulls LAP count LAPS | lulls LAP clock|thread SECONDS
package main

// #cgo LDFLAGS: -libverbs
// #include <infiniband/verbs.h>
import "C"

import (
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"
)

func lapNamed(name string) func() {
	switch name {
	case "sleep":
		return func() { time.Sleep(time.Millisecond) }
	case "long_sleep":
		return func() { time.Sleep(time.Second) }
	case "yield":
		return runtime.Gosched
	case "ticker":
		ticks := time.Tick(10 * time.Millisecond)
		return func() { <-ticks }
	case "select":
		nothing := make(chan int)
		return func() {
			select {
			case <-nothing:
			case <-time.After(100 * time.Millisecond):
			}
		}
	case "bare":
		return func() {}
	}
	panic(name)
}

func main() {
	C.ibv_free_device_list(C.ibv_get_device_list(nil))
	lap, began := lapNamed(os.Args[1]), time.Now()
	amount, _ := strconv.Atoi(os.Args[len(os.Args)-1])
	length := time.Duration(amount) * time.Second
	var isReleased atomic.Bool
	switch os.Args[2] {
	case "count":
		for i := 0; i < amount; i++ {
			lap()
		}
		return
	case "clock":
		for time.Since(began) < length {
			lap()
		}
	case "thread":
		time.AfterFunc(length, func() { isReleased.Store(true) })
		fallthrough
	default:
		for !isReleased.Load() {
			lap()
		}
	}
	if time.Since(began) > length*5/4 {
		panic("time ran far past the end")
	}
}
