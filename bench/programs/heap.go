// heap SEED FILE: decodes nested JSON documents, and writes a heap profile of about 5,000 stacks.
// Nine tenths of the documents are the same in every run, and the seed picks the rest.
package main

import (
	"encoding/json"
	"log"
	"math/rand"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
)

const documentsPerTenth = 28

var kept []interface{}

func invent(random *rand.Rand, depth int) string {
	switch {
	case depth == 0:
		return `"some text that is worth keeping"`
	case random.Intn(2) == 0:
		return "[" + invent(random, depth-1) + ",1.5]"
	default:
		return `{"field":` + invent(random, depth-1) + "}"
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	runtime.MemProfileRate = 1
	seed, err := strconv.Atoi(os.Args[1])
	check(err)
	for _, tenth := range []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 10 + seed} {
		random := rand.New(rand.NewSource(int64(tenth)))
		for i := 0; i < documentsPerTenth; i++ {
			var document interface{}
			check(json.Unmarshal([]byte(invent(random, 11)), &document))
			kept = append(kept, document)
		}
	}
	runtime.GC()
	file, err := os.Create(os.Args[2])
	check(err)
	check(pprof.Lookup("heap").WriteTo(file, 0))
	check(file.Close())
}
