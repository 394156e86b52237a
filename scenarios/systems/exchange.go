// Calls exchange.c from a goroutine, while the collector works.
package main

// int exchange(const char *server, int own);
import "C"

import (
	"os"
	"runtime"
)

func main() {
	var server *C.char
	own := C.int(len(os.Args))
	if len(os.Args) > 1 {
		server = C.CString(os.Args[1])
	}
	theirs := make(chan C.int)
	go func() { theirs <- C.exchange(server, own) }()
	runtime.GC()
	if own+<-theirs != 3 {
		panic("another word came")
	}
}
