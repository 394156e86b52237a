// Goroutines that wait by reading memory, while the collector has to stop them.
package main

// #cgo LDFLAGS: -libverbs
// #include <infiniband/verbs.h>
import "C"

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"time"
)

//go:noinline
func sum(cells []*int) (total int) {
	defer func() { fmt.Println("recovered:", recover()) }()
	for _, cell := range cells {
		total += *cell
	}
	return total
}

func main() {
	C.ibv_free_device_list(C.ibv_get_device_list(nil))
	var flag int32
	go func() {
		time.Sleep(time.Millisecond)
		runtime.GC()
		atomic.StoreInt32(&flag, 1)
	}()
	spins := 0
	for atomic.LoadInt32(&flag) == 0 {
		spins++
	}
	fmt.Println(spins, "spins")
	sum([]*int{&spins, nil})
}
