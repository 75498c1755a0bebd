// A server whose map grows. With the argument "profile" it has Go's heap profile on.
package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

var sessions = map[int]*[1000]byte{}

func remember(id int) {
	sessions[id] = &[1000]byte{1} // @fill
}

//go:noinline
func serve(first int) {
	for id := first; id < first+100; id++ {
		remember(id) // @serve
	}
}

func main() {
	if len(os.Args) > 1 {
		pprof.WriteHeapProfile(io.Discard)
		for id := 0; id < 100000; id += 100 {
			serve(id)
		}
		runtime.GC()
		runtime.GC()
		fmt.Println("ready")
		time.Sleep(time.Hour)
	}
	runtime.MemProfileRate = 0
	fmt.Println("ready")
	for id := 0; ; id += 100 {
		serve(id)
		time.Sleep(10 * time.Millisecond)
	}
}
