// Writes Go's profiles of a known heap into the current folder.
package main

import (
	"net/http/httptest"
	httppprof "net/http/pprof"
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

var kept [][]byte

func newBuffer(size int) []byte { return make([]byte, size) }

//go:noinline
func keepObjects(count, size int) {
	for i := 0; i < count; i++ {
		kept = append(kept, newBuffer(size))
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func write(profile, name string, debug int) {
	file, err := os.Create(name)
	check(err)
	check(pprof.Lookup(profile).WriteTo(file, debug))
	check(file.Close())
}

func settle() {
	runtime.GC()
	runtime.GC()
}

func main() {
	runtime.MemProfileRate = 4096
	keepObjects(20000, 100)
	keepObjects(16, 1<<20)
	settle()
	write("heap", "first.pb.gz", 0)
	write("heap", "first.txt", 1)
	keepObjects(8, 1<<20)
	settle()
	write("heap", "second.pb.gz", 0)
	write("goroutine", "goroutine.pb.gz", 0)
	write("goroutine", "goroutine.txt", 1)

	go func() {
		time.Sleep(300 * time.Millisecond)
		kept = nil
		keepObjects(4, 1<<20)
		settle()
	}()
	answer := httptest.NewRecorder()
	httppprof.Index(answer, httptest.NewRequest("GET", "/debug/pprof/heap?seconds=1", nil))
	check(os.WriteFile("seconds.pb.gz", answer.Body.Bytes(), 0o644))
}
