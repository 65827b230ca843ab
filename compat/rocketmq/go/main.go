// Drives a stock Go client by lines on standard input, and reports by lines on standard output. See ../README.md.
package main

import (
	"bufio"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const patience = 20 * time.Second

var address, database string

type client interface {
	produce(command url.Values) error
	send(command url.Values) error
	consume(command url.Values) error
}

func main() {
	address, database = os.Args[2], os.Args[3]
	stock := map[string]client{"go": &remoting{}, "grpc-go": &grpc{}}[os.Args[1]]
	actions := map[string]func(url.Values) error{"produce": stock.produce, "send": stock.send, "consume": stock.consume}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		command, err := url.ParseQuery(lines.Text())
		if err == nil {
			err = actions[command.Get("do")](command)
		}
		if err != nil {
			emit(map[string]string{"event": "failed", "id": command.Get("id"), "error": err.Error()})
		} else {
			emit(map[string]string{"event": "done", "id": command.Get("id")})
		}
	}
}

func emit(event map[string]string) {
	line := url.Values{}
	for name, value := range event {
		line.Set(name, value)
	}
	fmt.Println(line.Encode())
}

func body(command url.Values) []byte {
	padding, _ := strconv.Atoi(command.Get("pad"))
	return []byte(command.Get("body") + strings.Repeat(" ", padding))
}

func eachProperty(command url.Values, set func(name, value string)) {
	for field := range command {
		if name, is := strings.CutPrefix(field, "p."); is {
			set(name, command.Get(field))
		}
	}
}

// check gives what the business database says of a message.
func check(body []byte) string {
	label := strings.TrimSpace(string(body))
	emit(map[string]string{"event": "checked", "name": "producer", "label": label})
	outcome, _ := os.ReadFile(filepath.Join(database, label))
	return string(outcome)
}

// take reports a message, and says whether the consumer succeeds with it.
func take(body []byte, attempt int32, properties map[string]string) bool {
	label := strings.TrimSpace(string(body))
	event := map[string]string{"event": "got", "name": "consumer", "label": label, "attempt": fmt.Sprint(attempt)}
	for name, value := range properties {
		event["p."+name] = value
	}
	emit(event)
	return attempt > 1 || !strings.Contains(label, "flaky")
}
