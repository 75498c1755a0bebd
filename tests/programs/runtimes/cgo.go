// Loses C memory from a goroutine.
package main

// #include <stdlib.h>
import "C"

//go:noinline
func loseName() {
	C.CString("a name that is never freed") // @lose
}

func main() {
	done := make(chan bool)
	go func() {
		for i := 0; i < 200; i++ {
			loseName() // @caller
		}
		done <- true
	}()
	<-done
}
