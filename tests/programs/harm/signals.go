// Go handles every signal on an alternate stack. Here the profiler's and the program's own arrive
// while goroutines are in C's allocator, and faults become panics.
package main

/*
#include <stdlib.h>
#include <string.h>

static int churn(int size) {
  char* volatile block = malloc(size);
  memset(block, 1, size);
  block = realloc(block, 2 * size);
  const int last = block[size - 1];
  free(block);
  return last;
}
*/
import "C"

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
)

func step() {
	fmt.Println("step")
	os.Stdin.Read(make([]byte, 1))
}

func faults(pointer *int) (recovered int) {
	defer func() {
		if recover() != nil {
			recovered = 1
		}
	}()
	return *pointer
}

func main() {
	step()
	pprof.StartCPUProfile(io.Discard)
	sums := make(chan int)
	for worker := 0; worker < 3; worker++ {
		go func() {
			sum := 0
			for size := 1; size <= 3000; size++ {
				sum += int(C.churn(C.int(size))) + faults(nil)
			}
			sums <- sum
		}()
	}
	arrived := make(chan os.Signal, 1)
	signal.Notify(arrived, syscall.SIGUSR1)
	for sent := 0; sent < 200; sent++ {
		syscall.Kill(os.Getpid(), syscall.SIGUSR1)
		<-arrived
	}
	fmt.Println("sum:", <-sums+<-sums+<-sums)
	pprof.StopCPUProfile()
	step()
}
