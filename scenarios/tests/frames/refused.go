// Asks for a CQ with no entries through cgo, and gives up.
package main

// #cgo LDFLAGS: -libverbs
// #include <infiniband/verbs.h>
import "C"
import "os"

func openQueue(context *C.struct_ibv_context) bool {
	return C.ibv_create_cq(context, 0, nil, nil, 0) != nil
}

func main() {
	if !openQueue(C.ibv_open_device(*C.ibv_get_device_list(nil))) {
		os.Exit(1)
	}
}
