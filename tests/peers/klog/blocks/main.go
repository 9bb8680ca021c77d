// Reads traces as JSON on standard input, and prints them with the library that kube-apiserver uses.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"os"
	"time"

	"k8s.io/klog/v2"
	"k8s.io/utils/trace"
)

// An item is a step, or a nested trace where Items is not null.
type item struct {
	Name   string
	Fields [][2]string
	Items  []item
}

func (of item) fields() (fields []trace.Field) {
	for _, pair := range of.Fields {
		fields = append(fields, trace.Field{Key: pair[0], Value: pair[1]})
	}
	return fields
}

func run(current *trace.Trace, items []item) {
	for _, each := range items {
		time.Sleep(time.Millisecond)
		if each.Items == nil {
			current.Step(each.Name, each.fields()...)
		} else {
			run(current.Nest(each.Name, each.fields()...), each.Items)
		}
	}
	current.Log()
}

func main() {
	klog.InitFlags(nil)
	flag.Parse()
	var input struct {
		Traces  []item
		Records []item
	}
	if err := json.NewDecoder(os.Stdin).Decode(&input); err != nil {
		log.Fatal(err)
	}
	for _, root := range input.Traces {
		run(trace.New(root.Name, root.fields()...), root.Items)
	}
	for _, record := range input.Records {
		var pairs []any
		for _, pair := range record.Fields {
			pairs = append(pairs, pair[0], pair[1])
		}
		klog.InfoS(record.Name, pairs...)
	}
	klog.Flush()
}
