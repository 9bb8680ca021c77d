// Sends each line of standard input with Fluent's Go client, which sends again until it is acknowledged.
package main

import (
	"bufio"
	"flag"
	"log"
	"os"

	"github.com/fluent/fluent-logger-golang/fluent"
)

func main() {
	port := flag.Int("port", 24224, "of the receiver, on loopback")
	flag.Parse()
	client, err := fluent.New(fluent.Config{FluentHost: "127.0.0.1", FluentPort: *port, RequestAck: true, SubSecondPrecision: true})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if err := client.Post("apiserver", map[string]string{"log": lines.Text()}); err != nil {
			log.Fatal(err)
		}
	}
}
